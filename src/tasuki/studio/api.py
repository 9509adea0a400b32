"""The routes that show and change the team."""

from typing import Literal

from fastapi import APIRouter, Response

from tasuki.server.schemas import Body
from tasuki.studio.edits import Edit
from tasuki.studio.versions import Side
from tasuki.studio.web import Open, json_response

router = APIRouter()


class Resolution(Body):
    choices: dict[str, Side]


@router.get("/team")
async def team(workspace: Open, known: str = "") -> Response:
    """The page asks every second, and hears `null` while the revision that it knows still stands."""
    view = workspace.view()
    return json_response(None if view.revision == known else view)


@router.post("/team/edit")
async def edit(workspace: Open, body: Edit) -> Response:
    subject = workspace.draft.edit(body)
    return json_response({"team": workspace.view(), "subject": subject})


@router.post("/team/resolve")
async def resolve(workspace: Open, body: Resolution) -> Response:
    workspace.draft.resolve(body.choices)
    return json_response({"team": workspace.view(), "subject": ""})


@router.post("/team/{action}")
async def act(workspace: Open, action: Literal["undo", "redo", "save", "revert"]) -> Response:
    getattr(workspace.draft, action)()
    return json_response({"team": workspace.view(), "subject": ""})
