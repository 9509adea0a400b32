"""The built page. It holds no data, so anyone may fetch it."""

from __future__ import annotations

import mimetypes
from pathlib import Path

from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

FOLDER = Path(__file__).with_name("static")

# The browser itself then refuses any request to another host, any inline script, and being framed.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def create_page() -> ASGIApp:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    files = StaticFiles(directory=FOLDER, html=True)

    async def page(scope: Scope, receive: Receive, send: Send) -> None:
        response = await files.get_response(files.get_path(scope), scope)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    return page
