"""The base of every event, and the records that events hold."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct, field

from tasuki.messages import Message

END = "__end__"
"""The target that ends the current frame."""

START = "__start__"
"""The source of a graph's first edges."""

Status = Literal["running", "done", "paused", "held", "failed", "cancelled", "crashed"]
Trigger = Literal["model", "router", "code", "forced", "graph", "person"]
Outcome = Literal["ok", "error", "invalid", "rejected", "blocked", "refused", "not_run", "unknown"]
Sharing = Literal["full", "summary", "none", "filter"]
PendingKind = Literal["approval", "question", "unknown"]

HOP_TRIGGERS = ("model", "router", "code")
"""The triggers of handoffs that count toward `Limits.hops`."""

Member = tuple[str, ...]
"""Identifies an agent or node: the names of the nested teams that it is in, then its own."""

Selection = tuple[tuple[int, int] | Message, ...]
"""A list of messages, stored as (start, stop) ranges of those already on record, and new ones in full."""

Producers = str | tuple[str, ...]
"""The node that produced a value, or one for each item of a join's list. Their types restore its type."""


class BaseEvent(
    Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True, tag_field="type"
):
    """Events are frozen, and each has `agent`, `frame`, `seq` and `time`.

    `seq` is its position in the journal, from 1, or 0 if it is streamed but not stored. `frame` is 0 for the
    conversation itself. In a delegate, a branch or a nested team, it is the `seq` of its `frame_opened`.
    """

    agent: str = ""
    frame: int = 0
    seq: int = 0
    time: float = 0.0


class Change(Struct, frozen=True, omit_defaults=True):
    """One write to the state. `was` is a checksum of the value that the writer saw, to detect lost updates.

    | `op` | Effect on the value at `path` |
    |---|---|
    | `set`, `delete` | Replaces it with `value`, or removes it |
    | `extend` | Appends `value` to a list or a text |
    | `splice` | Rebuilds a list or a text from `value`: old [start, stop] ranges, and [new] parts |
    | `item` | Applies `changes` to the list item at index `value`. Their paths start with "item" |
    | `reduce` | Passes `value` to the field's reducer |
    """

    op: Literal["set", "extend", "delete", "reduce", "splice", "item"]
    path: tuple[str, ...]
    value: Any = None
    was: int = 0
    changes: tuple[Change, ...] = ()


class Move(Struct, frozen=True, omit_defaults=True):
    """Where control goes next, once the calls of this step have finished.

    With `to` empty, `input` is the agent's answer; with `END`, the frame's output. `edge` names an edge that
    `source` declares. If a `Command` brought its own `Handoff`, `adhoc` is the id of that call and `filter`
    the name of the edge's filter. `alone` marks a `Send`, whose input is all that the target sees.
    """

    to: str = ""
    trigger: Trigger = "code"
    source: str = ""
    edge: str = ""
    adhoc: str = field(default="", name="stray")  # its name in stored journals
    input: Any = None
    has_input: bool = False
    by: Producers = ""
    task: str = ""
    note: str = ""
    context: Sharing = "full"
    needs_approval: bool = False
    needs_hook: bool = False
    filter: str = ""
    alone: bool = False


class Target(Struct, frozen=True, omit_defaults=True):
    """A node that a graph runs next, by an edge from `source`, with its input.

    `sent` marks an input from a `Send`. `listed` marks a branch of a fan-out whose width a router chose: its
    join gets a list, however few branches there were.
    """

    node: str
    source: str = ""
    input: Any = None
    by: Producers = ""
    sent: bool = False
    listed: bool = False


class Expiry(Struct, frozen=True, omit_defaults=True):
    """A deadline's outcome after `seconds`: a `decision` with its `value`, or a move `to` an agent."""

    seconds: float
    decision: Literal["approve", "reject", "answer"] = "reject"
    value: Any = None
    to: str = ""


class FilterRef(Struct, frozen=True, omit_defaults=True):
    """Identifies a context filter, so that it can be found again after a restart.

    It was on the edge named `edge` from `source` to `target`, and `name` is the function's. If the team
    does not declare that edge, `adhoc` is the id of the call that brought it.
    """

    target: Member
    source: str = ""
    edge: str = ""
    name: str = ""
    adhoc: str = ""


class ViewChange(Struct, frozen=True, omit_defaults=True):
    """A change to what one member may see.

    | `mode` | `messages` are |
    |---|---|
    | `append` | added: they are what its filters passed of everything new |
    | `narrow` | all that it sees: its filters have dropped some that it saw before |
    | `filter` | all that it sees: a new filter kept them |
    | `restart` | all that it sees. The first `digest` of them are shown as a summary |

    `request` says which of them, from 1, is the user's current message, if one is.
    `filters` apply to it from now on. With `has_input`, `input` is its `ctx.input` as they left it.
    """

    member: Member
    mode: Literal["append", "narrow", "filter", "restart"]
    messages: Selection = ()
    digest: int = 0
    request: int = 0
    filters: tuple[FilterRef, ...] = ()
    input: Any = None
    has_input: bool = False
