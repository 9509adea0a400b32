"""Putting the server together."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.middleware.cors import CORSMiddleware

from tasuki.errors import TasukiError, UsageError
from tasuki.server import agui, ai_sdk, completions, rest
from tasuki.server.answers import CHAT_HOLD
from tasuki.server.backend import Backend, backend_of
from tasuki.server.errors import ErrorBody, HTTPError, as_http_error, stopping, too_large
from tasuki.server.guard import MAX_BODY, Auth, Guard
from tasuki.server.local import MAX_RUNS, MAX_RUNS_PER_OWNER, LocalTurns
from tasuki.server.quota import Quota
from tasuki.server.recovery import Recovery
from tasuki.server.streaming import THREAD_HEADER
from tasuki.server.turns import DepsFactory, Turns
from tasuki.server.webhooks import Webhook
from tasuki.team import Team

_ORIGIN = re.compile(r"[\w+.-]+://[^/*,\s]+|null")
_ROUTES = (
    "To talk, POST to /threads/{id}/messages, /v1/chat/completions, /ai-sdk or /ag-ui. See /openapi.json."
)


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
    chat_hold: int = CHAT_HOLD,
    resume_crashed: bool = True,
    turns: Turns | None = None,
    a2a: bool = False,
    mcp: bool = False,
    webhook: Webhook | None = None,
) -> FastAPI:
    """Return an ASGI app that serves `team`. Run it, or mount it in your own.

    Args:
        token: A bearer token, whose holder is an operator.
        auth: From a request to its `Caller`. With neither this nor `token`, only this machine is let in.
        deps: From a thread's owner and metadata to a run's deps.
        hosts: The names that the `Host` header may have.
        origins: Other sites whose pages may call.
        max_body: The most bytes in a request's body; more gives 413.
        max_runs: The most runs in flight, and the most streams that only read; more gives 429.
        max_runs_per_owner: The same, for one owner.
        drain_seconds: How long runs get to finish when the server stops.
        chat_hold: How many characters of a reply a chat stream holds back, in case a call follows.
        resume_crashed: Resume this team's runs whose process died, at start and while serving.
        turns: Runs the turns in place of this process. It then sees to `deps` and the limits on runs.
        a2a: Also serve A2A 1.0 at `/a2a`, with a card that needs no credentials.
        mcp: Also serve MCP at `/mcp`.
        webhook: Where to send the team's notices.
    """
    _check_names(hosts, origins)
    _check_arguments(auth, "auth", "request")
    _check_arguments(deps, "deps", "owner", "metadata")
    if webhook:
        team = webhook.attach(team)
    backend = Backend(
        team=team,
        turns=turns or LocalTurns(team, deps, max_runs, max_runs_per_owner),
        readers=Quota("too_many_streams", "streams open for reading", max_runs, max_runs_per_owner),
        drain_seconds=drain_seconds,
        chat_hold=chat_hold,
    )
    # The interactive pages are off because they load their scripts from other sites.
    app = FastAPI(
        title="Tasuki",
        version=version("tasuki"),
        docs_url=None,
        redoc_url=None,
        lifespan=partial(_lifespan, backend, resume_crashed, webhook),
        responses={"default": {"model": ErrorBody}, 422: {"model": ErrorBody}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (TasukiError, HTTPException, RequestValidationError), _error_response
        ),
    )
    app.state.backend = backend
    app.get("/health")(health)
    open_paths = ["/health"]
    for module in (rest, completions, agui, ai_sdk):
        app.include_router(module.router)
    if a2a:
        from tasuki.server.a2a import CARD_PATH, create_routes

        app.routes.extend(create_routes(backend, needs_credentials=bool(token or auth)))
        open_paths.append(CARD_PATH)
    if mcp:
        from tasuki.server.mcp import create_router

        app.include_router(create_router(backend, max_body))
    app.add_middleware(
        Guard, token=token, auth=auth, hosts=hosts, origins=origins, max_body=max_body, open_paths=open_paths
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
    backend = backend_of(request)
    if backend.turns.draining:
        raise stopping()
    await backend.team.threads.store.info("health")
    return {"status": "ok"}


@asynccontextmanager
async def _lifespan(
    backend: Backend, resume_crashed: bool, webhook: Webhook | None, _app: object
) -> AsyncIterator[None]:
    backend.turns.draining = False
    upkeep = [backend.spawn(backend.turns.watch())]
    if resume_crashed:
        upkeep.append(backend.spawn(Recovery(backend.turns).run()))
    if webhook:
        upkeep.append(backend.spawn(webhook.deliver()))
    try:
        yield
    finally:
        for task in upkeep:
            task.cancel()
        await asyncio.wait(upkeep)
    await backend.drain()


def _check_names(hosts: Collection[str], origins: Collection[str]) -> None:
    if isinstance(hosts, str) or isinstance(origins, str) or "*" in origins:
        raise UsageError(
            "hosts and origins are lists of exact names, such as origins=['https://app.example']."
        )
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise UsageError(
                f"No browser sends the origin {origin!r}. Write it as in 'http://localhost:3000': "
                "with its scheme, and no path, last slash or wildcard."
            )


def _check_arguments(function: Callable[..., Any] | None, option: str, *names: str) -> None:
    try:
        with suppress(ValueError):  # a built-in may have no signature
            if function is not None:
                inspect.signature(function).bind(*names)
    except TypeError:
        raise UsageError(f"{option} must be a function that takes ({', '.join(names)}).") from None


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _invalid(request, error).response()
    if isinstance(error, HTTPException):
        if error.status_code == 413:  # a body that gave no length
            return too_large(request.scope[MAX_BODY_SIZE_SCOPE_KEY]).response()
        code = "not_found" if error.status_code == 404 else "bad_request"
        message = f"{error.detail}. {_ROUTES}" if error.status_code in (404, 405) else error.detail
        response = HTTPError(error.status_code, code, message).response()
        response.headers.update(error.headers or {})
        return response
    return as_http_error(error).response()


def _invalid(request: Request, error: RequestValidationError) -> HTTPError:
    if request.method == "POST" and "json" not in request.headers.get("content-type", ""):
        return HTTPError(415, "not_json", "Send a JSON body, with 'Content-Type: application/json'.")
    faults = error.errors()[:5]
    if faults[0]["type"] == "json_invalid":
        cause = faults[0]["ctx"]["error"]
        index = faults[0]["loc"][-1]
        return HTTPError(
            422, "invalid_request", f"The body is not valid JSON. {cause}: character {index + 1}."
        )
    sentences = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in faults]
    if any("decisions" in fault["loc"] for fault in faults):
        sentences.append('Decisions look like {"ID": {"decision": "approve"}}.')
    return HTTPError(422, "invalid_request", " ".join(sentences))
