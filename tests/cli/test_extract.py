import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from handtraj_plugin.apis.extract import extract_text
from handtraj_plugin.extractors.cache import VideoCache
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.extractors.entries import Entries
from handtraj_plugin.extractors.hands import HandDetector
from handtraj_plugin.extractors.provenance import provenance
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.hands import read_hands
from handtraj_plugin.video.origin import fingerprint, stale_reason

pytest_plugins = ["tests.media"]


@pytest.fixture
def extract(handtraj, tmp_path, monkeypatch):
    monkeypatch.setattr("handtraj_plugin.apis.extract.video_cache_dir", lambda: tmp_path / "cache")
    return lambda *args: handtraj("extract", *args, "--data-root", tmp_path / "root")


@pytest.fixture
def videos(tmp_path, colour_video):
    colour_video(tmp_path / "videos/a.mp4", "r")
    colour_video(tmp_path / "videos/day 2/b.v2.MOV", "gb")
    (tmp_path / "videos/._a.mp4").write_text("macOS leaves these on memory cards")
    return tmp_path / "videos"


def test_hands_go_on_past_a_broken_video_and_a_rerun_does_what_changed(extract, videos, tmp_path, colour_video):
    (videos / "broken.mp4").write_bytes((videos / "a.mp4").read_bytes()[:900])
    status, out, err = extract("hands", videos, videos / "a.mp4")
    assert status == 1 and "broken.mp4: is cut off" in err and "a.mp4: a hand in 0% of 4 steps" in out
    folder = tmp_path / "root/hands"
    assert sorted(path.name for path in folder.iterdir()) == ["a.npz", "b.v2.npz"]
    with np.load(folder / "a.npz") as file:
        assert file["source"] == "../../videos/a.mp4" and file["frame_size"].tolist() == [48, 32]

    (videos / "broken.mp4").unlink()
    status, out, err = extract("hands", shutil.copytree(videos, tmp_path / "copied", copy_function=shutil.copyfile))
    assert (status, out) == (0, "") and "2 skipped" in err
    colour_video(videos / "a.mp4", "rgb")
    assert extract("hands", videos)[1] == "a.mp4: a hand in 0% of 12 steps and 0% of 45 frames\n"
    assert "settings changed" in extract("hands", videos / "a.mp4", "--per-step", 1)[2]
    assert len(read_hands(folder / "a.npz").times) == 12


def test_another_tools_file_is_left_alone(extract, videos, tmp_path):
    path = tmp_path / "root/hands/a.npz"
    path.parent.mkdir(parents=True)
    np.savez(path, landmarks=np.zeros((1, 2, 21, 4)), times=[0.0])
    before = path.read_bytes()
    status, _, err = extract("hands", videos / "a.mp4")
    assert status == 1 and "a.npz: was not written by" in err and path.read_bytes() == before


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["missing.mp4"], "missing.mp4: no such file"),
        (["--step-sec", "nan"], "step"),
        (["--per-step", "0"], "frames a step"),
        (["--confidence", "50"], "confidence"),
        (["--workers", "0"], "worker"),
    ],
)
def test_bad_arguments(extract, videos, args, cause):
    status, _, err = extract("hands", videos, *args)
    assert status == 1 and cause in err


@pytest.mark.parametrize(("part", "module"), [("hands", "av"), ("hands", "ai_edge_litert"), ("video", "transformers")])
def test_a_missing_extra_is_named(extract, videos, monkeypatch, part, module):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = extract(part, videos)
    assert status == 1 and err.count("'video' extra") == 1


