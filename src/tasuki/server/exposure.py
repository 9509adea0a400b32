"""Deciding what a client sees of a run, by the team's `Expose`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from tasuki import events as ev
from tasuki.approvals import Pending
from tasuki.expose import Expose, is_listed
from tasuki.page_tools import PAGE_RESULT
from tasuki.result import BackgroundJob
from tasuki.server import public_events as public
from tasuki.server.callers import Caller
from tasuki.server.resumable import StreamEvent, TextEnded
from tasuki.server.schemas import Job, PendingCall


@dataclass(frozen=True, slots=True)
class _Frame:
    """A child frame. `delegate` is the id of the nearest shown delegate around it.

    It `is_private` if a guardrail or another callback opened it, as opposed to a call.
    """

    delegate: str = ""
    is_private: bool = False


_ROOT = _Frame()


class Exposure:
    """Turns one run's events into public ones. It must be given all of them, in order.

    Args:
        members: The names of the team's members. A node's output is a draft or the answer, never a result.
        files_url: The address under which the thread's files are fetched.
    """

    def __init__(self, expose: Expose, members: Collection[str], files_url: str) -> None:
        self._expose = expose
        self._members = members
        self._files_url = files_url
        self._frames: dict[int, _Frame] = {}
        self._tools: dict[str, str] = {}  # the tool of each call that has started
        self._shown_calls: set[str] = set()
        self._delegates: dict[int, public.DelegateStarted] = {}
        self._in_review: dict[str, ev.ToolFinished] = {}

    def translate(self, event: StreamEvent) -> Iterator[public.Event]:
        if type(event) is ev.TextDelta:
            if not event.draft:
                yield public.TextDelta(agent=event.agent, text=event.text, outlook=event.outlook)
            return
        if type(event) is ev.FrameOpened:
            yield from self._open_frame(event)
            return
        frame = self._frames.get(event.frame, _ROOT)
        if frame.is_private:
            return
        shown = self._call_event(event, frame) or self._live_event(event) or self._root_event(event)
        shown = shown or self._job_event(event)
        if shown:
            yield shown
        if type(event) is ev.RunResumed:
            yield from self._delegates.values()

    def shows_content(self, event: ev.ToolStarted | ev.ToolFinished | ev.ToolReviewed) -> bool:
        """Return True if this event's arguments, or its result, are exposed."""
        names = self._expose.arguments if type(event) is ev.ToolStarted else self._expose.results
        return is_listed(event.tool, names) and event.tool != event.agent and event.tool not in self._members

    def _call_event(self, event: StreamEvent, frame: _Frame) -> public.Event | None:
        match event:
            case ev.ToolStarted():
                return self._tool_started(event, frame)
            case ev.ToolFinished() if self._is_shown(event):
                if not (event.review and self.shows_content(event)):
                    return self._tool_finished(event, frame, None)
                self._in_review[event.call_id] = event  # an `after_tool` hook may yet replace the result
            case ev.ToolReviewed() if event.call_id in self._in_review:
                return self._tool_finished(self._in_review.pop(event.call_id), frame, event)
            case ev.Asked():
                self._shown_calls.add(event.call_id)
            case ev.FrameAbandoned():
                self._in_review.clear()  # their hooks will never run
            case ev.FrameClosed() if event.frame in self._delegates:
                started = self._delegates.pop(event.frame)
                return public.DelegateFinished(
                    agent=started.agent, seq=event.seq, id=started.id, failed=bool(event.error)
                )
            case ev.FileSent():
                return public_file(event, event.seq, self._files_url)
        return None

    def _live_event(self, event: StreamEvent) -> public.Event | None:
        match event:
            case TextEnded():
                return public.TextEnded(agent=event.agent, discarded=event.discarded)
            case ev.ReasoningDelta(draft=False) if self._expose.reasoning:
                return public.ReasoningDelta(agent=event.agent, text=event.text)
            case ev.Commentary(draft=False):
                return public.Commentary(agent=event.agent, text=event.text)
            case ev.HostedCallFinished(frame=0):
                return public.HostedCall(agent=event.agent, tool=event.call.name)
            case ev.Custom():
                tool = self._tools.get(event.call_id.removesuffix(".after"), "")
                if is_listed(tool, self._expose.emitted):
                    return public.Custom(agent=event.agent, call_id=event.call_id, tool=tool, data=event.data)
        return None

    def _job_event(self, event: StreamEvent) -> public.Event | None:
        """Say how a job stands, and pass on its files. Its own calls and text are never shown."""
        match event:
            case ev.JobStarted():
                return public.JobStarted(
                    agent=event.agent,
                    seq=event.seq,
                    job=event.job,
                    call_id=event.call_id,
                    tool=event.tool,
                    arguments=event.arguments if is_listed(event.tool, self._expose.arguments) else None,
                )
            case ev.JobEvent(event=ev.Asked() as asked):
                return public.JobPaused(
                    agent=event.agent, seq=event.seq, job=event.job, id=asked.id, deadline=asked.deadline
                )
            case ev.JobEvent(event=ev.Decided() as decided):
                return _decided(decided, event.seq, event.job)
            case ev.JobEvent(event=ev.FileSent() as file):
                return public_file(file, event.seq, self._files_url)
            case ev.JobFinished():
                return public.JobFinished(
                    agent=event.agent, seq=event.seq, job=event.job, tool=event.tool, outcome=event.outcome
                )
            case ev.JobCancelled():
                return public.JobCancelled(agent=event.agent, seq=event.seq, job=event.job)
        return None

    @staticmethod
    def _root_event(event: StreamEvent) -> public.Event | None:
        if event.frame:
            return None
        match event:
            case ev.RunStarted():
                return public.RunStarted(agent=event.agent, seq=event.seq, job=event.job)
            case ev.Steered():
                return public.Steered(agent=event.agent, seq=event.seq)
            case ev.RunResumed():
                return public.RunResumed(agent=event.agent, seq=event.seq)
            case ev.Forked():
                return public.Forked(agent=event.agent, seq=event.seq, at=event.at)
            case ev.HandedOff():
                return public.HandedOff(agent=event.agent, seq=event.seq, to=event.to, trigger=event.trigger)
            case ev.Repaired():
                return public.Repaired(agent=event.agent, seq=event.seq)
            case ev.Decided():
                return _decided(event, event.seq)
            case ev.Posted():
                return public.Posted(agent=event.agent, seq=event.seq, text=event.text)
        return None

    def _open_frame(self, event: ev.FrameOpened) -> Iterator[public.Event]:
        parent = self._frames.get(event.parent, _ROOT)
        self._frames[event.seq] = parent
        if event.kind != "delegate" or parent.is_private:
            return
        if event.call_id not in self._tools:
            self._frames[event.seq] = _Frame(is_private=True)
        elif event.call_id in self._shown_calls:
            started = public.DelegateStarted(
                agent=event.agent,
                seq=event.seq,
                id=str(event.seq),
                call_id=event.call_id,
                parent=parent.delegate,
            )
            self._frames[event.seq] = _Frame(delegate=started.id)
            self._delegates[event.seq] = started
            yield started

    def _is_shown(self, event: ev.ToolStarted | ev.ToolFinished) -> bool:
        """A call in a child frame is shown only if its tool is exposed, or a person was asked about it."""
        if event.frame == 0 or event.call_id in self._shown_calls:
            return True
        return is_listed(event.tool, self._expose.arguments) or is_listed(event.tool, self._expose.results)

    def _tool_started(self, event: ev.ToolStarted, frame: _Frame) -> public.Event | None:
        self._tools[event.call_id] = event.tool
        if not self._is_shown(event):
            return None
        self._shown_calls.add(event.call_id)
        arguments = event.arguments if event.requested is None else event.requested  # before any middleware
        return public.ToolStarted(
            agent=event.agent,
            seq=event.seq,
            call_id=event.call_id,
            tool=event.tool,
            arguments=arguments if self.shows_content(event) else None,
            delegate=frame.delegate,
        )

    def _tool_finished(
        self, event: ev.ToolFinished, frame: _Frame, review: ev.ToolReviewed | None
    ) -> public.Event:
        return public.ToolFinished(
            agent=event.agent,
            seq=(review or event).seq,
            call_id=event.call_id,
            tool=event.tool,
            outcome=event.outcome,
            result=self._result(event, review),
            delegate=frame.delegate,
        )

    def _result(self, event: ev.ToolFinished, review: ev.ToolReviewed | None) -> Any:
        """Return the result as the model gets it, unless it is private or has yet to pass as the answer."""
        move = (review and review.move) or event.move
        is_answer = move is not None and move.to in ("", ev.END)
        if is_answer or event.outcome != "ok" or event.unsent or not self.shows_content(event):
            return msgspec.UNSET
        if review and review.content is not None:
            return review.content
        return msgspec.json.decode(event.content) if event.is_json else event.content


