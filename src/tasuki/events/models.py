"""Events about what an agent is shown, and what its model replies."""

from __future__ import annotations

from typing import ClassVar, Literal

from msgspec import Struct

from tasuki.completion import NO_RESPONSE, AgentPrompt, ResponseInfo
from tasuki.events.base import BaseEvent, Selection, ViewChange
from tasuki.messages import Message
from tasuki.usage import Usage

TrimReason = Literal["window", "overflow", "refused", "undone"]


class Briefed(BaseEvent, frozen=True, tag="briefed"):
    """An agent's instructions and tools, when first used or changed. Each `brief` is stored once."""

    type: ClassVar[Literal["briefed"]] = "briefed"
    digest: str
    brief: AgentPrompt | None = None


class Filtered(BaseEvent, frozen=True, tag="filtered"):
    """The context filters of `agent` ran on what is new to it, and on the input set by `input_seq`."""

    type: ClassVar[Literal["filtered"]] = "filtered"
    view: ViewChange
    input_seq: int = 0


class Trimmed(BaseEvent, frozen=True, tag="trimmed"):
    """What an agent sees was shortened. It is now `shown`, and the journal keeps the `left_out` messages.

    The `reason` is its `Window`, an overflow, or input that its provider refused. "undone" takes back
    cuts that did not help.
    """

    type: ClassVar[Literal["trimmed"]] = "trimmed"
    reason: TrimReason
    shown: Selection
    left_out: int
    summarised: bool = False


class Sent(Struct, frozen=True, omit_defaults=True):
    """How a request differed from its agent's prompt and view, as when middleware changed it.

    `digest` names another prompt, whose `brief` is stored once. `threads.request` gives the whole request.
    """

    digest: str = ""
    brief: AgentPrompt | None = None
    messages: Selection | None = None
    prefix: str = ""


class ModelReplied(BaseEvent, frozen=True, tag="model_replied"):
    """A model's whole reply. `seconds` is how long the call took, and `draft` is as on its `text_delta`s."""

    type: ClassVar[Literal["model_replied"]] = "model_replied"
    message: Message
    model: str = ""
    usage: Usage = Usage()
    seconds: float = 0.0
    require_tool: bool = False
    draft: bool = True
    sent: Sent | None = None
    response: ResponseInfo = NO_RESPONSE


class ModelSpent(BaseEvent, frozen=True, tag="model_spent"):
    """A model call that gave the conversation no reply. `text` is what was streamed before it stopped.

    A "discarded" reply came whole and was not used, as when middleware asked again. A "guardrail" call was
    made by a guardrail that rewrites, and only its cost is kept. If the call failed, `error` is the
    error's class, and `detail` the start of its message, from which a `Model` has removed its keys.
    """

    type: ClassVar[Literal["model_spent"]] = "model_spent"
    reason: Literal["error", "cancelled", "compaction", "discarded", "guardrail"]
    model: str = ""
    usage: Usage = Usage()
    seconds: float = 0.0
    text: str = ""
    error: str = ""
    draft: bool = True
    sent: Sent | None = None
    response: ResponseInfo = NO_RESPONSE
    detail: str = ""


class Routed(BaseEvent, frozen=True, tag="routed"):
    """The local router made a transfer call in the model's place."""

    type: ClassVar[Literal["routed"]] = "routed"
    message: Message
    to: str
    confidence: float


class Repaired(BaseEvent, frozen=True, tag="repaired"):
    """A reply was invalid, so the model is asked again with `note`.

    `detail` may hold a model's words, so it is quoted."""

    type: ClassVar[Literal["repaired"]] = "repaired"
    slip: Literal["empty", "output", "must_route", "must_call", "announced", "own_turn", "handoff_rejected"]
    note: str
    detail: str = ""
