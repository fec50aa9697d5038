"""Sweeps, and which runs a study may reuse. Folds are in test_match.py."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from mmengine.config import Config

from handtraj_plugin import config_path
from handtraj_plugin.apis.study import study
from handtraj_plugin.apis.study_runs import Run, run_all
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.engine.fingerprint import fingerprint
from handtraj_plugin.evaluation.compare import compare
from handtraj_plugin.evaluation.study import format_study, summarise
from handtraj_plugin.registry import MODELS
from handtraj_plugin.structures import Prediction, Query

HEAD = """
from handtraj_plugin.models import SegmentHead
from handtraj_plugin.registry import MODELS


@MODELS.register_module(force=True)
class StudiedHead(SegmentHead):
    def later(self):
        from studied_helpers.numbers import SCALE
"""


@pytest.fixture
def own_config(tmp_path, monkeypatch):
    (tmp_path / "studied_head.py").write_text(HEAD)
    (tmp_path / "studied_helpers").mkdir()
    (tmp_path / "studied_helpers/numbers.py").write_text("SCALE = 1\n")
    (config := tmp_path / "own.py").write_text(
        f"_base_ = [{config_path('small/handtraj')!r}]\n"
        "custom_imports = dict(imports=['studied_head'])\n"
        "model = dict(head=dict(type='StudiedHead'))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield config
    del sys.modules["studied_head"], MODELS.module_dict["StudiedHead"]


def test_a_run_is_done_again_after_its_code_or_its_start_has_changed(own_config, data_root, tiny, samples, caplog):
    caplog.set_level(logging.INFO, "handtraj_plugin")
    folder = own_config.parent
    start = shutil.copy(samples / "learned.pth", folder / "start.pth")

    def trains():
        caplog.clear()
        options = tiny | {"load_from": str(start)}
        [row] = study(own_config, data_root, seeds=1, work_dir=folder / "runs", workers=1, cfg_options=options)["rows"]
        assert next(folder.glob("runs/latest/*_own/seed0.json")).samefile(row["predictions"][0])
        return "1 of 1 runs" in caplog.text

    assert trains()
    (folder / "studied_head.py").touch()
    start.touch()
    assert not trains()
    (folder / "studied_helpers/numbers.py").write_text("SCALE = 2\n")
    assert trains()
    stored = torch.load(start, weights_only=True)
    stored["state_dict"]["head.reg_scales"] += 0.1
    torch.save(stored, start)
    assert trains()


def test_a_root_with_one_split_gets_folds_and_each_note_once(handtraj, own_root, tiny_flags, tmp_path):
    (own_root / "annotations/nlq_train.json").unlink()
    (own_root / "annotations/nlq_val.json").rename(own_root / "annotations/nlq_train.json")
    options = ["--data-root", own_root, "--work-dir", tmp_path, "--seeds", 1, "--workers", 1, *tiny_flags]
    _, table, log = handtraj("study", "small/groundnlq", *options)
    assert "held out in 3 folds" in table and len(set(log.splitlines())) == len(log.splitlines()), log


def test_our_own_code_counts_and_no_library_does():
    files = [Path(name) for name, _ in fingerprint(load_config("small/handtraj"))]
    assert {"window.py", "streams.py", "predictor.py"} <= {file.name for file in files}
    assert all("handtraj_plugin" in file.parts for file in files)


def test_code_without_a_file_is_never_taken_for_unchanged():
    cfg = Config(dict(model=dict(type=type("Typed", (), {"__module__": "a_notebook"}))))
    assert fingerprint(cfg) != fingerprint(cfg)


def test_a_sweep_has_a_row_for_each_value(handtraj, data_root, tiny_flags, tmp_path):
    command = [
        "study",
        "small/handtraj",
        "--data-root",
        data_root,
        "--work-dir",
        tmp_path,
        "--seeds",
        1,
        "--workers",
        1,
    ]
    command += ["--sweep", "model.neck.slopes=None,[1,2,3,4]", "--sweep", "model.neck.reads_text=False", *tiny_flags]
    rows = json.loads(handtraj(*command, "--json")[1])["rows"]
    names = [f"small/handtraj model.neck.slopes={one} model.neck.reads_text=False" for one in ("None", "[1,2,3,4]")]
    assert [row["name"] for row in rows] == names and list(rows[1]["against"]) == names[:1]
    stored = [torch.load(row["predictions"][0].replace(".json", "/last.pth"), weights_only=True) for row in rows]
    assert [one["meta"]["record"]["model"]["neck"]["slopes"] for one in stored] == [None, [1, 2, 3, 4]]
    _, table, log = handtraj(*command, "--format", "latex")
    assert "0 of 2 runs" in log and r"reads\_text" in table and "\n% In percent" in table


@pytest.mark.parametrize(
    "sweep, message",
    [
        ("model.neck.gate", "write KEY=A,B,C"),
        ("model.neck.gate=clip,,step", "write KEY=A,B,C"),
        ("model.neck.window=[1,2", "write KEY=A,B,C"),
        ("model.neck.gate=clip,clip", "given twice"),
        ("model.neck.gate=clip,stpe", "not 'stpe'"),
        ("optim_wrapper.optimizer.lr=0.1,fast", "must be a number"),
        ("load_from=None,absent.pth", "absent.pth"),
        ("gate=1,2", "has no key 'gate'"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_any_training(handtraj, data_root, tmp_path, sweep, message):
    status, _, log = handtraj(
        "study", "small/handtraj", "--data-root", data_root, "--work-dir", tmp_path, "--sweep", sweep
    )
    assert status == 1 and message in log and not list(tmp_path.iterdir())


def test_a_run_that_another_job_holds_is_left_to_it(tmp_path, monkeypatch):
    runs, done = [Run(Config(), "val", tmp_path / f"seed{seed}") for seed in range(2)], []
    monkeypatch.setattr(Run, "__call__", lambda run, device: done.append(run.folder.name) or run)
    ended = run_all(runs, [torch.device("cpu")])
    with FileLock(tmp_path / ".seed0.lock"):
        assert next(ended) is runs[1]
        runs[0].folder.mkdir()
        runs[0].predictions.touch()
    assert list(ended) == runs[:1] and done == ["seed1"]


def test_the_papers_tables_give_means_spreads_and_gains():
    templates = ["Place: Where did I put X?", "Objects: How many X's?"]
    ids = [dict(clip_uid=f"c{n}", annotation_uid=f"a{n}", query_idx=0) for n in range(8)]
    queries = [Query(**one, text="?", span_sec=(0, 1), template=templates[n % 2]) for n, one in enumerate(ids)]

    def run(hits):
        return [Prediction(**one, spans_sec=np.array([[0, 1 if n < hits else 9]])) for n, one in enumerate(ids)]

    result = summarise({"Base": [run(2), run(4)], "Ours": [run(5), run(5)], "Twin": [run(2), run(4)]}, queries)
    lines = [" ".join(line.split()) for line in format_study(result).splitlines()]
    assert any(line.startswith("HOI 4 37.50 ± 17.68 75.00 ± 0.00 +37.50 37.50 ± 17.68 +0.00") for line in lines)
    assert "Ours 62.50 ± 0.00 62.50 ± 0.00 62.50 ± 0.00" in lines
    assert compare([run(2)], [run(2)], queries)["overall"]["R1@0.3"]["interval"] is None


def test_a_study_runs_under_torchrun(data_root, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-port", port]
    command += ["-m", "handtraj_plugin", "study", "small/match", "--data-root", data_root, "--work-dir", tmp_path]
    command += ["--seeds", "2", "--json", "--cfg-options", "model.backbone.width=8", "train_cfg.max_epochs=1"]
    environment = os.environ | dict(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    out = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    result = json.loads(out)  # one table, from one process
    assert result["n"] == 15 and len(result["rows"][0]["by_seed"]) == 2
