"""Putting the server together."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from tasuki.errors import TasukiError, UsageError
from tasuki.server import agui, chat, rest
from tasuki.server.guard import MAX_BODY, Auth, Guard
from tasuki.server.local import MAX_RUNS, MAX_RUNS_PER_OWNER, LocalTurns, stopping
from tasuki.server.refusals import ErrorBody, Refusal, refusal_for
from tasuki.server.service import Service, service_of
from tasuki.server.turns import DepsFactory, Turns
from tasuki.server.views import View, public_view
from tasuki.server.watching import THREAD_HEADER
from tasuki.team import Team


def create_app(
    team: Team[Any, Any, Any],
    *,
    token: str | None = None,
    auth: Auth | None = None,
    deps: DepsFactory | None = None,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    max_body: int = MAX_BODY,
    max_runs: int = MAX_RUNS,
    max_runs_per_owner: int = MAX_RUNS_PER_OWNER,
    drain_seconds: float = 25.0,
    eager_chat: bool = False,
    turns: Turns | None = None,
    view: View = public_view,
) -> FastAPI:
    """An ASGI app that serves `team`. Run it, or mount it in your own.

    Args:
        token: A bearer token, whose holder is an operator.
        auth: From a request to its `Caller`. With neither this nor `token`, only this machine is let in.
        deps: From a thread's owner and metadata to a run's deps.
        hosts: The names that the `Host` header may have.
        origins: Other sites whose pages may call.
        max_body: The most bytes in a request's body; more gives 413.
        max_runs: The most runs in flight; more gives 429.
        max_runs_per_owner: The same, for one owner.
        drain_seconds: How long runs get to finish when the server stops.
        eager_chat: Stream Chat Completions text as it is written, even if it proves not to be the answer.
        turns: What runs the turns, if not this process. It then sees to `deps` and the limits on runs.
        view: What the REST streams show of each event.
    """
    if isinstance(hosts, str) or isinstance(origins, str) or "*" in origins:
        raise UsageError(
            "hosts and origins are lists of exact names, such as origins=['https://app.example']."
        )
    turns = turns or LocalTurns(team, deps, max_runs, max_runs_per_owner)
    service = Service(team, turns, view, drain_seconds, eager_chat)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        turns.draining = False
        yield
        await service.drain()

    # The interactive pages are off because they load their scripts from other sites.
    app = FastAPI(
        title="Tasuki",
        version=version("tasuki"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses={"default": {"model": ErrorBody}, 422: {"model": ErrorBody}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((TasukiError, HTTPException, RequestValidationError), _refuse),
    )
    app.state.service = service
    app.get("/health")(health)
    for module in (rest, chat, agui):
        app.include_router(module.router)
    app.add_middleware(
        Guard, token=token, auth=auth, hosts=hosts, origins=origins, max_body=max_body, open_paths=["/health"]
    )
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=list(origins),
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            expose_headers=[THREAD_HEADER],
        )
    return app


async def health(request: Request) -> dict[str, str]:
    """Needs no credentials. It gives 503 while the server drains or its store cannot be read."""
    service = service_of(request)
    if service.turns.draining:
        raise stopping()
    await service.team.threads.store.info("health")
    return {"status": "ok"}


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
            return Refusal(
                415, "not_json", "Send a JSON body, with 'Content-Type: application/json'."
            ).response()
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5])
        return Refusal(422, "invalid_request", " ".join(faults)).response()
    if isinstance(error, HTTPException):
        code = {404: "not_found", 413: "too_large"}.get(error.status_code, "bad_request")
        response = Refusal(error.status_code, code, error.detail).response()
        response.headers.update(error.headers or {})
        return response
    return refusal_for(error).response()
