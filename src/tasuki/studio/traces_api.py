"""The routes of stored threads and their traces."""

from fastapi import APIRouter, Response

from tasuki.evals import append_case
from tasuki.studio import traces
from tasuki.studio.steps import Located
from tasuki.studio.web import OnThread, Open, json_response
from tasuki.studio.workspace import Workspace

router = APIRouter()


class OnStep(OnThread):
    step: str


class NewCase(OnStep):
    agent: str
    with_tools: bool = False


@router.get("/threads")
async def threads(workspace: Open, search: str = "") -> Response:
    return json_response(await traces.search(workspace.threads(), search))


@router.get("/trace")
async def trace(workspace: Open, thread: str) -> Response:
    stored = workspace.threads()
    return json_response(traces.trace_of(await stored.info(thread), await stored.events(thread)))


@router.get("/trace/step")
async def describe(workspace: Open, thread: str, step: str) -> Response:
    members = [box.name for box in workspace.picture.boxes.values() if box.kind not in ("trigger", "end")]
    return json_response(
        await (await _locate(workspace, thread, step)).describe(workspace.threads(), thread, members)
    )


@router.post("/trace/fork")
async def fork(workspace: Open, body: OnStep) -> Response:
    workspace.turns()  # a team that cannot run should leave no fork behind
    at = (await _locate(workspace, body.thread, body.step)).fork_point()
    return json_response(await workspace.threads().fork(body.thread, at))


@router.post("/trace/case")
async def save_case(workspace: Open, body: NewCase) -> Response:
    step = await _locate(workspace, body.thread, body.step)
    case = await step.case(workspace.threads(), body.thread, body.agent, with_tools=body.with_tools)
    append_case(workspace.cases, case)
    return json_response(str(workspace.cases))


async def _locate(workspace: Workspace, thread: str, step: str) -> Located:
    return Located(await workspace.threads().events(thread), step)
