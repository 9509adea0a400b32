"""The routes of a conversation."""

from collections.abc import AsyncIterator
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Response
from sse_starlette import EventSourceResponse

from tasuki.errors import UsageError
from tasuki.server import Turn
from tasuki.server.schemas import Body
from tasuki.server.service import new_id
from tasuki.server.streaming import sse
from tasuki.server.turns import Verdict
from tasuki.studio import chat
from tasuki.studio.web import OnThread, Open, json_response
from tasuki.studio.workspace import Workspace
from tasuki.tracing.rows import RowFormatter

router = APIRouter()


class Send(OnThread):
    text: str


class Decision(Body):
    decision: Literal["approve", "reject", "answer"]
    text: str | None = None  # for an approval, only arguments that were edited


class Resume(OnThread):
    decisions: dict[str, Decision]


@router.get("/chat")
async def conversation(workspace: Open, thread: str) -> Response:
    return json_response(await chat.conversation(workspace, thread))


@router.post("/chat/send")
async def send(workspace: Open, body: Send) -> Response:
    return await _run(workspace, Turn(thread=body.thread, request_id=new_id(), input=body.text))


@router.post("/chat/resume")
async def resume(workspace: Open, body: Resume) -> Response:
    schemas = {asked.id: asked.schema for asked in (await workspace.threads().result(body.thread)).pending}
    decisions = {key: _verdict(given, schemas.get(key)) for key, given in body.decisions.items()}
    return await _run(workspace, Turn(thread=body.thread, request_id=new_id(), decisions=decisions))


@router.post("/chat/stop")
async def stop(workspace: Open, body: OnThread) -> Response:
    return json_response(await workspace.threads().cancel(body.thread))


async def _run(workspace: Workspace, turn: Turn) -> Response:
    """Stream a turn's lines. The turn goes on if the page is closed."""
    picture, feed = workspace.picture, await workspace.turns().submit(turn)
    first = await anext(feed, None)  # so that a turn that cannot start is refused with its reason

    async def chunks() -> AsyncIterator[bytes]:
        formatter = RowFormatter()
        batch = first
        while batch:
            rows = [row for event in batch for row in formatter.rows(event)]
            yield b"".join(sse(chat.line_of(row, picture)) for row in rows)
            batch = await anext(feed, None)

    return EventSourceResponse(chunks(), sep="\n")


def _verdict(given: Decision, schema: dict[str, Any] | None) -> Verdict:
    value: Any = given.text or ""
    if given.decision == "approve":
        value = None if given.text is None else _decoded(value, "The arguments must be a JSON object.", dict)
    elif given.decision == "answer" and schema and schema.get("type") != "string":
        value = _decoded(value, f"The answer must be JSON that fits {msgspec.json.encode(schema).decode()}.")
    return Verdict(given.decision, value)


def _decoded(text: str, problem: str, kind: Any = Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError):
        raise UsageError(problem) from None