def test_without_mediapipe_only_plain_hands_are_refused(extract, videos, monkeypatch, in_process):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    status, _, err = extract("hands", videos, "--method", "plain")
    assert status == 1 and "no usable release for Linux on aarch64" in err
    assert extract("hands", videos)[0] == 0


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ("SLURM_NTASKS=2 SLURM_PROCID=0 SLURM_STEP_ID=0", ["a.mp4"]),
        ("SLURM_NTASKS=8 SLURM_PROCID=1 SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=2", ["b.v2.MOV"]),
        ("SLURM_NTASKS=2 SLURM_PROCID=0 WORLD_SIZE=2", ["a.mp4", "b.v2.MOV"]),  # a batch script
        ("SLURM_NTASKS=2 SLURM_PROCID=0 SLURM_STEP_ID=4294967290", ["a.mp4", "b.v2.MOV"]),  # salloc's shell
    ],
)
def test_only_sruns_tasks_split_the_videos(extract, videos, colours, monkeypatch, in_process, variables, names):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert sorted(line.split(":")[0] for line in extract("video", videos, *colours)[1].splitlines()) == names


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_under_torchrun_a_failing_rank_waits_for_the_others(tmp_path, colour_video):
    video = colour_video(tmp_path / "b.mp4", "rgb" * 5)
    (tmp_path / "root/hands").mkdir(parents=True)
    np.savez(tmp_path / "root/hands/a.npz")  # so that rank 0 fails at once
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["handtraj_plugin", "extract", "hands", shutil.copy(video, tmp_path / "a.mp4"), video]
    result = subprocess.run(
        [sys.executable, "-m", *launch, "-m", *command, "--data-root", tmp_path / "root", "--no-cache"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode and result.stdout.count("b.mp4: a hand in") == 1, result.stderr


def test_video_features_record_their_kind_and_are_never_mixed(extract, videos, tmp_path, colours):
    assert extract("video", videos, *colours, "--step-sec", 0.1)[0] == 0
    store = FeatureStore(tmp_path / "root/video")
    assert (store.meta.kind, store.meta.step_sec) == ("colours", 0.1)
    assert store.read("b.v2").argmax(1).tolist() == [1] * 20 + [2] * 20
    assert extract("video", videos, *colours, "--step-sec", 0.1)[:2] == (0, "")
    meta = (store.path / "meta.json").read_text()
    for change in (["--step-sec", 0.2], ["--step-sec", 0.1, "--encoder", "other"]):
        status, _, err = extract("video", videos, *colours, *change)
        assert status == 1 and "holds features of 'colours' at a step of 0.1 s" in err
    assert (store.path / "meta.json").read_text() == meta
    (store.path / "meta.json").unlink()
    assert "an unknown encoder" in extract("video", videos, *colours)[2]


def test_text_is_encoded_again_only_where_it_changed(extract, tmp_path, colours):
    assert "no train split" in extract("text", *colours)[2]
    path = tmp_path / "root/annotations/ego4d_nlq_val_v2.jsonl"
    path.parent.mkdir(parents=True)
    for texts, count in ((["red", "red", "blue"], 3), (["red", "red", "blue"], 0), (["red", "not green", "blue"], 1)):
        lines = [json.dumps(dict(query_id=f"q_{i}", video_id="a", query=text)) for i, text in enumerate(texts)]
        path.write_text("\n".join(lines))
        assert extract("text", *colours)[1].startswith(f"{count} new")
    store = FeatureStore(tmp_path / "root/text", "text")
    tokens = [store.read(query.uid).tolist() for query in read_annotations(path)]
    assert store.meta.kind == "colours" and tokens == [[[1, 0, 0]], [[0, 0, 0], [0, 1, 0]], [[0, 0, 1]]]
    path.with_name("ego4d_nlq_train_v2.jsonl").write_text(lines[0].replace("red", "blue"))
    assert "different question in another split" in extract("text", *colours)[2]


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/labels.csv").write_text(
        "video,query,start,end\na,When did I open the red door?,0,1\na,blue,1,2\n"
    )
    return read_annotations(tmp_path / "root/labels.csv")


def test_embeddings_are_of_descriptions_and_announced_only_when_all_are_there(labels, tmp_path, colours, monkeypatch):
    encoder, root = build_encoder(*colours[1::2]), tmp_path / "root"
    encoder.embed_texts = lambda texts: np.float32([[text.startswith("opening")] for text in texts])
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        assert extract_text(root, encoder) == 1
        assert bool((store := FeatureStore(root / "text", "text")).meta.extra.get("embeddings")) == bool(rank)
    assert [store.embedding(query.uid).item() for query in labels] == [1, 0]


def test_an_encoder_without_a_shared_space_still_gives_tokens(labels, tmp_path, colours):
    def embed_texts(texts):
        raise NotImplementedError

    encoder, root = build_encoder(*colours[1::2]), tmp_path / "root"
    FeatureStore(root / "video").write_meta(FeatureMeta("another encoder", 1.0))
    encoder.embed_texts = embed_texts
    assert [extract_text(root, encoder), extract_text(root, encoder)] == [2, 0]
    store = FeatureStore(root / "text", "text")
    assert store.read(labels[1].uid).tolist() == [[0, 0, 1]] and not store.meta.extra.get("embeddings")
    del encoder.embed_texts
    assert extract_text(root, encoder) == 2


def test_extract_and_ask_share_one_cache(extract, videos, tmp_path, colours, in_process, monkeypatch):
    cache, detector = VideoCache(Entries(tmp_path / "cache"), build_encoder(*colours[1::2]), 16 / 30), HandDetector()
    a, b = videos / "a.mp4", videos / "day 2/b.v2.MOV"
    assert not cache.has(b)
    extract("video", b, *colours)
    assert cache.has(b) and not cache.has(b, detector) and cache.encode(b, None).duration_sec == pytest.approx(4)
    clip = cache.encode(a, detector)
    monkeypatch.setattr("handtraj_plugin.extractors.cache.scan_video", None)
    assert "from the cache" in extract("video", a, *colours)[1] and "from the cache" in extract("hands", a)[1]
    np.testing.assert_array_equal(FeatureStore(tmp_path / "root/video").read("a"), clip.features)
    assert read_hands(tmp_path / "root/hands/a.npz").frame_size == clip.hands.frame_size == (48, 32)


def test_the_cache_tells_classes_versions_and_methods_apart(videos, tmp_path, colours):
    class Encoder(type(build_encoder(*colours[1::2]))):
        methods = ("fast", "exact")

    def cache(encoder, method=None):
        return VideoCache(Entries(tmp_path / "cache"), encoder, 1, method)

    cache(Encoder("colours"), "exact").encode(video := videos / "a.mp4", None)
    assert cache(Encoder("colours"), "exact").has(video)
    assert not cache(Encoder("colours")).has(video) and not cache(build_encoder(*colours[1::2])).has(video)
    Encoder.version = 2
    assert not cache(Encoder("colours"), "exact").has(video)


def test_a_folder_keeps_to_its_method(extract, videos, tmp_path, colours, in_process, monkeypatch):
    extract("video", videos / "a.mp4", *colours)
    monkeypatch.setattr("colour_encoder.ColourEncoder.methods", ("fast", "exact"))
    monkeypatch.setattr(
        "colour_encoder.ColourEncoder.encode_frames_by",
        lambda _, way, frames: np.eye(2)[[int(way == "fast")] * len(frames)],
    )
    status, _, err = extract("video", videos, *colours, "--method", "fast")
    assert status == 1 and "made by the exact method" in err
    extract("video", videos, *colours)
    assert FeatureStore(tmp_path / "root/video").read("b.v2").tolist() == [[1, 0]] * 8
    shutil.rmtree(tmp_path / "root")
    extract("video", videos, *colours)
    store = FeatureStore(tmp_path / "root/video")
    assert store.read("b.v2").tolist() == [[0, 1]] * 8
    assert store.meta == FeatureMeta("colours", 16 / 30, {"method": "fast"})


@pytest.fixture
def long_video(videos):
    """Padded, so that its header lies where the fingerprint does not look."""
    content = (path := videos / "a.mp4").read_bytes()
    before, after = ((size).to_bytes(4, "big") + b"free" + bytes(size - 8) for size in (2**22, 2**17))
    start = content.rindex(b"moov") - 4
    path.write_bytes(content[:start] + before + content[start:] + after)
    return path


def test_an_edit_in_place_is_noticed_and_a_new_date_is_not(
    extract, long_video, tmp_path, colours, set_matrix, in_process
):
    output, probes = tmp_path / "root/video/a.npz", fingerprint(long_video)
    extract("video", long_video, *colours)
    os.utime(long_video, (5, 5))
    assert stale_reason(output) is None and not extract("video", long_video, *colours)[1]
    set_matrix(long_video, -1, 0, 0, -1)
    assert fingerprint(long_video) == probes and "a.mp4 has changed" in stale_reason(output)
    assert extract("video", long_video, *colours)[1].endswith("2.0 s\n") and stale_reason(output) is None
    long_video.unlink()
    assert stale_reason(output) is None


@pytest.mark.parametrize(
    ("matrix", "is_edited_later", "is_kept"),
    [((0, 1, -1, 0), False, True), ((-1, 0, 0, 1), False, False), ((0, 1, -1, 0), True, False)],
)
def test_the_first_releases_files_stay_where_they_are_right(
    extract, long_video, tmp_path, colours, set_matrix, in_process, matrix, is_edited_later, is_kept
):
    store = FeatureStore(tmp_path / "root/video")
    store.write_meta(FeatureMeta("colours", 16 / 30))
    made_by = provenance(video=fingerprint(set_matrix(long_video, *matrix)), kind="colours", step_sec=16 / 30)
    store.write("a", np.ones((1, 3)), recipe=made_by, source=str(long_video.resolve()))
    if is_edited_later:
        os.utime(store.path / "a.npz", (5, 5))
    assert extract("video", long_video, *colours)[0] == 0
    assert (len(store.read("a")) == 1) == is_kept


def test_a_new_date_does_not_make_a_first_release_file_stale_where_the_header_is_known(videos, tmp_path):
    store, video = FeatureStore(tmp_path / "root/video"), videos / "a.mp4"
    store.write("a", np.ones((1, 3)), recipe=provenance(video=fingerprint(video)), source=str(video.resolve()))
    os.utime(store.path / "a.npz", (5, 5))
    assert stale_reason(store.path / "a.npz") is None
    shutil.copy(videos / "day 2/b.v2.MOV", video)
    assert "has changed" in stale_reason(store.path / "a.npz")


def test_decomposed_names_are_composed(extract, tmp_path, colour_video, colours, in_process):
    colour_video(tmp_path / "e\u0301te\u0301/cafe\u0301.mp4", "r")
    assert extract("video", tmp_path / "\xe9t\xe9/caf\xe9.mp4", *colours)[0] == 0
    assert [path.name for path in (tmp_path / "root/video").glob("*.npz")] == ["caf\xe9.npz"]


def test_an_output_that_cannot_be_written_is_noticed_first(extract, videos, tmp_path, monkeypatch):
    (tmp_path / "root").write_text("a file")
    monkeypatch.setattr("handtraj_plugin.apis.extract.run_jobs", None)
    status, _, err = extract("hands", videos)
    assert status == 1 and "hands: cannot be written" in err
