"""What a frame must do next. Events set it, and the loop has one step for each kind."""

from __future__ import annotations

from msgspec import Struct

from tasuki import events as ev
from tasuki.engine.journal.call import Call
from tasuki.messages import Message


class CheckInput(Struct):
    """Run the input guardrails. The root's `messages` join the conversation only once they pass."""

    messages: list[Message]


class Act(Struct, frozen=True):
    """Have the member that has control do its work."""


class ValidateReply(Struct):
    """Take a reply without calls as the agent's answer, or send it back."""

    reply: Message


class RunCalls(Struct):
    """Bring each call of a reply to its result."""

    calls: list[Call]
    unfinished: int


class RunJob(RunCalls):
    """Bring the one call of a background job to its result, which ends the job."""


class TakeMove(Struct):
    """Hand off, answer or end, as a call or a node has asked."""

    move: ev.Move


class FollowEdges(Struct):
    """Find out where control goes after an answer."""

    answer: ev.Answered


class Advance(Struct):
    """Go on to `targets`. With none, the frame ends."""

    targets: list[ev.Target]


class RunBranches(Struct):
    """Run the branches of a fan-out, and join them."""

    fan: ev.FannedOut


class Done(Struct, frozen=True):
    """Nothing: the frame has ended."""


Due = CheckInput | Act | ValidateReply | RunCalls | TakeMove | FollowEdges | Advance | RunBranches | Done

ACT = Act()
DONE = Done()
