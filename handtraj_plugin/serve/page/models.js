// The view of the models: the one in use, training a new one, and choosing among them.

import { button, keyed, once, renew, say, showProgress, warn } from "./controls.js";
import { $, badge, clock, counted, element } from "./drawing.js";
import { labels, models, send, training } from "./server.js";
import { Watched, watchAll } from "./watched.js";

const FEW = 30; // questions
const VERDICTS = {
  best: "It is now in use.",
  untrained: "It is no better than the untrained model, so it is not put to use. Label more answers and train again.",
  earlier: "So it is not put to use.",
  tie: "That is too close to tell, so the choice is yours. The earlier one stays in use until you choose.",
  uncompared: "That is too few to compare them, so the choice is yours. The earlier one stays in use until you choose.",
  given: "It has not been compared with the checkpoint that you gave, which stays in use.",
};
const choice = new Watched(); // apart from the progress of a change, which would redraw the buttons

function title(name) {
  const [, year, month, day, hour, minute, second] = name.match(/^(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)/) ?? [];
  if (year) return `the model trained on ${year}-${month}-${day} at ${hour}:${minute}:${second}`;
  return { untrained: "the untrained model", given: "the checkpoint that you gave" }[name] ?? `the model ${name}`;
}

function scoreWords({ trained, untrained, answers, videos }) {
  const scope = `${counted(answers, "question")} in ${videos} videos that were held out in turn`;
  return `Right first time for ${trained.toFixed(0)}% of ${scope} (R1@0.3). Untrained: ${untrained.toFixed(0)}%.`;
}

function modelItem({ name, score }) {
  const heading = element("b", "", title(name).replace("the", "The"));
  const use = once(() => send("model", { name }));
  return element(
    "li",
    "item",
    element("span", "words", heading, score && element("span", "about", scoreWords(score))),
    name === choice.value.in_use ? badge("answer", "In use") : button("use", use, "Use this one"),
  );
}

function comparisonWords({ questions, shared, ...right }) {
  if (!shared) return "None of these questions is known to be held out from the earlier model too.";
  const scope = shared < questions ? `${shared} of these questions that were` : "same questions, which were";
  return `On the ${scope} held out from the earlier model too, the new one gets ${right.new} right and the earlier one ${right.in_use}.`;
}

function outcomeWords({ model, verdict, comparison, left_out: { lost, unanswered } }) {
  const score = models.value.all.find(({ name }) => name === model)?.score;
  if (!score) return "";
  return [
    `The new model: ${scoreWords(score).replace("Right", "right")}`,
    comparison && comparisonWords(comparison),
    VERDICTS[verdict],
    score.answers < FEW && "With so few labels, chance plays a large part.",
    lost && `Left out because their video is missing or cannot be read: ${counted(lost, "label")}.`,
    unanswered && `Left out because their video has no answer to any question: ${counted(unanswered, "label")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

models.watch(({ switching, ...rest }) => {
  showProgress("switching", switching.running);
  warn("model-trouble", switching.error);
  choice.set(rest);
});

choice.watch(({ all, in_use, file, command }) => {
  say("in-use", `Answers come from ${in_use ? title(in_use) : "a model whose file has gone"}`);
  $("model-file").hidden = !file;
  $("model-file").lastChild.textContent = file;
  say("command", command);
  renew(
    $("models"),
    all.map((model) => keyed(model.name, modelItem(model))),
  );
});

watchAll([training, choice], () => {
  const { running, error, outcome } = training.value ?? {};
  $("train").disabled = Boolean(running);
  showProgress("training", running, running && `(${clock(running.seconds, 0)}). You can go on asking and labelling.`);
  say("outcome", error ?? (outcome ? outcomeWords(outcome) : ""));
  $("outcome").className = error ? "error" : "";
  $("use-new").hidden =
    !["tie", "uncompared", "given"].includes(outcome?.verdict) || outcome.model === choice.value.in_use;
});

function showMaterial() {
  const answers = labels.value.filter(({ span, has_video }) => span && has_video);
  const videos = new Set(answers.map(({ content }) => content)).size;
  const lost = labels.value.filter(({ has_video }) => !has_video).length;
  const have = `You have marked ${counted(answers.length, "answer")} in ${counted(videos, "video")}.`;
  const aside = lost ? ` Training leaves out ${counted(lost, "label")} whose video is missing: see Labels.` : "";
  say("material", `${have} Training needs at least 4, in two or more videos.${aside}`);
}

labels.watch(showMaterial);
showMaterial();
$("use-new").onclick = once(() => send("model", { name: training.value.outcome.model }));
$("train").onclick = once(() => send("train"));
