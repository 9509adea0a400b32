"""What the page asks for. A thread's id goes in the query or the body, since it may hold a slash."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from sse_starlette import EventSourceResponse

from tasuki.errors import UsageError
from tasuki.evals import append_case
from tasuki.server import Turn
from tasuki.server.schemas import Body
from tasuki.server.service import new_id
from tasuki.server.streaming import sse
from tasuki.server.turns import Verdict
from tasuki.studio import chat, traces
from tasuki.studio.edits import Edit
from tasuki.studio.steps import Located
from tasuki.studio.workspace import Workspace
from tasuki.tracing.rows import RowFormatter

router = APIRouter()


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Open = Annotated[Workspace, Depends(_workspace)]


class OnThread(Body):
    thread: str


class Send(OnThread):
    text: str


class Decision(Body):
    decision: Literal["approve", "reject", "answer"]
    text: str | None = None  # for an approval, only arguments that were edited


class Resume(OnThread):
    decisions: dict[str, Decision]


class OnStep(OnThread):
    step: str


class NewCase(OnStep):
    agent: str
    with_tools: bool = False


@router.get("/team")
async def team(workspace: Open, known: str = "") -> Response:
    """The page asks every second, and hears `null` while the revision that it knows still stands."""
    view = workspace.view()
    return _json(None if view.revision == known else view)


@router.post("/team/edit")
async def edit(workspace: Open, body: Edit) -> Response:
    subject = workspace.draft.edit(body)
    return _json({"team": workspace.view(), "subject": subject})


@router.post("/team/{action}")
async def act(workspace: Open, action: Literal["undo", "redo", "save", "revert"]) -> Response:
    getattr(workspace.draft, action)()
    return _json({"team": workspace.view(), "subject": ""})


@router.get("/chat")
async def conversation(workspace: Open, thread: str) -> Response:
    return _json(await chat.conversation(workspace, thread))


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
    return _json(await workspace.threads().cancel(body.thread))


@router.get("/threads")
async def threads(workspace: Open, search: str = "") -> Response:
    return _json(await traces.search(workspace.threads(), search))


@router.get("/trace")
async def trace(workspace: Open, thread: str) -> Response:
    stored = workspace.threads()
    return _json(traces.trace_of(await stored.info(thread), await stored.events(thread)))


@router.get("/trace/step")
async def describe(workspace: Open, thread: str, step: str) -> Response:
    members = [box.name for box in workspace.picture.boxes.values() if box.kind not in ("trigger", "end")]
    return _json(
        await (await _locate(workspace, thread, step)).describe(workspace.threads(), thread, members)
    )


@router.post("/trace/fork")
async def fork(workspace: Open, body: OnStep) -> Response:
    workspace.turns()  # a team that cannot run should leave no fork behind
    at = (await _locate(workspace, body.thread, body.step)).fork_point()
    return _json(await workspace.threads().fork(body.thread, at))


@router.post("/trace/case")
async def save_case(workspace: Open, body: NewCase) -> Response:
    step = await _locate(workspace, body.thread, body.step)
    case = await step.case(workspace.threads(), body.thread, body.agent, with_tools=body.with_tools)
    append_case(workspace.cases, case)
    return _json(str(workspace.cases))


async def _locate(workspace: Workspace, thread: str, step: str) -> Located:
    return Located(await workspace.threads().events(thread), step)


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


def _json(value: Any) -> Response:
    # A team file's names are kinds of `str`, which msgspec leaves to the hook.
    return Response(msgspec.json.encode(value, enc_hook=str), media_type="application/json")
