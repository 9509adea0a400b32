"""A run's events as they happen: who speaks, each handoff and each call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TextIO

import msgspec

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.cli.terminal import (
    BOLD,
    CYAN,
    DIM,
    RED,
    YELLOW,
    has_colour,
    one_line,
    printable,
    styled,
    width_of,
)
from tasuki.quoting import list_sources
from tasuki.result import Event, RunResult

_INDENT = "    "
_TRIGGERS = {"code": "by code", "forced": "forced", "person": "by a person"}


def call_text(tool: str, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{name}={msgspec.json.encode(value).decode()}" for name, value in arguments.items())
    return f"{tool}({listed})"


class Transcript:
    """Writes one run. While an agent streams, what others do at the same time waits until it has finished.

    The later lines of a reply are indented, so that no model can forge a line of ours.
    """

    def __init__(self, out: TextIO) -> None:
        self._out, self._colour = out, has_colour(out)
        self._width = width_of(out)
        self._indents: dict[int, str] = {}  # by frame
        self._confidence: dict[int, float] = {}  # by frame: the router's, until its handoff
        self._speaker: int | None = None  # the frame whose text is on the open line
        self._unspoken: dict[int, list[str]] = {}  # by frame: text that waits for the open line
        self._queued: list[str] = []
        self._has_answered = False

    def show(self, event: Event) -> None:
        if type(event) is ev.TextDelta:
            return None if event.outlook == "repeated" else self._speak(event)
        if type(event) in (ev.ReasoningDelta, ev.PartialOutput):
            return None
        if self._speaker == event.frame:
            self._speaker = None
            self._queued.insert(0, "\n")
        elif (text := "".join(self._unspoken.pop(event.frame, ()))).strip():
            self._queued.append(self._speech(event, text) + "\n")
        if line := self._line(event):
            self._queued.append(line + "\n")
        return self._write_queued() if self._speaker is None else None

    def close(self) -> None:
        """End the open line of a run that was stopped."""
        if self._speaker is not None:
            self._speaker = None
            self._queued.insert(0, "\n")
        self._write_queued()

    def _speak(self, delta: ev.TextDelta) -> None:
        if self._speaker == delta.frame:
            self._out.write(self._continued(delta.frame, delta.text))
        else:
            parts = self._unspoken.setdefault(delta.frame, [])
            parts.append(delta.text)
            if self._speaker is not None or delta.text.isspace():
                return
            self._speaker = delta.frame
            self._out.write(self._speech(delta, "".join(self._unspoken.pop(delta.frame))))
        self._out.flush()

    def _write_queued(self) -> None:
        if self._queued:
            self._out.write("".join(self._queued))
            self._out.flush()
            self._queued.clear()

    def _speech(self, event: Event, text: str) -> str:
        self._has_answered = True
        name = styled(one_line(event.agent) + ":", f"{BOLD};{CYAN}", self._colour)
        return f"{self._indents.get(event.frame, '')}{name} {self._continued(event.frame, text.lstrip())}"

    def _continued(self, frame: int, text: str) -> str:
        if text.isprintable():
            return text
        return printable(text).replace("\n", f"\n{self._indents.get(frame, '')}  ")

    def _line(self, event: Event) -> str | None:
        match event:
            case ev.FrameOpened():
                self._indents[event.frame] = _INDENT * len(event.path)
            case ev.Routed():
                self._confidence[event.frame] = event.confidence
            case ev.ModelReplied(message=message) if message.citations:
                return styled(
                    self._continued(event.frame, list_sources(message.citations)), DIM, self._colour
                )
            case ev.Commentary():
                return self._speech(event, event.text)
            case ev.Answered(spoken=False, silent=False):
                return self._speech(event, to_text(event.output))
            # A run that had finished before it was resumed streams nothing.
            case RunResult(result=result) if result.status == "done" and not self._has_answered:
                output = result.to_json()["output"]
                return None if output is None else self._speech(event, to_text(output))
            case _ if aside := self._aside(event):
                indent = self._indents.get(event.frame, "") + " " * (len(aside[0]) - len(aside[0].lstrip()))
                return indent + styled(
                    one_line(aside[0], max(self._width - len(indent), 40)), aside[1], self._colour
                )
        return None

    def _aside(self, event: Event) -> tuple[str, str] | None:
        """The text and style of what is not speech."""
        match event:
            case ev.HandedOff() if event.agent != ev.START:
                return f"{event.agent} → {event.to}{self._manner(event)}", YELLOW
            case ev.ToolStarted():
                return f"{event.agent} • {call_text(event.tool, event.arguments)}", DIM
            case ev.Custom():
                return f"  … {to_text(event.data)}", DIM
            case ev.ToolFinished() if event.outcome != "ok" or event.unsent:
                return f"  ✗ {event.tool}: {event.content}", RED
            case ev.ToolFinished() if event.content not in ("", "null") and not event.move:
                return f"  ← {event.tool}: {event.content}", DIM
            case ev.HostedCallFinished(call=call):
                return f"{event.agent} • {call.name}({call.arguments})", RED if call.error else DIM
            case ev.ModelRetried():
                return f"↻ {event.agent} starts its reply again, on {event.model}: {event.reason}", YELLOW
            case ev.Repaired() if event.slip != "own_turn":
                return f"↻ {event.agent} is asked again: {event.note}", DIM
            case ev.DebtsDropped():
                return f"✗ These will not run: {', '.join(event.targets)}", DIM
        return None

    def _manner(self, event: ev.HandedOff) -> str:
        if (confidence := self._confidence.pop(event.frame, None)) is not None and event.trigger == "router":
            return f" (router, {confidence:.0%} sure)"
        manner = f" ({_TRIGGERS[event.trigger]})" if event.trigger in _TRIGGERS else ""
        is_sent = event.trigger == "graph" and event.context == "none"  # its input tells it from its siblings
        is_news = event.has_input and (event.trigger == "model" or is_sent)
        return f"{manner} {to_text(event.input)}" if is_news else manner
