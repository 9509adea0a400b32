"""The checks that every request passes first: peer, Host, Origin, credentials and size."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Awaitable, Callable, Collection

from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.errors import CallbackError, UsageError
from tasuki.server.callers import Caller
from tasuki.server.errors import HTTPError, as_http_error, too_large

Auth = Callable[[HTTPConnection], Caller | str | Awaitable[Caller | str | None] | None]
"""Says who made a request: a `Caller`, an ordinary caller's id, or `None` to refuse it. It may be async."""

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
MAX_BODY = 4 * 1024 * 1024

_CALLER = "tasuki.caller"
_OPERATOR = Caller(operator=True)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


class Guard:
    """ASGI middleware that lets a request in as a `Caller`, or refuses it.

    Args:
        token: A bearer token, whose holder is an operator.
        auth: Decides on requests without that token. With neither, only this machine is let in.
        hosts: The names that `Host` may have. By default any, given a token or `auth`; else loopback's.
        origins: Other sites whose pages may call, such as `"https://app.example"`.
        max_body: The most bytes in a request's body.
        open_paths: Paths that can be read without credentials, such as a health check.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None = None,
        auth: Auth | None = None,
        hosts: Collection[str] = (),
        origins: Collection[str] = (),
        max_body: int = MAX_BODY,
        open_paths: Collection[str] = (),
    ) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body)
        self._max_body = max_body
        self._token = token.encode() if token else None
        self._auth = auth
        self._local_only = not (token or auth)
        self._hosts = {host.lower() for host in hosts}
        if self._local_only:
            self._hosts.update(_LOOPBACK)
        self._origins = frozenset(origins)
        self._open_paths = frozenset(open_paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not self._is_open(scope):
            try:
                scope[_CALLER] = await self._admit(HTTPConnection(scope))
            except HTTPError as error:
                await error.response()(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _is_open(self, scope: Scope) -> bool:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        return path in self._open_paths and scope.get("method") in ("GET", "HEAD") and not self._local_only

    async def _admit(self, request: HTTPConnection) -> Caller:
        host = request.headers.get("host", "").lower()
        origin = request.headers.get("origin")
        if self._local_only and not _is_local(request):
            raise HTTPError(403, "not_local", "With no token or auth function, only this machine may call.")
        # A hostile page can point its own name at this address, and then only Host gives it away.
        if self._hosts and host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
            raise HTTPError(
                403, "bad_host", "This server does not answer to that Host. Use localhost, or hosts=."
            )
        if origin is not None and origin not in self._origins and origin.partition("://")[2] != host:
            raise HTTPError(
                403, "bad_origin", "Pages of that Origin may not call. List it: --origin, or origins=."
            )
        caller = await self._identify(request)
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > self._max_body:
            raise too_large(self._max_body)
        return caller

    async def _identify(self, request: HTTPConnection) -> Caller:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        has_token = self._token and hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        if self._local_only or (has_token and scheme.lower() == "bearer"):
            return _OPERATOR
        caller = await _call_auth(self._auth, request) if self._auth else None
        if caller:
            return caller
        raise HTTPError(401, "unauthorized", "Send valid credentials, such as 'Authorization: Bearer TOKEN'.")


def caller_of(request: HTTPConnection) -> Caller:
    """Return the caller that the guard let in."""
    caller: Caller = request.scope[_CALLER]
    return caller


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_local(request: HTTPConnection) -> bool:
    """Return True for a direct request from this machine. A proxy here connects from loopback too."""
    is_proxied = any(name in request.headers for name in _PROXY_HEADERS)
    return request.client is not None and is_loopback(request.client.host) and not is_proxied


async def _call_auth(auth: Auth, request: HTTPConnection) -> Caller | None:
    try:
        found = await run_in_thread_if_sync(auth, request)
        if found and not isinstance(found, Caller | str):
            raise UsageError(f"It must return a Caller, an id or None, not {type(found).__name__}.")
    except HTTPError:
        raise
    except HTTPException as error:
        raise HTTPError(error.status_code, "unauthorized", str(error.detail)) from None
    except Exception as error:
        failure = CallbackError("The auth function failed")
        failure.__cause__ = error
        raise as_http_error(failure) from None
    if not found:
        return None
    return Caller(found) if isinstance(found, str) else found
