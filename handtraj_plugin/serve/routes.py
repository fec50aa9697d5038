"""The routes of ``handtraj serve``."""

import io
import math
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from .. import report
from ..errors import InputError
from ..fileio.summary import summary_csv
from ..fileio.tables import finite, member
from .access import guard
from .session import Session

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows' own table may be wrong


def create_app(session: Session, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 4 << 20
    guard(app, token)
    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(OSError, lambda error: ({"error": str(error)}, 500))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    for routes in (_page(), _asking(session), _videos(session), _labels(session), _steps(session), _models(session)):
        app.register_blueprint(routes, url_prefix=f"/{token}")
    return app


def _field(name: str, kind: type) -> Any:
    if not isinstance(value := request.get_json().get(name), kind):
        abort(400, f"'{name}' must be a {kind.__name__}")
    return value


def _seconds(name: str) -> float:
    if not 0 <= (value := request.args.get(name, math.nan, float)) < math.inf:
        abort(400, f"'{name}' must be in seconds")
    return value


def _page() -> Blueprint:
    routes = Blueprint("page", __name__)
    shared = [files(report) / name for name in ("drawing.css", "drawing.js")]
    sources = [
        file for file in (*(files(__package__) / "page").iterdir(), *shared) if PurePath(file.name).suffix in _TYPES
    ]
    texts = {file.name: file.read_text("utf-8") for file in sources}

    @routes.get("/")
    @routes.get("/page/<name>")
    def source(name: str = "index.html") -> Response:
        return Response(texts[name], mimetype=_TYPES[PurePath(name).suffix]) if name in texts else abort(404)

    return routes


def _asking(session: Session) -> Blueprint:
    routes = Blueprint("asking", __name__)

    @routes.get("/status")
    def status() -> Any:
        return session.status()

    @routes.post("/index")
    def index() -> Any:
        session.folder.index()
        return {}

    @routes.post("/ask")
    def ask() -> Any:
        return session.ask(_field("question", str), refine=_field("refine", bool))

    return routes


def _videos(session: Session) -> Blueprint:
    """A video is asked for by its fingerprint, so that neither the page nor the browser can mistake it for another."""
    routes, player = Blueprint("videos", __name__), session.player

    def video() -> str:
        try:
            return session.folder.name_of(request.args.get("content", ""), request.args.get("video", "That video"))
        except InputError as error:
            abort(404, str(error))

    @routes.get("/clip")
    def clip() -> Any:
        return player.describe(video())

    @routes.get("/frame")
    def frame() -> Any:
        return send_file(io.BytesIO(player.frame(video(), _seconds("time"))), "image/jpeg")

    @routes.get("/hands")
    def hands() -> Any:
        return player.hands(video(), _seconds("time"))

    @routes.get("/video")
    def whole() -> Any:
        path = session.library.videos[video()].absolute()
        return send_file(path, download_name=f"video{path.suffix}", etag=False)  # an ETag needs a name that is UTF-8

    @routes.get("/piece")
    def piece() -> Any:
        return send_file(io.BytesIO(player.piece(video(), _seconds("time"))), "video/mp4")

    @routes.get("/cut")
    def cut() -> Any:
        return send_file(io.BytesIO(player.cut(video(), _seconds("start"), _seconds("end"))), "video/mp4")

    return routes


def _labels(session: Session) -> Blueprint:
    routes, labelling = Blueprint("labels", __name__), session.labelling

    def keys() -> list[str]:
        return list(map(str, _field("ids", list)))

    def writer() -> tuple[int, str]:
        return _field("revision", int), _field("tab", str)

    @routes.get("/labels")
    def listing() -> Any:
        return labelling.listing(request.args.get("steps", 0, int), request.args.get("tab"))

    @routes.post("/labels/add")
    def add() -> Any:
        return {"ids": labelling.add(_field("labels", list), *writer())}

    @routes.post("/labels/correct")
    def correct() -> Any:
        labelling.correct(key := _field("id", str), _field("label", dict), *writer())
        return {"ids": [key]}

    @routes.post("/labels/attach")
    def attach() -> Any:
        labelling.attach(keys(), _field("video", str), _field("content", str), *writer())
        return {}

    @routes.post("/labels/remove")
    def remove() -> Any:
        return {"number": labelling.remove(keys(), *writer())}

    @routes.post("/labels/choose")
    def choose() -> Any:
        labelling.store.choose(keys(), _field("choice", str), *writer())
        return {}

    @routes.post("/labels/undo")
    def undo() -> Any:
        labelling.store.set_undone(_field("number", int), _field("is_undone", bool))
        return {}

    @routes.post("/labels/accept")
    def accept() -> Any:
        labelling.accept_removals(_field("number", int))
        return {}

    return routes


def _steps(session: Session) -> Blueprint:
    routes = Blueprint("steps", __name__)

    @routes.post("/steps/set")
    def set_steps() -> Any:
        session.proposals.set_steps(_field("text", str), _field("base", list))
        return {}

    @routes.post("/steps/find")
    def find() -> Any:
        return session.proposals.find()

    def row(label: Any) -> tuple[str, str, tuple[float, float] | None]:
        video, step = (member(label, name, str) for name in ("video", "question"))
        match label.get("span"):
            case [start, end]:
                return video, step, (finite(start, "the start"), finite(end, "the end"))
        return video, step, None

    @routes.post("/steps/summary")
    def summary() -> Any:
        """Of the timelines as the page shows them, with the corrections that only it knows."""
        return Response(summary_csv(map(row, _field("labels", list)), session.proposals.steps()), mimetype="text/csv")

    return routes


def _models(session: Session) -> Blueprint:
    routes = Blueprint("models", __name__)

    @routes.post("/train")
    def train() -> Any:
        session.training.start()
        return {}

    @routes.post("/model")
    def model() -> Any:
        session.models.choose(_field("name", str))
        return {}

    return routes
