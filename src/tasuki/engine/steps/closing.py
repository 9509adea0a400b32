"""Closing work that will not go on, so that every call still gets its one result."""

from __future__ import annotations

from collections.abc import Iterable

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import RunBranches, TakeMove
from tasuki.engine.journal.frame import Frame
from tasuki.engine.steps.state import merge_writes
from tasuki.tools.results import Content

_MOST_EFFECTS_LISTED = 30
_LONGEST_ARGUMENTS = 300
_UNREVIEWED = Content(prompts.RESULT_WITHHELD.format(reason=prompts.CHECK_UNFINISHED), unsent=True)


def abandon(cursor: FrameCursor, reason: str) -> None:
    """Close a frame's open calls and children, and then the frame itself, unless it is the root.

    That takes many events. The first says that it has begun, so a journal that is cut amid them finishes it.
    """
    frame = cursor.frame
    if frame.has_open_work and not frame.abandoned:
        cursor.record(ev.FrameAbandoned(reason=reason))
    _close_frame(cursor, reason)


def finish_abandoning(cursor: FrameCursor) -> None:
    _close_frame(cursor, cursor.frame.abandoned)


def close_children(cursor: FrameCursor, call_id: str) -> None:
    """Close whatever is still open beneath a call that has ended, as after a timeout."""
    step = cursor.frame.step
    reason = "the call that started it has ended"
    for child in step.delegates.get(call_id, ()):
        if not child.is_closed:
            abandon(cursor.child(child), reason)
    for nested in step.nested.get(call_id, ()):
        if nested.result is None:
            close_children(cursor, nested.id)
            cursor.record(_interrupted(cursor, nested, reason))


def drop_pending_edges(cursor: FrameCursor) -> None:
    edges = cursor.frame.pending_edges
    if edges:
        cursor.record(ev.DebtsDropped(tuple(target for edge in reversed(edges) for target in edge.targets)))


def with_effects(cursor: FrameCursor, call: Call, failure: str) -> str:
    """Return a failed call's result, with a list of what had already run beneath it."""
    effects = [effect for effect in call.effects or () if effect.may_have_taken_effect]
    if not effects:
        return failure
    # A delegate wrote the arguments, and this text passes no filter.
    show_arguments = not cursor.frame.history.filters(cursor.frame.member)
    lines = [_describe(effect, show_arguments) for effect in effects[:_MOST_EFFECTS_LISTED]]
    if len(effects) > len(lines):
        lines.append(f"- and {len(effects) - len(lines)} more")
    return "\n".join([failure, prompts.ALREADY_RAN, *lines])


def review_of(
    call: Call, content: Content | None, *, changes: tuple[ev.Change, ...] = (), move: ev.Move | None = None
) -> ev.ToolReviewed:
    """Return the event that ends a call's `after_tool` hook. Any `content` replaces the whole result."""
    return ev.ToolReviewed(
        call_id=call.id,
        tool=call.name,
        content=content.text if content else None,
        attachments=content.attachments if content else None,
        unsent=content.unsent if content else False,
        changes=changes,
        move=move,
    )


def _describe(effect: Call, show_arguments: bool) -> str:
    line = f"- {effect.name}"
    if show_arguments and effect.started_with:
        line += f" {to_text(effect.started_with)[:_LONGEST_ARGUMENTS]}"
    return line if effect.succeeded else f"{line} (may have run)"


def _close_frame(cursor: FrameCursor, reason: str) -> None:
    # The innermost go first, and without recursion, so that any depth can be closed.
    for inner in reversed(_open_descendants(cursor.frame.step.children.values())):
        _close_own_work(cursor.child(inner), reason)
    _close_own_work(cursor, reason)


def _open_descendants(children: Iterable[Frame]) -> list[Frame]:
    """Return the frames that are still open among and beneath `children`, each before its own."""
    found = []
    stack = list(children)
    while stack:
        frame = stack.pop()
        if not frame.is_closed:
            found.append(frame)
            stack += frame.step.children.values()
    return found


def _close_own_work(cursor: FrameCursor, reason: str) -> None:
    """Give each call its result, and keep the writes of those that finished."""
    frame = cursor.frame
    for call in reversed(list(frame.step.calls.values())):  # a function's own calls come after it
        if call.reviewing:  # the hook may be there to mask the result
            cursor.record(review_of(call, _UNREVIEWED))
        elif call.result is None:
            cursor.record(_interrupted(cursor, call, reason))
    if isinstance(frame.due, TakeMove) and _is_hop(frame.due.move):  # its call's result says that it happened
        note = prompts.HANDOFF_DROPPED.format(target=frame.due.move.to)
        cursor.record(ev.Repaired(slip="handoff_rejected", note=note))
    if isinstance(frame.due, RunBranches):
        cursor.record(ev.Joined())
    if frame.writes:
        merge_writes(cursor, strict=False)
    if frame.child:
        drop_pending_edges(cursor)
        cursor.record(ev.FrameClosed(error=reason))


def _is_hop(move: ev.Move) -> bool:
    return move.trigger in ev.HOP_TRIGGERS and move.to not in ("", ev.END)


def _interrupted(cursor: FrameCursor, call: Call, reason: str) -> ev.ToolFinished:
    content, outcome = _what_became_of(cursor.frame, call, reason)
    return ev.ToolFinished(
        call_id=call.id, tool=call.name, content=with_effects(cursor, call, content), outcome=outcome
    )


def _awaits_remote_reply(frame: Frame) -> bool:
    delivery = frame.visit.remote.delivery if frame.visit.remote else None
    return delivery is not None and delivery.status != "refused"


def _what_became_of(frame: Frame, call: Call, reason: str) -> tuple[str, ev.Outcome]:
    if call.job:  # which goes on
        return prompts.JOB_STARTED.format(job=call.job), "ok"
    asked = call.asked.kind if call.asked else ""
    if asked == "question" and not call.has_checkpoint:
        return prompts.NOT_ANSWERED.format(reason=reason), "not_run"
    if call.suspended and not call.from_model and not _awaits_remote_reply(frame):
        return prompts.STOPPED.format(reason=reason), "error"
    is_delegation = call.id in frame.step.children or (call.started and call.started.delegation)
    has_run = bool(call.effects) if is_delegation else call.attempts > 0
    if has_run:
        return prompts.INTERRUPTED, "unknown"
    return prompts.NOT_RUN.format(reason=reason), "not_run"
