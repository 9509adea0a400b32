"""One step of a trace: what went in and out, where to fork before it, and its turn as a case."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tasuki import Message, Threads, UsageError
from tasuki import events as ev
from tasuki.completion import Request
from tasuki.evals import Case, case_from_thread
from tasuki.evals.checks import calls_made, tool_names
from tasuki.spans import Span, spans_of
from tasuki.studio.job_lines import own_call
from tasuki.studio.traces import agent_name, input_of, name_of, step_id
from tasuki.tracing.formatting import counted, duration
from tasuki.tracing.hidden_messages import left_out
from tasuki.tracing.span_rows import summary

_PARTS = {
    "run": ("Message", "Outcome"),
    "job": ("Arguments", "Result"),
    "tool": ("Arguments", "Result"),
    "wait": ("Asked", "Decided by"),
}
_WAIT_PARTS = {"retry": ("Next attempt on", "Failure"), "edit": ("Approved", "Decided by")}
_DECISION_PARTS = {"edit": "Edited", "reject": "Reason", "answer": "Answer"}
_CAUSES = {
    "model": "The model of {} chose this edge.",
    "router": "The router of {} chose this edge, with no model call.",
    "forced": "This forced edge fired when {} had finished.",
    "graph": "The graph led here from {}.",
    "code": "Code sent control here from {}.",
    "person": "A person moved the thread here from {}.",
}
_SHARES = {
    "full": "It restricts nothing.",
    "summary": "It shares a summary.",
    "none": "It shares the task only.",
    "filter": "It shares what its filter keeps.",
}


class Block(Struct):
    label: str
    text: str
    code: bool = False


class Section(Struct):
    title: str
    blocks: list[Block]
    note: str = ""
    withheld: bool = False


class Step(Struct):
    title: str
    summary: str
    sections: list[Section]
    can_fork: bool
    answered_by: str
    agents: list[str]


class Located:
    """A step, found in its thread by the id of its row."""

    def __init__(self, events: list[ev.StoredEvent], step: str) -> None:
        self._events = events
        tops = spans_of(events)
        for place, top in enumerate(tops):
            for _, span in top.walk():
                if step_id(span) == step:
                    self._earlier = tops[:place]
                    self._turn = top
                    self._span = span
                    return
        raise UsageError(f"This thread has no step {step!r}.")

    async def describe(self, threads: Threads, thread: str, members: list[str]) -> Step:
        span = self._span
        sections = [*self._own_sections(), *await self._state(threads, thread)]
        call = next(filter(self._is_agents_call, span.children if span.kind == "agent" else [span]), None)
        if call:
            sections += _shown(await threads.request(thread, call.seq), left_out(self._events, call.seq))
        facts = [agent_name(span.agent)] * (span.kind not in ("run", "agent")) + [duration(span.seconds)]
        if any(inner.kind == "model" for _, inner in span.walk()):
            facts += summary([span])
        is_turn = self._turn.kind == "run"
        answered_by = self._turn_events()[-1].agent if is_turn else ""
        agents = [name for name in dict.fromkeys([*members, answered_by]) if name != ev.START]
        title = {"run": "Turn", "model": span.name}.get(span.kind) or name_of(span)
        return Step(title, " · ".join(facts), sections, is_turn, answered_by, agents)

    def fork_point(self) -> int:
        """The last event to keep, so that this step is the first to happen again."""
        span = self._span
        if span.kind in ("run", "agent", "fan_out"):
            return span.seq
        call_id = getattr(self._events[span.seq - 1], "call_id", None)
        # A call goes back to before it was approved, so that a person is asked again.
        first = next(
            (e.seq for e in self._events if call_id and getattr(e, "call_id", "") == call_id), span.seq
        )
        return first - 1

    async def case(self, threads: Threads, thread: str, agent: str, *, with_tools: bool) -> Case:
        """Return this step's turn as a case, which starts where the turn did."""
        if self._turn.kind != "run":
            raise UsageError("This step is not part of a turn.")
        number = 1 + sum(top.kind == "run" for top in self._earlier)
        tools = tool_names(calls_made(self._turn_events())) if with_tools else None
        return await case_from_thread(threads, thread, number, agent=agent, tools=tools)

    async def _state(self, threads: Threads, thread: str) -> list[Section]:
        """Return the fields of the shared state as the step left them, with what any had been before."""
        if not any(getattr(event, "changes", ()) for event in self._events):
            return []
        before = (await threads.result(thread, self._span.seq - 1)).state if self._span.seq > 1 else {}
        after = (await threads.result(thread, self._last_seq())).state
        blocks = []
        for name in {**before, **after}:
            old = _json(before.get(name))
            new = _json(after.get(name))
            if old != new and name in before:
                blocks.append(Block(f"{name}, before", old, code=True))
            blocks.append(Block(name if old == new else f"{name}, after", new, code=True))
        return [Section("State", blocks)] if blocks else []

    def _last_seq(self) -> int:
        """Return the event before the next step that could read this one's writes."""
        own = max(span.seq for _, span in self._span.walk())
        readers = ev.ModelReplied | ev.Routed | ev.HandedOff | ev.RunStarted
        later = (event.seq - 1 for event in self._events[own:] if isinstance(event, readers))
        return own if self._span.kind == "model" else next(later, len(self._events))

    def _is_agents_call(self, span: Span) -> bool:
        """Return True for a model call whose request can be rebuilt, which a summary's cannot."""
        reason = getattr(ev.unwrapped(self._events[span.seq - 1]), "reason", "")
        return span.kind == "model" and reason not in ("compaction", "guardrail")

    def _turn_events(self) -> list[ev.StoredEvent]:
        events = self._events[self._turn.seq - 1 :]
        later = next((n for n, event in enumerate(events) if n and isinstance(event, ev.RunStarted)), None)
        events = events[:later]
        ending = max((n for n, event in enumerate(events, 1) if isinstance(event, ev.RunEnded)), default=None)
        return events[:ending]

    def _own_sections(self) -> Iterator[Section]:
        span = self._span
        event = ev.unwrapped(self._events[span.seq - 1])
        if isinstance(event, ev.ModelReplied) and span.kind == "model":
            yield Section("Reply", _blocks(event.message, ""))
            return
        if isinstance(event, ev.HandedOff) and span.kind == "agent" and event.agent != ev.START:
            yield Section(
                "Handoff", [], f"{_CAUSES[event.trigger].format(event.agent)} {_SHARES[event.context]}"
            )
        if span.kind == "agent":
            yield from _section("Input", input_of(event))
        if span.kind == "router":
            yield Section("Choice", [], f"The router chose {span.output}, and was {span.input:.0%} sure.")
            return
        if isinstance(event, ev.FannedOut):
            inputs = [Block(branch.node, _json(branch.input), code=True) for branch in event.branches]
            yield Section("What each branch was given", inputs)
            return
        titles = _PARTS.get(span.kind, ("", "Outcome"))
        if span.kind == "wait":
            titles = _WAIT_PARTS.get(span.name) or _WAIT_PARTS.get(span.status) or titles
        shown = (span.kind == "job" and own_call(span)) or span
        parts = [*zip(titles, (shown.input, shown.output), strict=True)]
        if span.kind == "wait":
            parts.append((_DECISION_PARTS.get(span.status, ""), span.detail))
        for title, value in parts:
            yield from _section(title, value)


