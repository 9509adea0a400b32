"""The routes of stored threads and their traces."""

from fastapi import APIRouter, Request, Response

from tasuki import Threads
from tasuki.evals import append_case
from tasuki.events import Status
from tasuki.studio.desk import members_of
from tasuki.studio.evals_api import Runs
from tasuki.studio.search import Order, Query, Search
from tasuki.studio.steps import Located
from tasuki.studio.traces import read_trace
from tasuki.studio.web import OnThread, Open, json_response

router = APIRouter()


class OnStep(OnThread):
    step: str


class NewCase(OnStep):
    agent: str
    with_tools: bool = False


@router.get("/threads")
async def list_threads(
    request: Request,
    workspace: Open,
    search: str = "",
    status: Status | None = None,
    agent: str = "",
    own_only: bool = False,
    order: Order = "newest",
) -> Response:
    query = Query(search.casefold().split(), status, agent, own_only, order, members_of(workspace.picture))
    finder: Search = request.app.state.search
    return json_response(await finder.find(workspace.threads(), query))


@router.get("/trace")
async def trace(workspace: Open, evals: Runs, thread: str) -> Response:
    of_evals = await evals.holding(thread)
    found = await read_trace(of_evals or workspace.threads(), thread, members_of(workspace.picture))
    found.is_eval = of_evals is not None
    return json_response(found)


@router.get("/trace/step")
async def describe(workspace: Open, evals: Runs, thread: str, step: str) -> Response:
    threads = await evals.holding(thread) or workspace.threads()
    located = await _locate(threads, thread, step)
    return json_response(await located.describe(threads, thread, members_of(workspace.picture)))


@router.post("/trace/fork")
async def fork(workspace: Open, body: OnStep) -> Response:
    threads = workspace.turns().team.threads  # a team that cannot run should leave no fork behind
    at = (await _locate(threads, body.thread, body.step)).fork_point()
    return json_response(await threads.fork(body.thread, at))


@router.post("/trace/case")
async def save_case(workspace: Open, body: NewCase) -> Response:
    threads = workspace.threads()
    step = await _locate(threads, body.thread, body.step)
    append_case(
        workspace.cases, await step.case(threads, body.thread, body.agent, with_tools=body.with_tools)
    )
    return json_response(str(workspace.cases))


async def _locate(threads: Threads, thread: str, step: str) -> Located:
    return Located(await threads.events(thread), step)
