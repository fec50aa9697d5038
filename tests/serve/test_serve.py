import io
import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import urllib.request

import av
import pytest
from werkzeug.serving import BaseWSGIServer

from handtraj_plugin import InputError
from handtraj_plugin.fileio.annotations import Label, read_labels, write_labels
from handtraj_plugin.serve import learn
from handtraj_plugin.serve.routes import create_app
from handtraj_plugin.serve.workspace import Workspace, default_work_dir

pytest_plugins = ["tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"


@pytest.fixture
def session(new_session):
    return new_session()


@pytest.fixture
def client(session):
    return create_app(session).test_client()


@pytest.fixture
def mark(client):
    def mark(question, video, span, action="add"):
        body = {"question": question, "add": [], "remove": []} | {action: [{"video": video, "span": span}]}
        return client.post("/labels", json=body)

    return mark


def test_the_command_listens_on_this_computer_only(handtraj, new_session, served_files, colours, monkeypatch):
    seen = {}

    def answer_once(server):
        seen["address"] = host, port = server.socket.getsockname()
        threading.Thread(target=server.handle_request).start()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seen["status"] = json.load(opener.open(f"http://{host}:{port}/status"))
        server.server_close()
        raise KeyboardInterrupt

    monkeypatch.setattr(BaseWSGIServer, "serve_forever", answer_once)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    status, out, _ = handtraj("serve", served_files / "videos", "--port", 0, *colours)
    assert status == 0 and seen["address"][0] == "127.0.0.1"
    assert f"http://127.0.0.1:{seen['address'][1]}/" in out and seen["status"]["labels"]["path"] in out
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in handtraj("serve", served_files, "--port", taken.getsockname()[1])[2]
    assert "no such folder" in handtraj("serve", served_files / "absent")[2]


def test_only_its_own_page_is_answered(client, session):
    body = {"question": "red", "add": [{"video": ONE, "span": [1, 2]}], "remove": []}
    for headers in [
        {"Host": "videos.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://videos.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert client.get(f"/video?video={ONE}", headers=headers).status_code == 403
        assert client.post("/labels", json=body, headers=headers).status_code == 403
    assert client.post("/labels", data=json.dumps(body), content_type="text/plain").status_code == 415
    assert not session.workspace.labels()
    assert client.post("/labels", json=body, headers={"Origin": "http://localhost"}).status_code == 200
    page = client.get("/")
    assert "default-src 'none'" in page.text and page.headers["Content-Security-Policy"] == "frame-ancestors 'none'"


def test_only_the_folders_videos_are_served(client, served_files):
    for route in ("video", "piece", "frame", "clip", "hands"):
        for name in ("notes.txt", "broken.mp4", "../cache/hand_landmarker.task", served_files / "videos" / ONE):
            assert client.get(f"/{route}", query_string={"video": name, "time": 0}).status_code == 404
    with client.get(f"/video?video={TWO}", headers={"Range": "bytes=10-999"}) as part:
        assert part.data == (served_files / "videos" / TWO).read_bytes()[10:1000]


def test_a_piece_is_h264_from_the_time_asked_for(client, odd_name):
    piece = client.get("/piece", query_string={"video": odd_name, "time": 1.5}).data
    with av.open(io.BytesIO(piece)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        is_blue = [frame.to_ndarray(format="rgb24")[..., 2].mean() > 150 for frame in container.decode(video=0)]
    assert is_blue.index(True) == 15


def test_mistakes_get_a_message_and_change_nothing(client, mark, session):
    for reply in [
        client.post("/ask", json={"question": " "}),
        client.post("/ask", json={"question": "x" * 100_000}),
        client.post("/ask", json=[]),
        client.get(f"/frame?video={ONE}&time=nan"),
        client.get(f"/piece?video={ONE}&time=99"),
        *(mark("red", ONE, span) for span in ([2, 1], [-1, 1], [1, 99], [1], ["a", "b"], [0, float("nan")])),
        mark("red", "notes.txt", [1, 2]),
        mark(" ", ONE, [1, 2]),
    ]:
        assert reply.status_code == 400 and reply.json["error"]
    assert not session.workspace.labels_path.exists()


def test_labels_are_kept_outside_the_videos_and_the_cache(mark, session, new_session, served_files, tmp_path):
    before = sorted(served_files.rglob("*"))
    mark("red", ONE, None)
    mark("Red?", ONE, [1, 4])
    mark("red", ONE, [1, 4])
    mark("red", TWO, None)
    assert "Remove that first" in mark("red", ONE, None).json["error"]
    assert read_labels(session.workspace.labels_path) == [(ONE, "Red?", (1, 4)), (TWO, "red", None)]
    assert session.workspace.path.is_relative_to(tmp_path / "share") and sorted(served_files.rglob("*")) == before
    assert new_session().ask("RED")["labels"] == [{"video": ONE, "span": (1, 4)}, {"video": TWO, "span": None}]
    assert mark("red", ONE, [1, 4], "remove").json["labels"] == [{"video": TWO, "span": None}]
    assert default_work_dir(tmp_path / "a" / "day") != default_work_dir(tmp_path / "b" / "day")
    with pytest.raises(InputError, match="--work-dir"):
        default_work_dir(tmp_path)


def test_a_file_edited_meanwhile_loses_nothing(client, mark, session):
    mark("red", ONE, [1, 4])
    path = session.workspace.labels_path
    path.write_text(edited := f"video,query,start,end,note\n{ONE},red,1,3,mine\n")
    mark("green", TWO, [0, 3])
    assert read_labels(path) == [(ONE, "red", (1, 3)), (TWO, "green", (0, 3))]
    assert [copy.read_text() for copy in path.parent.glob("labels-*.csv")] == [edited]
    path.write_text(broken := f"video,query,start,end\n{ONE},red,soon,3\n")
    assert "line 2" in mark("green", TWO, [0, 3]).json["error"] and path.read_text() == broken
    assert "line 2" in client.get("/status").json["error"]
    assert client.post("/ask", json={"question": "red"}).json["moments"]


def test_simultaneous_saves_are_all_kept(tmp_path):
    labels = [Label(ONE, f"question {index}", (1.0, 2.0)) for index in range(8)]
    threads = [threading.Thread(target=Workspace(tmp_path).relabel, args=([label], [], [])) for label in labels]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(Workspace(tmp_path).labels()) == labels


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_kill_during_a_save_loses_no_earlier_label(tmp_path):
    """The system kills the process when it has written 200 bytes of any file."""
    write_labels(tmp_path / "labels.csv", earlier := [Label(ONE, f"question {n}", (1, 2)) for n in range(50)])
    script = """if True:
        import resource, signal, sys
        from handtraj_plugin.serve.workspace import Label, Workspace
        workspace = Workspace(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        workspace.relabel([Label("b.mp4", "new", (1, 2))], [], [])
    """
    assert subprocess.run([sys.executable, "-B", "-c", script, tmp_path]).returncode == -signal.SIGXFSZ
    Workspace(tmp_path).relabel([later := Label(TWO, "later", None)], [], [])
    assert read_labels(tmp_path / "labels.csv") == [*earlier, later]


def test_training_says_what_labels_it_lacks(client, mark):
    mark("red", ONE, [1, 4])
    mark("red", TWO, None)
    assert "at least 4 answers marked as right" in (message := client.post("/train", json={}).json["error"])
    assert "You have 1." in message
    for question in ("red red", "some red", "all red"):
        mark(question, ONE, [1, 4])
    assert "in one video" in client.post("/train", json={}).json["error"]


@pytest.fixture
def labelled(mark, odd_name):
    for question, video, span in [
        ("red", ONE, [1, 4]),
        ("some red", ONE, [1, 4]),
        ("green", TWO, [0, 3]),
        ("some green", TWO, [0, 3]),
        ("red", TWO, None),
        ("red", odd_name, None),
    ]:
        assert mark(question, video, span).status_code == 200


def test_the_labels_fit_a_data_root_extracted_from_the_folder(
    handtraj, new_session, served_files, odd_name, colours, tmp_path
):
    videos, root = tmp_path / "videos", tmp_path / "root"
    shutil.copytree(served_files / "videos", videos, ignore=shutil.ignore_patterns("cam2", "broken.mp4"))
    (session := new_session(videos, wait=False)).library.index()
    session.relabel("-red", add=[{"video": ONE, "span": [1, 4]}, {"video": odd_name, "span": None}])
    root.mkdir()
    shutil.copy(session.workspace.labels_path, root)
    for command in (["extract", "video", videos, *colours], ["extract", "text", *colours], ["check", "small/match"]):
        status, out, err = handtraj(*command, "--data-root", root)
        assert status == 0, out + err


def test_a_model_that_is_no_worse_is_used_and_survives_a_restart(client, session, labelled, new_session):
    untrained = session.ask("red")["moments"][0]
    assert client.post("/train", json={}).json["training"]["seconds"] is not None
    session.training.wait()
    status = client.get("/status").json
    assert status["training"]["error"] is None
    assert status["training"]["result"] == {
        "trained": 100,
        "untrained": 100,
        "answers": 4,
        "videos": 2,
        "accepted": True,
    }
    best = session.ask("red")["moments"][0]
    assert status["model"]["is_own"] and best["video"] == ONE and best["score"] != untrained["score"]
    assert new_session().ask("red")["moments"][0] == best

    assert not client.post("/model", json={"own": False}).json["model"]["is_own"]
    assert new_session().ask("red")["moments"][0] == untrained
    client.post("/model", json={"own": True})
    session.library.checkpoint.unlink()
    status = new_session().status()
    assert "cannot be used" in status["training"]["error"] and status["model"]["name"] == "the untrained model"


def test_a_worse_model_is_not_used(handtraj, session, labelled, monkeypatch):
    from handtraj_plugin.apis import study

    def start(run, root, **options):
        assert options["config"] == "small/handtraj_match" and len(list(root.folder("hands").iterdir())) == 2
        (run / "result.json").write_text(json.dumps(learn.learn(str(root.path), **options)))
        return subprocess.Popen([sys.executable, "-c", ""])

    rows = [{"name": "small/handtraj_match", "R1@0.3": 50}, {"name": "untrained", "R1@0.3": 75}]
    monkeypatch.setattr(study, "study", lambda *_, **__: {"n": 4, "rows": rows})
    monkeypatch.setattr(learn, "start", start)
    session.train()
    session.training.wait()
    status = session.status()
    assert status["training"]["result"] == {
        "trained": 50,
        "untrained": 75,
        "answers": 4,
        "videos": 2,
        "accepted": False,
    }
    assert session.library.checkpoint is None and not status["model"]["has_own"]
    (root,) = session.workspace.path.glob("runs/*/data")
    assert handtraj("check", "small/handtraj_match", "--data-root", root)[0] == 0
