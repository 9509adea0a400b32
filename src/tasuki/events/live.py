"""Events that are streamed, and never stored."""

from __future__ import annotations

from typing import Any, ClassVar, Generic, Literal

from typing_extensions import TypeVar

from tasuki.events.base import BaseEvent
from tasuki.messages import HostedCall

Output = TypeVar("Output", default=Any, covariant=True)


class TextDelta(BaseEvent, frozen=True, tag="text_delta"):
    """A piece of a reply; never stored.

    Do not show a `draft` to the user: another step comes, or may come, before the answer. Other text has an
    `outlook`. "final" is the answer as it stands, "open" may yet turn out to be a remark before a call, and
    "typed" is JSON that has yet to be validated. "repeated" is a draft that proved to be the answer, sent
    again in one piece.
    """

    type: ClassVar[Literal["text_delta"]] = "text_delta"
    text: str
    draft: bool = False
    outlook: Literal["final", "open", "typed", "repeated"] = "open"


class PartialOutput(BaseEvent, Generic[Output], frozen=True, tag="partial_output"):
    """A typed answer as far as it has been written; never stored.

    `output` has the answer's type. The fields that have arrived are validated, and a required one that has
    not is None. `data` has just the former, as plain JSON. `draft` is as on a `text_delta`.
    """

    type: ClassVar[Literal["partial_output"]] = "partial_output"
    output: Output
    data: Any
    draft: bool = False


class ReasoningDelta(BaseEvent, frozen=True, tag="reasoning_delta"):
    """A piece of a model's reasoning, or of the provider's summary of it; never stored.

    `draft` is as on a `text_delta`.
    """

    type: ClassVar[Literal["reasoning_delta"]] = "reasoning_delta"
    text: str
    draft: bool = False


class Commentary(BaseEvent, frozen=True, tag="commentary"):
    """A remark on the way to an answer, and no part of it. It is stored only in its reply's message."""

    type: ClassVar[Literal["commentary"]] = "commentary"
    text: str
    draft: bool = False


class HostedCallFinished(BaseEvent, frozen=True, tag="hosted_call"):
    """The provider ran one of its own tools. The `call` is stored only in its reply's message.

    Any text of the same reply before it was a remark, not the answer.
    """

    type: ClassVar[Literal["hosted_call"]] = "hosted_call"
    call: HostedCall
    draft: bool = False


class ModelRetried(BaseEvent, frozen=True, tag="model_retried"):
    """A model call starts again on `model`, so discard its text so far; never stored."""

    type: ClassVar[Literal["model_retried"]] = "model_retried"
    reason: str
    model: str
    delay: float


class Custom(BaseEvent, frozen=True, tag="custom"):
    """The `data` that a tool or a node gave to `ctx.emit`, as plain JSON; never stored."""

    type: ClassVar[Literal["custom"]] = "custom"
    data: Any
    call_id: str = ""
