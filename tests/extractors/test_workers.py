import multiprocessing
from importlib import import_module

import pytest

from handtraj_plugin import InputError
from handtraj_plugin.extractors.workers import run_jobs

JOB = """
import os

def job(video, progress):
    progress(0.5)
    if video.name == "dies":
        os.kill(os.getpid(), 9)
    return str(os.getpid() // (video.name != "raises"))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "toy_job.py").write_text(JOB)
    monkeypatch.syspath_prepend(tmp_path)

    def run(names, **options):
        for name in names:
            (tmp_path / name).write_text("video")
        return run_jobs(import_module("toy_job").job, [tmp_path / name for name in names], **options)

    return run


def test_a_death_or_an_exception_costs_one_video(run):
    outcomes = {video.name: one for video, one in run(["a", "dies", "b", "raises", "c"], workers=2, lifetime=9)}
    assert {name for name, one in outcomes.items() if isinstance(one, InputError)} == {"dies", "raises"}
    assert len(outcomes) == 5
    assert "dies: its worker died" in str(outcomes["dies"]) and "ZeroDivisionError" in str(outcomes["raises"])


def test_workers_are_recycled(run):
    a, b, c = (pid for _, pid in run("abc", workers=1, lifetime=2))
    assert a == b != c


def test_no_worker_outlives_an_interrupted_run(run):
    before = set(multiprocessing.active_children())
    outcomes = run("abcd", workers=2, lifetime=9)
    next(outcomes)
    assert set(multiprocessing.active_children()) - before
    outcomes.close()
    assert not set(multiprocessing.active_children()) - before
