"""Events about a turn of an agent in another service."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from msgspec import Struct

from tasuki.events.base import BaseEvent, PendingKind
from tasuki.messages import Message

DeliveryStatus = Literal["sent", "refused", "accepted", "lost", "failed"]
RemoteState = Literal["done", "handed_back", "waiting", "declined"]


class RemoteAsk(Struct, frozen=True, omit_defaults=True):
    """What a remote agent waits for. `form` says how it is answered: in plain text, or as a decision."""

    id: str
    kind: PendingKind = "question"
    tool: str = ""
    arguments: dict[str, Any] = {}
    question: str = ""
    schema: dict[str, Any] | None = None
    form: Literal["text", "tasuki", "adk"] = "text"


class RemoteDelivery(BaseEvent, frozen=True, tag="remote_delivery"):
    """What is known of a message to a remote agent, whose `context` there serves this `thread`.

    | `status` | It means |
    |---|---|
    | `sent` | It is about to leave. This is on disk before it does |
    | `refused` | It was not taken, so it is safe to send again |
    | `accepted` | It belongs to `task` |
    | `lost` | Nobody can say whether it arrived |
    | `failed` | Its task failed, was cancelled or is gone |
    """

    type: ClassVar[Literal["remote_delivery"]] = "remote_delivery"
    call_id: str
    status: DeliveryStatus
    message_id: str = ""
    context: str = ""
    task: str = ""
    thread: str = ""


class RemoteReplied(BaseEvent, frozen=True, tag="remote_replied"):
    """A remote agent answered, handed the conversation back or waits for `asks`, or a person declined it.

    `artifacts` has a digest of each that a waiting task has, and `draft` is as on its `text_delta`s.
    """

    type: ClassVar[Literal["remote_replied"]] = "remote_replied"
    call_id: str
    state: RemoteState
    message: Message
    asks: tuple[RemoteAsk, ...] = ()
    artifacts: tuple[str, ...] = ()
    can_hand_back: bool = False
    draft: bool = True
