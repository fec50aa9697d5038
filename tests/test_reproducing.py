"""The commands of docs/reproducing.md, from step 3 on, with generated data and tiny models."""

import json
import re
import shlex
import shutil
from glob import glob
from pathlib import Path

from handtraj_plugin.apis import train
from handtraj_plugin.datasets.generated import generate

PAGE = Path(__file__).parents[1] / "docs/reproducing.md"
TINY = {f"model.backbone.{name}_blocks": 1 for name in ("text", "stem", "pyramid")}
TINY |= {"model.backbone.width": 16, "train_cfg.max_epochs": 1, "train_dataloader.batch_size": 5}
TINY |= {f"{split}_dataloader.num_workers": 0 for split in ("train", "val", "test")}


def commands():
    blocks = re.findall(r"```bash\n(.*?)```", PAGE.read_text().partition("\n## 3.")[2], re.DOTALL)
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line)
        assert program == "handtraj"
        yield [path for word in words for path in (glob(word) if "?" in word else [word])]


def test_the_page_leads_from_features_to_tables_and_a_figure(handtraj, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate("data/narrations", train_clips=1, val_clips=1, seed=1)
    generate("data/ego4d", train_clips=2, val_clips=2)
    content = json.loads(Path("data/ego4d/annotations/nlq_val.json").read_text())
    for video in content["videos"]:
        [annotation] = video["clips"][0]["annotations"]
        annotation["language_queries"] = [dict(query=one["query"]) for one in annotation["language_queries"]]
    Path("data/ego4d/annotations/nlq_test_unannotated.json").write_text(json.dumps(content))
    shutil.copy(train("ego4d/groundnlq", "data/narrations", progress=False, cfg_options=TINY), "pretrained.pth.tar")
    shutil.copy("pretrained.pth.tar", "finetuned.pth.tar")
    tiny = ["--cfg-options", *(f"{key}={value}" for key, value in TINY.items())]
    smaller = dict(config=tiny, train=tiny, study=[*tiny, "--seeds", 1, "--workers", 1])
    smaller["test"] = ["--cfg-options", "dataset.clips=[generated-val-000]"]

    printed = logged = ""
    for command in commands():
        status, out, log = handtraj(*command, *smaller.get(command[0], ()))
        assert status == 0, f"{command}: {log}"
        printed, logged = printed + out, logged + log
    for part in ("MFLOPs", "HOI", "no hands", r"handtraj\_joint", r"num\_blocks=1", r"\begin{tabular}"):
        assert part in printed
    assert "5 of 6 runs to do" in logged and "1 of 2 runs to do" in logged
    assert {path.read_bytes()[:4] for path in tmp_path.glob("figures/*")} == {b"%PDF"}
    assert len(list(tmp_path.glob("figures/*"))) < 5
    assert re.search(r"GroundNLQ *& *Ours *& *\$\\Delta\$ *& *Control", printed)
    assert re.search(r"^Ours, seed0: Epoch 1/1: loss .*; validation R1@0.3", logged, re.MULTILINE)
    assert "Weights loaded: backbone, head. Reset: head.cls_*, head.reg_*. Left new: neck, stream_encoders." in logged
    assert len(json.loads(Path("challenge.json").read_text())["results"]) == 5
