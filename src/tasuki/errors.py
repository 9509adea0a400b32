"""Every error that Tasuki raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasuki.usage import Usage


class TasukiError(Exception):
    """The base of every error that Tasuki raises."""

    result: Any = None
    """The partial `Result`, if this error stopped a run."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than `args` holds, and a result belongs to its own process.
        fields = {name: value for name, value in vars(self).items() if name != "result"}
        return type(self).__new__, (type(self), *self.args), fields


class TeamError(TasukiError):
    """An agent, tool, model or team is declared in a way that cannot work."""


class UsageError(TasukiError):
    """A call was given something that it cannot use. Nothing was changed."""


class DecisionConflict(UsageError):
    """A decision cannot take effect: its call was closed, or has been decided otherwise."""


class MissingExtra(TasukiError, ImportError):
    """A feature needs packages that are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In a clone of Tasuki, run: pip install \".[{extra}]\""
        )


class ToolError(TasukiError):
    """Raise this in a tool to fail the call with a message that the model may read."""


class OutcomeUnknown(ToolError):
    """Raise this in a tool that cannot tell whether it took effect. A repeat then needs approval."""


class CallbackError(TasukiError):
    """One of your functions raised: a hook, a filter, a guardrail, a router or a graph node."""

    def __str__(self) -> str:
        # The cause's text may hold secrets, so it stays out of `args`, which the journal records.
        return f"{self.args[0]}: {self.__cause__}" if self.__cause__ else str(self.args[0])


class StateError(TasukiError):
    """A write to the shared state was refused."""


class OutputError(TasukiError):
    """A run has no output, or none of the declared type."""


class LimitExceeded(TasukiError):
    """A run reached one of its `Limits`. The thread stays usable, and `resume` can raise the limit."""

    def __init__(self, message: str, limit: str) -> None:
        super().__init__(message)
        self.limit = limit


class GuardrailTripped(TasukiError):
    """A guardrail blocked a run's input or output.

    `message` is the guardrail's text for clients, if it has one. The `reason` may quote what it blocked.
    """

    def __init__(self, guardrail: str, stage: str, reason: str, message: str = "") -> None:
        super().__init__(f"The guardrail {guardrail!r} blocked the {stage}: {reason}")
        self.guardrail = guardrail
        self.stage = stage
        self.reason = reason
        self.message = message


class RunCancelled(TasukiError):
    """The run was stopped from outside, by `team.threads.cancel` or by a message that interrupts."""


class ResumeError(TasukiError):
    """A thread's unfinished work needs an agent, tool, edge or filter that is gone, or another state type."""


class StoreError(TasukiError):
    """A store could not be opened, read or written."""


class ThreadBusy(StoreError):
    """Another run holds the thread."""


class ThreadNotFound(StoreError):
    """The store has no such thread."""

    def __init__(self, thread: str) -> None:
        super().__init__(f"There is no thread {thread!r} in this store. Check its id and the store.")


class ModelError(TasukiError):
    """A model call failed. `status` is the HTTP status, and `usage` what the failed call still cost."""

    def __init__(
        self,
        message: str,
        *,
        agent: str = "",
        status: int | None = None,
        usage: Usage | None = None,
        transient: bool | None = None,
        input_refused: bool | None = None,
    ) -> None:
        super().__init__(message)
        self.agent = agent
        self.status = status
        self.usage = usage
        self._transient = transient
        self._input_refused = input_refused

    @property
    def transient(self) -> bool:
        """Whether the same call may succeed later: after a 429, a 5xx, a timeout or a lost connection."""
        if self._transient is not None:
            return self._transient
        status = self.status or 0
        return isinstance(self, RateLimitError) or status in (408, 409, 429) or status >= 500

    @property
    def input_refused(self) -> bool:
        """Whether the request's content was refused, such as a bad image or a filtered prompt.

        It is false for bad settings or credentials, and for an overflow.
        """
        if self._input_refused is not None:
            return self._input_refused
        if isinstance(self, AuthenticationError | RateLimitError | ContextOverflow | ModelBehaviorError):
            return False
        return isinstance(self, ModelRefusal) or self.status in (400, 413, 415, 422)

    def __str__(self) -> str:
        return f"Agent {self.agent!r}: {self.args[0]}" if self.agent else str(self.args[0])


class AuthenticationError(ModelError):
    """The key is missing, wrong, or not allowed to use the model."""


class RateLimitError(ModelError):
    """The provider refused the call for its rate or its quota, and retries did not help."""


class ContextOverflow(ModelError):
    """The request does not fit the model's context window.

    `limit` is the window and `size` the request, in tokens. Each is `None` unless the provider stated it.
    """

    def __init__(
        self, message: str, *, limit: int | None = None, size: int | None = None, **details: Any
    ) -> None:
        super().__init__(message, **details)
        self.limit = limit
        self.size = size


class ModelRefusal(ModelError):
    """The model declined to answer, or the provider filtered the request or the reply."""


class ReplyTruncated(ModelError):
    """The reply was cut off before its end."""


class ModelBehaviorError(ModelError):
    """The model kept writing invalid replies after it was asked to correct them."""


class RemoteAgentError(ModelError):
    """A remote agent is out of reach, or its task failed. If this is `transient`, resume to ask about it."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of an error about an unknown name: the closest valid one, else a short list."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in valid}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    names = [repr(candidate) for candidate in by_folded.values()]
    listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return f"Choose from {listed}." if names else "There are none to choose from."
