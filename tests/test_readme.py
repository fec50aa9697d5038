import re
import shlex
from pathlib import Path

from handtraj_plugin.engine.config import load_config

pytest_plugins = ["tests.media"]
CHECKOUT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)


def test_the_readmes_example_runs(handtraj, tmp_path, monkeypatch, capsys, tiny_models, colour_video, in_process):
    """On generated video, with a tiny encoder and one epoch. The server stops as soon as it has started."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socketserver.BaseServer.serve_forever", lambda *_, **__: None)
    monkeypatch.setattr(
        "handtraj_plugin.apis.training.load_config",
        lambda config, **options: load_config(config, **options | dict(cfg_options={"train_cfg.max_epochs": 1})),
    )
    encoder = ["--encoder", tiny_models["siglip"]]
    for folder in "videos", "data/annotations":
        Path(folder).mkdir(parents=True)
    for name, colours in ("monday", "rgb"), ("tuesday", "bgr"):
        colour_video(tmp_path / f"videos/{name}.mp4", colours)
    for split, labels in zip(("train", "val"), blocks("csv"), strict=True):
        Path(f"data/annotations/{split}.csv").write_text(labels)

    rows = ["video,query,start,end"]
    for folder in "recordings/labelled", "study/annotations":
        Path(folder).mkdir(parents=True)
    for colours in "rg", "gr", "rb", "br", "gb":
        colour_video(tmp_path / f"recordings/labelled/{colours}.mp4", colours)
        rows += [f"{colours}.mp4,{step},{2 * place},{2 * place + 2}" for place, step in enumerate(colours)]
    colour_video(tmp_path / "recordings/new.mp4", "bg")
    Path("study/annotations/train.csv").write_text("\n".join(rows))
    Path("checked.csv").write_text(f"{rows[0]}\nnew.mp4,b,0,2\n")

    printed = {}
    for line in re.findall(r"^handtraj (.*)", "".join(blocks("bash")).replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line, comments=True)
        more = encoder * (words[0] not in ("train", "agree") and words[1] != "hands") + ["--port", 0] * (
            words[0] == "serve"
        )
        status, printed[words[0]], log = handtraj(*words, *more)
        assert status == 0, (line, log)
    assert "day.mp4" in printed["ask"] and "R1@0.3" in printed["test"] and "token=" in printed["serve"]
    assert len(Path("summary.csv").read_text().splitlines()) == 1 + 6 * 3 and "Kappa" in printed["agree"]
    assert Path("figures/segments.svg").read_text().count(">labels<") == 5

    [example], names = blocks("python"), {}
    exec(example.replace("checkpoint=checkpoint", f"checkpoint=checkpoint, encoder={str(encoder[1])!r}"), names)
    assert 0 <= names["start_sec"] < names["end_sec"] <= 6 and "R1@0.3" in capsys.readouterr().out


def test_links_in_the_manual_lead_somewhere():
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("examples/*/*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
