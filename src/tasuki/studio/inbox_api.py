"""The routes of the inbox."""

from fastapi import APIRouter, Request, Response

from tasuki import TeamError, UsageError
from tasuki.server import HTTPError, caller_of
from tasuki.studio.desk import Desk
from tasuki.studio.inbox import Inbox, hand_back_targets
from tasuki.studio.web import AtDesk, OnThread, json_response

router = APIRouter()


class Post(OnThread):
    text: str


class HandBack(OnThread):
    agent: str
    via: str | None = None
    note: str = ""


@router.get("/inbox")
async def list_waiting(request: Request, desk: AtDesk) -> Response:
    inbox: Inbox = request.app.state.inbox
    return json_response(await inbox.list(desk))


@router.get("/inbox/targets")
async def targets(desk: AtDesk, thread: str) -> Response:
    return json_response(hand_back_targets(desk.turns().team, await desk.threads().events(thread)))


@router.post("/inbox/post")
async def post(request: Request, desk: AtDesk, body: Post) -> Response:
    await _check_held(desk, body.thread, "Not sent")
    await desk.turns().team.post(body.thread, body.text, author=caller_of(request).id)
    return json_response(None)


@router.post("/inbox/hand-back")
async def hand_back(desk: AtDesk, body: HandBack) -> Response:
    await _check_held(desk, body.thread, "Not handed back")
    try:
        await desk.turns().team.transfer(body.thread, body.agent, note=body.note, via=body.via)
    except TeamError as error:
        raise UsageError(str(error)) from None
    return json_response(None)


async def _check_held(desk: Desk, thread: str, outcome: str) -> None:
    """Another operator or a deadline may have moved it, and a transfer would stop its agent's run."""
    info = await desk.threads().info(thread)
    if info.status != "held":
        raise HTTPError(409, "not_held", f"{outcome}: {info.agent} now has this thread.")
