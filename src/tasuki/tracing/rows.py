"""Events as the rows of a conversation that someone is watching, in the terminal or the studio."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.quoting import list_sources
from tasuki.tracing.formatting import call_text
from tasuki.tracing.notes import FAILURES, job_note, note_of, progress_text, retry_text, status_text

RowKind = Literal[
    "user", "delta", "reply", "speech", "sources", "handoff", "delegation",
    "call", "waiting", "progress", "result", "retry", "note", "ending",
]  # fmt: skip

_MANNERS = {"code": "(by code)", "forced": "(forced)", "person": "(by a person)"}
_ENDINGS = {"cancelled": "Stopped.", "held": "A person now holds this thread."}


class Row(Struct, frozen=True, kw_only=True):
    """One thing to show. The rows of one call share a `key`, so a later one can replace an earlier one.

    | `kind` | `text` | `detail` | `status` |
    |---|---|---|---|
    | `user`, `delta`, `sources`, `retry`, `note` | the words | | |
    | `reply` | all that the frame's `delta`s have added up to, or nothing if they are void | | |
    | `speech` | words that were not streamed | | |
    | `handoff`, `delegation` | the target | how, and any payload | the trigger |
    | `call`, `waiting` | the tool | the call with its arguments | "running" or "waiting" |
    | `progress` | the tool | what it emitted | "running" |
    | `result` | the tool, or nothing if a handoff stands for it | the result | the outcome |
    | `ending` | why the run stopped | | the run's |
    """

    kind: RowKind
    key: str
    agent: str
    frame: int
    text: str = ""
    detail: str = ""
    status: str = ""
    failed: bool = False


class RowFormatter:
    """Follows the events of one thread, stored or live."""

    def __init__(self) -> None:
        self._running: dict[str, Row] = {}
        self._confidence: dict[int, float] = {}  # by frame: the router's, until its handoff
        self._shown_live: set[int] = set()  # frames whose model call has had its steps shown already
        self._live_rows = 0

    def rows(self, event: ev.BaseEvent) -> list[Row]:
        rows = self._speech(event) or self._model_steps(event) or self._calls(event) or self._control(event)
        note = None if rows else job_note(event) or note_of(event)
        return [_row(event, "note", note.text, failed=note.is_loss)] if note else rows

    def stop(self) -> list[Row]:
        """Return a result for each call that was running when its run stopped."""
        running = self._running.values()
        self._running = {}
        status = status_text("stopped")
        return [replace(row, kind="result", detail="", status=status, failed=True) for row in running]

    def _speech(self, event: ev.BaseEvent) -> list[Row]:
        match event:
            case ev.TextDelta() if event.outlook != "repeated":
                return [_row(event, "delta", event.text)]
            case ev.RunStarted() if event.job:
                return self.stop()
            case ev.RunStarted():
                return [*self.stop(), _user_row(event)]
            case ev.Steered():
                return [_user_row(event)]
            case ev.ModelReplied(message=message):
                rows = [*self._stored_steps(event), _row(event, "reply", message.content)]
                sources = list_sources(message.citations)
                return (
                    [*rows, _row(event, "sources", sources, key=f"{event.seq}.sources")] if sources else rows
                )
            case ev.RemoteReplied(message=message):
                self._shown_live.discard(event.frame)
                return [_row(event, "reply", message.content)]
            case ev.ModelSpent():
                return [*self._stored_steps(event), _row(event, "reply", event.text)]
            case ev.Posted():
                return [_row(event, "speech", event.text)]
            case ev.Answered(spoken=False, silent=False) if event.output is not None:
                return [_row(event, "speech", to_text(event.output))]
        return []

    def _model_steps(self, event: ev.BaseEvent) -> list[Row]:
        """Return the rows of something that happens inside a model call."""
        if not isinstance(event, ev.ModelRetried | ev.Commentary | ev.HostedCallFinished):
            return []
        self._shown_live.add(event.frame)
        self._live_rows += 1
        key = f"live.{id(self)}.{self._live_rows}"
        if isinstance(event, ev.Commentary):
            return [_row(event, "speech", event.text, key=key)]
        if isinstance(event, ev.ModelRetried):
            text = retry_text(event.agent, event.model, event.delay, event.reason)
            return [_row(event, "reply"), _row(event, "retry", text, key=key)]
        call = event.call
        outcome = "error" if call.error else "ok"
        started = _row(event, "call", call.name, key=key, detail=f"{call.name}({call.arguments})")
        return [started, _result(event, key, call.name, call.result, outcome)]

    def _stored_steps(self, event: ev.ModelReplied | ev.ModelSpent) -> list[Row]:
        """Return the rows of a model call's steps, if they were not shown as they happened."""
        where: dict[str, Any] = {"agent": event.agent, "frame": event.frame}
        steps: list[ev.BaseEvent] = [
            ev.ModelRetried(reason=retry.reason, model=retry.model, delay=retry.delay, **where)
            for retry in event.response.retries
        ]
        if isinstance(event, ev.ModelReplied):
            steps += [ev.HostedCallFinished(call=call, **where) for call in event.message.hosted_calls]
            if event.message.commentary:
                steps.append(ev.Commentary(text=event.message.commentary, **where))
        if event.frame in self._shown_live:
            steps = []
        rows = [row for step in steps for row in self._model_steps(step) if row.kind != "reply"]
        self._shown_live.discard(event.frame)
        return rows

    def _calls(self, event: ev.BaseEvent) -> list[Row]:
        match event:
            case ev.ToolStarted() | ev.JobStarted():
                self._running[event.call_id] = _call(event, "call", "running")
                return [self._running[event.call_id]]
            case ev.Asked():
                self._running.pop(event.call_id, None)
                return [_call(event, "waiting", "waiting")]
            case ev.Custom() if event.call_id in self._running:
                return [
                    replace(self._running[event.call_id], kind="progress", detail=progress_text(event.data))
                ]
            case ev.Custom():
                return [_row(event, "note", f"{event.agent}: {progress_text(event.data)}", key=event.call_id)]
            case ev.ToolFinished():
                self._running.pop(event.call_id, None)
                outcome = "unsent" if event.unsent else event.outcome
                is_transfer = outcome == "ok" and event.move and event.move.trigger in ("model", "router")
                tool = "" if is_transfer else event.tool
                return [_result(event, event.call_id, tool, event.content, outcome)]
        return []

    def _control(self, event: ev.BaseEvent) -> list[Row]:
        match event:
            case ev.Routed():
                self._confidence[event.frame] = event.confidence
            case ev.HandedOff() if event.to not in (ev.START, ev.END):
                return [_row(event, "handoff", event.to, detail=self._manner(event), status=event.trigger)]
            case ev.FrameOpened(kind="delegate") if event.path:
                return [replace(_row(event, "delegation", event.agent), agent=event.path[-1])]
            case ev.RunEnded(status="paused"):  # those that are left wait for a call beneath them
                waiting = [replace(row, kind="waiting", status="waiting") for row in self._running.values()]
                self._running.clear()
                return waiting
            case ev.RunEnded() if event.status != "done":
                text = event.error or _ENDINGS.get(event.status, "")
                ending = _row(event, "ending", text, status=event.status, failed=event.status in FAILURES)
                return [*self.stop(), ending]
        return []

    def _manner(self, event: ev.HandedOff) -> str:
        confidence = self._confidence.pop(event.frame, None)
        if confidence is not None and event.trigger == "router":
            return f"(router, {confidence:.0%} sure)"
        is_sent = event.trigger == "graph" and event.context == "none"  # its input tells it from its siblings
        if event.has_input and (event.trigger == "model" or is_sent):
            return to_text(event.input)
        return "(the person's time ran out)" if event.expired else _MANNERS.get(event.trigger, "")


def _row(event: ev.BaseEvent, kind: RowKind, text: str = "", *, key: str = "", **fields: Any) -> Row:
    return Row(
        kind=kind, key=key or str(event.seq), agent=event.agent, frame=event.frame, text=text, **fields
    )


def _user_row(event: ev.RunStarted | ev.Steered) -> Row:
    said = [message.content for message in event.messages if message.role == "user"]
    return _row(event, "user", said[-1] if said else "")


def _call(event: ev.ToolStarted | ev.JobStarted | ev.Asked, kind: RowKind, status: str) -> Row:
    call = call_text(event.tool, event.arguments)
    return _row(event, kind, event.tool, key=event.call_id, detail=call, status=status)


def _result(event: ev.BaseEvent, key: str, tool: str, content: str, outcome: str) -> Row:
    status = status_text(outcome) or "ok"
    return _row(event, "result", tool, key=key, detail=content, status=status, failed=outcome in FAILURES)
