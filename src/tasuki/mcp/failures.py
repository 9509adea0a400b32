"""The SDK's errors as ours. Only a call that is known not to have reached its tool counts as not run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import httpx2
import mcp_types as types
from mcp import MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from tasuki._utils.schema import describe
from tasuki.errors import OutcomeUnknown, TasukiError, ToolError
from tasuki.mcp.address import Address
from tasuki.mcp.errors import MCPUnavailable, SignInRequired, StaleConnection
from tasuki.mcp.transports import RequestRefused

# The SDK's words for a request that was not posted, and for an HTTP error that the server did not explain.
_NOT_POSTED = "HTTP request failed"
_BARE_STATUS = "Server returned an error response"


@dataclass(frozen=True, kw_only=True)
class Failures:
    """Describes the failures of one connection. `status` is the HTTP status of the request, or 0."""

    name: str
    address: Address
    connect_timeout: float
    redacted: Callable[[str], str]

    def unavailable(self, reason: str, kind: type[MCPUnavailable] = MCPUnavailable) -> MCPUnavailable:
        return kind(f"The MCP server {self.name!r} is unavailable, so nothing was run: {reason}.")

    def of_connecting(self, error: BaseException, status: int) -> MCPUnavailable:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        kind = SignInRequired if isinstance(error, AuthorizationRequiredError) else MCPUnavailable
        return self.unavailable(self.reason(error, status), kind)

    def of_request(self, error: Exception, status: int) -> MCPUnavailable:
        """Return the error for a request that has no effects, such as a listing."""
        if _is_stale(error, status):
            return self.unavailable(self.reason(error, status), StaleConnection)
        return self.of_connecting(error, status)

    def of_call(self, error: Exception, status: int) -> ToolError:
        """Return the error for a call, which may have had its effect."""
        if _is_stale(error, status) or _was_not_delivered(error, status):
            return self.of_request(error, status)
        if _is_explained(error):
            return ToolError(self.redacted(str(error)))
        return OutcomeUnknown(
            f"The MCP server {self.name!r} gave no usable answer: {self.reason(error, status)}."
        )

    def reason(self, error: BaseException, status: int = 0) -> str:
        """Say why it failed. Other libraries' messages are left out, since they may quote a credential."""
        match error:
            case TasukiError() | RequestRefused():
                return str(error).rstrip(".")
            case OAuthError():
                return self.redacted(_sign_in_problem(error))
            case TimeoutError():
                return f"it did not answer in {self.connect_timeout:g} seconds"
            case OSError() if self.address.command:
                return f"its command cannot start ({error.strerror}); {self._command_advice()}"
            case ConnectionClosedError():
                cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
                return "its process ended" if self.address.command else f"the connection failed{cause}"
            case SessionNotFoundError():
                return "it keeps losing its session"
            case ValidationError():
                return f"its answer breaks the protocol ({self.redacted(str(describe(error)))})"
        if status >= 400:
            advice = "; it needs a valid token in headers, or auth=OAuth()" if status == 401 else ""
            return f"it answered with HTTP {status}{advice}"
        return self.redacted(error.message) if isinstance(error, MCPError) else type(error).__name__

    def _command_advice(self) -> str:
        if self.address.lacks_program:
            return "it must be an installed program, with any script in args"
        return "check command, args and cwd"


def _sign_in_problem(error: OAuthError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        return "its issuer does not register clients, so give OAuth an issuer and a client_id"
    if isinstance(error, AuthorizationRequiredError):
        return f"the user must sign in to it ({error})"
    return f"signing in failed ({error})"


def _is_stale(error: Exception, status: int) -> bool:
    is_unknown_sse_session = isinstance(error, RequestRefused) and status == 404
    return isinstance(error, SessionNotFoundError) or is_unknown_sse_session or status == 401


def _was_not_delivered(error: Exception, status: int) -> bool:
    if 200 <= status < 300:  # it was accepted, whatever became of the answer
        return False
    if isinstance(error, OAuthError) and not isinstance(error, RequestRefused):
        return True
    if isinstance(error, MCPError) and error.message.startswith(_NOT_POSTED):
        return isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    # A 408 or a 499 can come from a gateway that gave up on a call under way.
    return status in (400, 402, 403, 405, 413, 415, 429) and not _is_explained(error)


def _is_explained(error: Exception) -> bool:
    """Return True if the server itself answered with an error."""
    if not isinstance(error, MCPError) or isinstance(error, ConnectionClosedError | RequestTimeoutError):
        return False
    return error.code not in (types.PARSE_ERROR, types.CONNECTION_CLOSED) and error.message != _BARE_STATUS
