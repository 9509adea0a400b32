"""The routes of a conversation. Only the studio has `user_router`, since operators do not write as users."""

from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sse_starlette import EventSourceResponse

from tasuki import Attachment, UsageError
from tasuki.server import HTTPError, Turn, caller_of
from tasuki.server.callers import owner_of
from tasuki.server.schemas import Body
from tasuki.server.service import new_id
from tasuki.server.steering import steered_feed
from tasuki.studio.chat import files_of
from tasuki.studio.conversation import read_conversation, stream_lines
from tasuki.studio.decisions import Decision, verdict
from tasuki.studio.desk import Desk
from tasuki.studio.web import AtDesk, OnThread, json_response

router = APIRouter()
user_router = APIRouter()


class Upload(Body):
    name: str
    base64: str


class Send(OnThread):
    """`cancels` has the ids of the pending calls that the sender knows the message will close."""

    text: str
    files: tuple[Upload, ...] = ()
    cancels: tuple[str, ...] = ()


class Resume(OnThread):
    decisions: dict[str, Decision]


@router.get("/chat")
async def conversation(desk: AtDesk, thread: str, known: str = "") -> Response:
    return json_response(await read_conversation(desk, thread, known))


@router.post("/chat/follow")
async def follow(desk: AtDesk, body: OnThread) -> Response:
    """Stream the turn under way from its start, as a page needs after a reload."""
    feed = desk.live_feed(body.thread)
    if feed is None:
        return Response(status_code=204)
    return EventSourceResponse(await stream_lines(desk, body.thread, feed), sep="\n")


@router.post("/chat/resume")
async def resume(request: Request, desk: AtDesk, body: Resume) -> Response:
    threads = desk.threads()
    schemas = {asked.id: asked.schema for asked in (await threads.result(body.thread)).pending}
    by = caller_of(request).id
    decisions = {key: verdict(given, schemas.get(key), by) for key, given in body.decisions.items()}
    owner = owner_of(await threads.info(body.thread))
    return await _run(desk, Turn(thread=body.thread, request_id=new_id(), decisions=decisions, owner=owner))


@router.post("/chat/stop")
async def stop(desk: AtDesk, body: OnThread) -> Response:
    return json_response(await desk.threads().cancel(body.thread))


@router.get("/chat/file")
async def download(desk: AtDesk, thread: str, seq: Annotated[int, Query(ge=1)], index: int) -> Response:
    """A model or a user may have written the file, so it is sent as bytes that no browser will run."""
    events = await desk.threads().store.read_range(thread, seq - 1, seq)
    files = files_of(events[0]) if events else []
    if not 0 <= index < len(files):
        raise HTTPError(404, "file_not_found", "The thread has no such file.")
    headers = {"content-disposition": "attachment", "cache-control": "private, no-store"}
    return Response(files[index].data, headers=headers, media_type="application/octet-stream")


@user_router.post("/chat/send")
async def send(desk: AtDesk, body: Send) -> Response:
    return await _run(desk, await _turn_of(desk, body))


@user_router.post("/chat/steer")
async def steer(desk: AtDesk, body: Send) -> Response:
    """Answer once the message has joined the run under way or, if that has ended, begun the next."""
    turn = await _turn_of(desk, body)
    turns = desk.turns()
    after = (await desk.threads().info(body.thread)).length
    async with aclosing(steered_feed(turns, turn, await turns.submit(turn), after, _ignore)) as feed:
        await anext(feed, ())
    return json_response(None)


async def _ignore(_: object) -> None:
    pass


async def _turn_of(desk: Desk, body: Send) -> Turn:
    await _refuse_to_cancel_unawares(desk, body)
    parts = [*filter(None, [body.text]), *map(_file_part, body.files)]
    given = [{"role": "user", "content": parts}] if body.files else body.text
    return Turn(thread=body.thread, request_id=new_id(), input=given)


async def _refuse_to_cancel_unawares(desk: Desk, body: Send) -> None:
    threads = desk.threads()
    info = await threads.store.info(body.thread)
    if info is None or info.status != "paused":
        return
    for asked in (await threads.result(body.thread)).pending:
        if not asked.job and asked.id not in body.cancels:
            raise UsageError(f"Not sent: {asked.tool} now waits for you, and a new message would cancel it.")


def _file_part(upload: Upload) -> dict[str, str]:
    try:
        media_type = Attachment.from_url(upload.name.replace("?", "")).media_type
    except UsageError:
        raise UsageError(
            f"{upload.name} cannot be attached. Choose an image, a PDF, a text document, audio or video."
        ) from None
    return {"filename": upload.name, "file_data": f"data:{media_type};base64,{upload.base64}"}


async def _run(desk: Desk, turn: Turn) -> Response:
    """Stream a turn's lines. The turn goes on if the page is closed."""
    feed = await desk.turns().submit(turn)
    return EventSourceResponse(await stream_lines(desk, turn.thread, feed), sep="\n")
