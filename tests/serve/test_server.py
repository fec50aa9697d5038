"""The command, who is answered, and what the routes refuse."""

import io
import json
import os
import re
import socket
import sys
import threading
import time
import urllib.request

import av
import pytest
from werkzeug.serving import BaseWSGIServer

from handtraj_plugin.inference.library import Library
from handtraj_plugin.serve.routes import create_app

pytest_plugins = ["tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"
WRITER = {"revision": 0, "tab": "a tab"}


@pytest.fixture
def session(new_session):
    return new_session()


@pytest.fixture
def client(session):
    return create_app(session, "key").test_client()


def test_the_command_serves_an_empty_folder_on_this_computer_only(
    handtraj, new_session, tmp_path, colours, monkeypatch, capsys
):
    seen = []

    def answer_twice(server):
        out, err = capsys.readouterr()
        threading.Thread(target=lambda: [server.handle_request() for _ in range(3)], daemon=True).start()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(re.search(r"http://127\.0\.0\.1:\d+/\?token=\w{48}", out)[0])
        seen.append((server.socket.getsockname()[0], page.url, out, json.load(opener.open(page.url + "status"))))
        server.server_close()
        assert "Untrained mode" not in err
        raise KeyboardInterrupt

    monkeypatch.setattr(BaseWSGIServer, "serve_forever", answer_twice)
    (empty := tmp_path / "empty").mkdir()
    for _ in range(2):
        assert handtraj("serve", empty, "--port", 0, *colours)[0] == 0
    (host, address, out, status), (_, next_address, *_) = seen
    assert host == "127.0.0.1" and address.split("/")[3] != next_address.split("/")[3]
    assert status["labels"]["path"] in out and "Answers come from the untrained model" in out
    assert status["folder"]["videos"] == [] and status["models"]["command"].endswith(" ".join(colours))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in handtraj("serve", empty, "--port", taken.getsockname()[1])[2]
    assert "no such folder" in handtraj("serve", tmp_path / "absent")[2]


def test_the_folder_is_kept_up_while_hands_are_tracked(new_session, own_videos, monkeypatch, caplog):
    index, tracking, failed = Library.index, threading.Semaphore(0), []

    def track_for_ever(library, progress, hands):
        index(library, lambda *_: hands and failed.append(list(library.failed)))
        if hands:
            tracking.release()
        while hands:
            progress(0.5, TWO)
            time.sleep(0.01)

    monkeypatch.setattr(Library, "index", track_for_ever)
    (session := new_session(own_videos, wait=False)).start()
    assert tracking.acquire(timeout=60)
    (own_videos / ONE).rename(own_videos / "renamed.mp4")
    assert tracking.acquire(timeout=60) and "renamed.mp4" in session.library.indexed
    assert failed and all(names == ["broken.mp4"] for names in failed) and caplog.text.count("Skipped") == 1


def test_nothing_is_served_without_the_token(client, session):
    query = {"video": ONE, "content": session.folder.contents()[ONE], "time": 0, "token": "kez"}
    for rule in client.application.url_map.iter_rules():
        path = rule.rule.removeprefix("/key").replace("<name>", "main.js")
        for start in ("", "/kez", "/ke", "/é"):
            reply = client.open(
                start + path, method="POST" if "POST" in rule.methods else "GET", query_string=query, json={}
            )
            assert reply.status_code == 403 and "key" not in reply.text + str(reply.headers)
    page = client.get("/?token=key", follow_redirects=True)
    assert "Ask your videos" in page.text and "Set-Cookie" not in page.headers
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_only_its_own_page_is_answered(client, session, label):
    body = {"labels": [label(session, ONE, "red", [1, 2])], **WRITER}
    for headers in [
        {"Host": "videos.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://videos.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert client.get("/key/status", headers=headers).status_code == 403
        assert client.post("/key/labels/add", json=body, headers=headers).status_code == 403
    assert client.post("/key/labels/add", data=json.dumps(body), content_type="text/plain").status_code == 415
    assert not session.labelling.store.rows()
    assert client.post("/key/labels/add", json=body, headers={"Origin": "http://localhost"}).status_code == 200


def test_only_the_folders_videos_are_served(client, session, served_files):
    contents = session.folder.contents()
    for route in ("video", "piece", "frame", "clip", "hands", "cut"):
        for name in ("notes.txt", "broken.mp4", "../videos/notes.txt", ONE):
            query = {"video": name, "content": contents["broken.mp4"], "time": 0, "start": 0, "end": 1}
            assert client.get(f"/key/{route}", query_string=query).status_code == 404
    assert client.get("/key/page/..%2Froutes.py").status_code == 404
    with client.get(f"/key/video?content={contents[TWO]}", headers={"Range": "bytes=10-999"}) as part:
        assert part.data == (served_files / "videos" / TWO).read_bytes()[10:1000]


@pytest.mark.parametrize(("address", "frames"), [("piece?time=1.5", 105), ("cut?start=1.5&end=2.5", 30)])
def test_pieces_and_clips_are_h264_from_the_time_asked_for(client, session, odd_name, address, frames):
    piece = client.get(f"/key/{address}&content={session.folder.contents()[odd_name]}").data
    with av.open(io.BytesIO(piece)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        is_blue = [frame.to_ndarray(format="rgb24")[..., 2].mean() > 150 for frame in container.decode(video=0)]
    assert is_blue.index(True) == 15 and len(is_blue) == frames


def test_mistakes_get_a_message_and_change_nothing(client, session, label):
    good = label(session, ONE, "red", [1, 2])
    spans = [[2, 1], [-1, 1], [1, 99], [1], ["a", "b"], [0, float("nan")]]
    faults = [
        *({"span": span} for span in spans),
        *({"question": text} for text in (" ", "a\0", "\ud800", "x" * 10**5)),
    ]
    for reply in [
        *(client.post("/key/ask", json={"question": text, "refine": False}) for text in (" ", "x" * 10**5)),
        client.post("/key/ask", json=[]),
        client.get(f"/key/frame?content={good['content']}&time=nan"),
        client.get(f"/key/piece?content={good['content']}&time=99"),
        *(client.post("/key/labels/add", json={"labels": [good, good | fault], **WRITER}) for fault in faults),
        client.post("/key/labels/add", json={"labels": [good | {"content": "of a video that was replaced"}], **WRITER}),
        client.post("/key/labels/add", json={"labels": [good]}),
        client.post("/key/labels/correct", json={"id": "unknown", "label": good, **WRITER}),
        client.post("/key/labels/choose", json={"ids": ["unknown"], "choice": "other", **WRITER}),
        client.post("/key/labels/undo", json={"number": 5, "is_undone": True}),
        client.post("/key/model", json={"name": "../elsewhere"}),
    ]:
        assert reply.status_code == 400 and reply.json["error"]
    assert not session.labelling.store.rows()


def test_questions_are_answered_while_the_history_is_damaged(client, session):
    (session.workspace.path / "history.jsonl").write_text("damaged\n")
    assert "line 1" in client.get("/key/status").json["labels"]["error"]
    assert client.post("/key/ask", json={"question": "red", "refine": True}).json["moments"][0]["video"] == ONE


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(new_session, own_videos, label):
    os.rename(own_videos / ONE, os.fsencode(own_videos) + b"/caf\xe9.mp4")
    session = new_session(own_videos.rename(own_videos.with_name(os.fsdecode(b"vid\xe9os"))))
    client = create_app(session, "key").test_client()
    best = client.post("/key/ask", json={"question": "red", "refine": True}).json["moments"][0]
    assert best["video"] == "caf%E9.mp4" and client.get("/key/status").status_code == 200
    for route in ("video", "piece", "frame", "clip"):
        with client.get(f"/key/{route}?time=1&content={best['content']}") as reply:
            assert reply.status_code == 200
    assert client.post("/key/labels/add", json={"labels": [best | {"question": "red"}], **WRITER}).status_code == 200
    assert "caf%E9.mp4,red" in new_session(session.folder.path).labelling.store.path.read_text()
