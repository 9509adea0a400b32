"""The card's route, and those of the JSON-RPC and HTTP+JSON bindings."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE, AGENT_CARD_WELL_KNOWN_PATH
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import A2AError, ContentTypeNotSupportedError, TaskNotCancelableError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tasuki.server.a2a.card import agent_card
from tasuki.server.a2a.errors import note_refusal, refusal_of
from tasuki.server.a2a.handler import ContextBuilder, TeamHandler
from tasuki.server.backend import Backend
from tasuki.server.errors import HTTPError
from tasuki.server.service import base_url

CARD_PATH = AGENT_CARD_WELL_KNOWN_PATH

_PATH = "/a2a"
_STATUSES_BEFORE_1_0_1: dict[type, int] = {TaskNotCancelableError: 409, ContentTypeNotSupportedError: 415}

Endpoint = Callable[[Request], Awaitable[Response]]


def create_routes(backend: Backend, *, needs_credentials: bool) -> list[Route]:
    async def get_card(request: Request) -> Response:
        card = agent_card(backend.team, base_url(request) + _PATH, needs_credentials=needs_credentials)
        (route,) = create_agent_card_routes(card, cache_control="private, max-age=300")
        response: Response = await route.endpoint(request)
        return response

    handler = TeamHandler()
    builder = ContextBuilder()
    grace = backend.grace_seconds
    bindings = [
        *create_jsonrpc_routes(handler, _PATH, builder, shutdown_grace_period=grace),
        # Clients that join URLs add a slash, and do not follow a redirect.
        *create_jsonrpc_routes(handler, f"{_PATH}/", builder, shutdown_grace_period=grace),
        *create_rest_routes(handler, builder, path_prefix=_PATH, shutdown_grace_period=grace),
    ]
    return [
        Route(CARD_PATH, get_card),
        # The SDK also mounts each route under any tenant's name, which would shadow the app's other paths.
        *(Route(r.path, _adapted(r.endpoint), methods=r.methods) for r in bindings if isinstance(r, Route)),
    ]


def _adapted(endpoint: Endpoint) -> Endpoint:
    async def respond(request: Request) -> Response:
        if "json" in request.headers.get("content-type", "json"):
            response = await endpoint(request)
        else:
            response = _refuse_content_type(request)
        refusal = refusal_of(request)
        if isinstance(refusal, HTTPError):
            return refusal.response()
        named = request.headers.get("accept", "") + request.headers.get("content-type", "")
        if response.media_type == A2A_JSON_MEDIA_TYPE and A2A_JSON_MEDIA_TYPE not in named:
            return _before_1_0_1(response, refusal)
        return response

    return respond


def _refuse_content_type(request: Request) -> Response:
    error = ContentTypeNotSupportedError("Send a JSON body, with 'Content-Type: application/json'.")
    note_refusal(request, error)
    if request.scope["path"].rstrip("/").endswith(_PATH):
        return JSONResponse(build_error_response(None, error))
    return JSONResponse(build_rest_error_payload(error), 400, media_type=A2A_JSON_MEDIA_TYPE)


def _before_1_0_1(response: Response, refusal: A2AError | None) -> Response:
    """Answer a client that does not name the media type of 1.0.1, which also changed two statuses."""
    status = _STATUSES_BEFORE_1_0_1.get(type(refusal))
    if refusal and status:
        body = build_rest_error_payload(refusal)
        body["error"]["code"] = status
        return JSONResponse(body, status)
    response.headers["content-type"] = "application/json"
    return response