def _section(title: str, value: Any) -> Iterator[Section]:
    if title and value not in (None, ""):
        yield Section(title, [Block("", _pretty(value), code=not isinstance(value, str))])


def _shown(request: Request, missing: list[Message]) -> Iterator[Section]:
    agent, brief = request.agent, request.brief
    note = f"{agent} was not shown {counted(len(missing), 'earlier message')}."
    blocks = [block for message in missing for block in _blocks(message, message.agent or message.role)]
    yield Section("Left out", blocks, note if missing else f"Nothing: {agent} saw all that was said.", True)
    blocks = [Block("instructions", brief.instructions)] if brief.instructions else []
    blocks += [block for message in request.messages for block in _blocks(message, message.role)]
    yield Section(f"What {agent} was shown", blocks)
    blocks = [Block(tool.name, f"{tool.description}\n{json.dumps(tool.parameters)}") for tool in brief.tools]
    blocks += [Block("output schema", _pretty(brief.output), code=True)] if brief.output else []
    if blocks:
        yield Section("Tools and schemas", blocks, "It had to call a tool." if request.require_tool else "")


def _blocks(message: Message, author: str) -> list[Block]:
    label = f"result of {message.name}" if message.role == "tool" else author
    blocks = [Block(label, message.content)] if message.content else []
    blocks += [Block("attachment", f"{item.name} {item!r}".strip()) for item in message.attachments]
    return blocks + [Block(f"call to {call.name}", call.arguments, code=True) for call in message.tool_calls]


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
