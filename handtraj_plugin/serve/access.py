"""Who is answered: only the page itself, in a browser that was given the printed address.

The token is the first part of every path. A cookie would not do, since browsers send it to every port of this
computer, and so to servers that other accounts run.
"""

import re
import secrets

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

ADDRESS = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as through an SSH tunnel
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src 'self' blob:;"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def new_token() -> str:
    return secrets.token_hex(24)


def page_address(port: int, token: str) -> str:
    return f"http://{ADDRESS}:{port}/?token={token}"


def guard(app: Flask, token: str) -> None:
    @app.before_request
    def refuse_others() -> AnyResponse | None:
        """A site can point its own name at this address, or send the user's browser here from one of its pages."""
        given = request.args.get("token", "") if request.path == "/" else request.path.split("/")[1]
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            message = "Open the address that 'handtraj serve' printed. It has a token, which is new at each start."
            return Response(message, 403, mimetype="text/plain")
        host = request.headers.get("Host", "")
        is_own = _OWN_HOST.fullmatch(host) and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if not is_own or (is_foreign and request.path not in ("/", f"/{token}/")):
            abort(403, "this server answers only its own page")
        if request.method == "POST" and not isinstance(request.json, dict):  # a plain form cannot send JSON
            abort(400, "the request must be a JSON object")
        return redirect(f"/{token}/") if request.path == "/" else None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