def _decided(event: ev.Decided, seq: int, job: int = 0) -> public.Decided:
    return public.Decided(
        agent=event.agent, seq=seq, id=event.id, decision=event.decision, job=job, expired=event.expired
    )


def public_file(event: ev.FileSent, seq: int, files_url: str) -> public.File:
    """Return the file that is at `seq` in the thread. A job's own events are numbered apart."""
    return public.File(
        agent=event.agent,
        seq=seq,
        name=event.name,
        media_type=event.media_type,
        size=event.size,
        url=f"{files_url}/{seq}",
    )


def public_state(state: dict[str, Any], expose: Expose) -> dict[str, Any]:
    return {field: value for field, value in state.items() if expose.shows_field(field)}


def public_job(job: BackgroundJob, caller: Caller, expose: Expose) -> Job:
    shows_arguments = caller.operator or is_listed(job.tool, expose.arguments)
    return Job(
        id=job.id,
        status=job.status,
        agent=job.agent,
        tool=job.tool,
        arguments=job.arguments if shows_arguments else None,
    )


def public_pending(pending: Pending, caller: Caller, expose: Expose) -> PendingCall:
    is_page_call = pending.kind == "question" and pending.schema == PAGE_RESULT
    is_approver = caller.is_approver(pending.kind, pending.tool)
    shows_arguments = is_page_call or is_approver or is_listed(pending.tool, expose.arguments)
    return PendingCall(
        id=pending.id,
        kind=pending.kind,
        agent=pending.agent,
        tool=pending.tool,
        arguments=pending.arguments if shows_arguments else None,
        question=pending.question,
        answer_schema=pending.schema,
        job=pending.job,
        deadline=pending.deadline,
        call_id=pending.call_id,
        may_approve=is_approver or pending.repeat,
        is_page_call=is_page_call,
    )
