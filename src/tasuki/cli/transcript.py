"""A run's events as they happen: who speaks, each handoff and each call."""

from __future__ import annotations

from typing import TextIO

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
from tasuki.result import Event, RunResult
from tasuki.tracing.rows import Row, RowFormatter

_INDENT = "    "
_NARROWEST_LINE = 40
_LONGEST_NOTE = 1000


class Transcript:
    """Writes one run. While an agent streams, what others do at the same time waits until it has finished.

    The later lines of a reply are indented, so that no model can forge a line of ours.
    """

    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._colour = has_colour(out)
        self._width = width_of(out)
        self._formatter = RowFormatter()
        self._indents: dict[int, str] = {}  # by frame
        self._speaker: int | None = None  # the frame whose text is on the open line
        self._unspoken: dict[int, list[str]] = {}  # by frame: text that waits for the open line
        self._queued: list[str] = []
        self._has_answered = False

    def show(self, event: Event) -> None:
        if type(event) is ev.TextDelta:
            if event.outlook != "repeated":
                self._speak(event)
            return
        if type(event) is ev.FrameOpened:
            self._indents[event.frame] = _INDENT * len(event.path)
        for row in self._rows(event):
            if not isinstance(event, ev.FROM_JOBS):  # or its line waits for the end of the reply
                self._end_speech(row)
            line = self._line(row)
            if line:
                self._queued.append(line + "\n")
        if self._speaker is None:
            self._write_queued()

    def say(self, agent: str, text: str) -> None:
        """Write an answer that was not streamed."""
        self._queued.append(self._speech(agent, 0, text) + "\n")
        self._write_queued()

    def close(self) -> None:
        """End the open line of a run that was stopped."""
        if self._speaker is not None:
            self._speaker = None
            self._queued.insert(0, "\n")
        self._write_queued()

    def _rows(self, event: Event) -> list[Row]:
        if not isinstance(event, RunResult):
            return self._formatter.rows(event)
        if event.result.status != "done" or self._has_answered or event.result.output is None:
            return []
        # A run that had finished before it was resumed streams nothing.
        output = to_text(event.result.to_json()["output"])
        return [Row(kind="speech", key="", agent=event.agent, frame=event.frame, text=output)]

    def _speak(self, delta: ev.TextDelta) -> None:
        if self._speaker == delta.frame:
            self._out.write(self._continued(delta.frame, delta.text))
        else:
            self._unspoken.setdefault(delta.frame, []).append(delta.text)
            if self._speaker is not None or delta.text.isspace():
                return
            self._speaker = delta.frame
            self._out.write(self._speech(delta.agent, delta.frame, "".join(self._unspoken.pop(delta.frame))))
        self._out.flush()

    def _end_speech(self, row: Row) -> None:
        """End the text that the row's frame has streamed, or queue it if it had to wait."""
        if self._speaker == row.frame:
            self._speaker = None
            self._queued.insert(0, "\n")
            return
        text = "".join(self._unspoken.pop(row.frame, ()))
        if text.strip():
            self._queued.append(self._speech(row.agent, row.frame, text) + "\n")

    def _write_queued(self) -> None:
        if self._queued:
            self._out.write("".join(self._queued))
            self._out.flush()
            self._queued.clear()

    def _speech(self, agent: str, frame: int, text: str) -> str:
        self._has_answered = True
        name = styled(one_line(agent) + ":", f"{BOLD};{CYAN}", self._colour)
        return f"{self._indents.get(frame, '')}{name} {self._continued(frame, text.lstrip())}"

    def _continued(self, frame: int, text: str) -> str:
        if text.isprintable():
            return text
        return printable(text).replace("\n", f"\n{self._indents.get(frame, '')}  ")

    def _line(self, row: Row) -> str:
        indent = self._indents.get(row.frame, "")
        if row.kind == "speech":
            return self._speech(row.agent, row.frame, row.text)
        if row.kind == "sources":
            return indent + styled(self._continued(row.frame, row.text), DIM, self._colour)
        text, style = _aside(row)
        if not text:
            return ""
        if row.kind in ("progress", "result"):
            indent += "  "
        width = max(self._width - len(indent), _NARROWEST_LINE)
        if row.kind == "note":  # it may end with advice
            width = _LONGEST_NOTE
        return indent + styled(one_line(text, width), style, self._colour)


def _aside(row: Row) -> tuple[str, str]:
    """Return the text and style of a row that is not speech. One with no text is not shown."""
    match row.kind:
        case "handoff" if row.agent != ev.START:
            return f"{row.agent} → {row.text} {row.detail}", YELLOW
        case "call":
            return f"{row.agent} • {row.detail}", DIM
        case "progress":
            return f"… {row.text}: {row.detail}", DIM
        case "result" if row.status != "ok":
            return f"✗ {row.text}: {row.detail or row.status}", RED
        case "result" if row.text and row.detail not in ("", "null"):
            return f"← {row.text}: {row.detail}", DIM
        case "retry":
            return f"↻ {row.text}", YELLOW
        case "note":
            return (f"! {row.text}", YELLOW) if row.failed else (f"· {row.text}", DIM)
    return "", ""
