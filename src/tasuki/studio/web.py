"""What the page's routes share. A thread's id goes in the query or the body, since it may hold a slash."""

from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request, Response

from tasuki.server.schemas import Body
from tasuki.studio.desk import Desk
from tasuki.studio.workspace import Workspace


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


Open = Annotated[Workspace, Depends(_workspace)]
AtDesk = Annotated[Desk, Depends(_desk)]


class OnThread(Body):
    thread: str


def json_response(value: Any) -> Response:
    # A team file's names are kinds of `str`, which msgspec leaves to the hook.
    return Response(msgspec.json.encode(value, enc_hook=str), media_type="application/json")
