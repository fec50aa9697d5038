"""The routes of ``handtraj serve``. They answer only their own page, on this computer."""

import io
import math
import re
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ..errors import InputError

if TYPE_CHECKING:
    from flask import Flask

    from .session import Session

ADDRESS = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as through an SSH tunnel
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself carries the rest
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(session: "Session") -> "Flask":
    from flask import Flask, abort, request, send_file
    from werkzeug.exceptions import HTTPException

    from ..report.page import fill_page

    app, page = (
        Flask(__name__, static_folder=None),
        fill_page(files(__package__) / "page", "live", ["player.js", "live.js"]),
    )
    app.config["MAX_CONTENT_LENGTH"] = 4 << 20

    @app.before_request
    def refuse_other_sites() -> None:
        """A site can point its own name at this address, or send the user's browser here from one of its pages."""
        host = request.headers.get("Host", "")
        is_own = _OWN_HOST.fullmatch(host) and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if not is_own or (is_foreign and request.path != "/"):
            abort(403, "this server answers only its own page")
        if request.method == "POST" and not isinstance(request.json, dict):  # a plain form cannot send JSON
            abort(400, "the request must be a JSON object")

    @app.after_request
    def add_headers(response: Any) -> Any:
        response.headers.update(_HEADERS)
        return response

    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(OSError, lambda error: ({"error": str(error)}, 500))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))

    def field(name: str, kind: type) -> Any:
        if not isinstance(value := request.get_json().get(name), kind):
            abort(400, f"'{name}' must be a {kind.__name__}")
        return value

    def video() -> str:
        if (name := request.args.get("video", "")) not in session.library.indexed:
            abort(404, "the folder has no such video")
        return name

    def time_sec() -> float:
        if not 0 <= (value := request.args.get("time", math.nan, float)) < math.inf:
            abort(400, "'time' must be in seconds")
        return value

    @app.get("/")
    def home() -> str:
        return page

    @app.get("/status")
    def status() -> Any:
        return session.status()

    @app.post("/index")
    def index() -> Any:
        session.index()
        return session.status()

    @app.post("/ask")
    def ask() -> Any:
        return session.ask(field("question", str))

    @app.get("/clip")
    def clip() -> Any:
        return session.player.describe(video())

    @app.get("/frame")
    def frame() -> Any:
        return send_file(io.BytesIO(session.player.frame(video(), time_sec())), "image/jpeg")

    @app.get("/hands")
    def hands() -> Any:
        return session.player.hands(video(), time_sec())

    @app.get("/video")
    def whole() -> Any:
        return send_file(session.library.videos[video()].absolute(), download_name="video")

    @app.get("/piece")
    def piece() -> Any:
        return send_file(io.BytesIO(session.player.piece(video(), time_sec())), "video/mp4")

    @app.post("/labels")
    def labels() -> Any:
        return session.relabel(field("question", str), add=field("add", list), remove=field("remove", list))

    @app.post("/train")
    def train() -> Any:
        session.train()
        return session.status()

    @app.post("/model")
    def model() -> Any:
        session.choose_model(own=field("own", bool))
        return session.status()

    return app
