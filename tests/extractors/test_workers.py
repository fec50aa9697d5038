import multiprocessing
import time
from importlib import import_module

import pytest

from handtraj_plugin import InputError
from handtraj_plugin.extractors.workers import run_jobs

JOB = """
import atexit, os, time

def job(video, progress):
    if video.name == "ends":
        atexit.register(lambda: video.write_text("ending") and time.sleep(30))
    if video.name.startswith("seat"):
        video.write_text("begun")
        while video.with_name("seat1").read_text() != "begun" or video.with_name("seat2").read_text() != "begun":
            time.sleep(0.01)
        return os.environ["LOCAL_RANK"]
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
        lengths_sec = {tmp_path / name: 1 for name in names}
        return run_jobs(import_module("toy_job").job, list(lengths_sec), lengths_sec=lengths_sec, **options)

    return run


def test_a_death_or_an_exception_costs_one_video(run):
    outcomes = {video.name: one for video, one in run(["a", "dies", "b", "raises", "c"], workers=2, lifetime=9)}
    assert {name for name, one in outcomes.items() if isinstance(one, InputError)} == {"dies", "raises"}
    assert len(outcomes) == 5
    assert "dies: its worker died" in str(outcomes["dies"]) and "ZeroDivisionError" in str(outcomes["raises"])


def test_a_worker_that_is_stopped_as_it_ends_says_nothing(run, capfd):
    for video, _ in run(["ends"], workers=1, lifetime=1):
        while video.read_text() != "ending":
            time.sleep(0.01)
    assert capfd.readouterr().err == ""


def test_each_worker_has_a_rank_by_which_to_choose_its_gpu(run, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    ranks = {video.name: one for video, one in run(["seat1", "seat2", "seat3"], workers=2, lifetime=1)}
    assert {ranks["seat1"], ranks["seat2"]} == {"2", "3"} >= {ranks["seat3"]}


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
