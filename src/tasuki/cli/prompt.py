"""A prompt that stays at the foot of the terminal while runs write above it."""

from __future__ import annotations

import asyncio
import io
import shutil
import sys
import textwrap
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import TextIO, cast

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples, to_plain_text
from prompt_toolkit.patch_stdout import StdoutProxy

from tasuki.cli.terminal import BOLD, has_colour, printable, styled

_TICK_SECONDS = 0.05
_PREVIEW_LINES = 12


class Woken(Exception):
    """The prompt has given way to something else. What was typed comes back with the next one."""


class OpenLine(io.TextIOBase):
    """Passes whole lines to stdout. It keeps the unfinished one, which a redrawn prompt would erase."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self.text = ""
        self._on_change = on_change

    def write(self, text: str) -> int:
        lines, newline, self.text = (self.text + text).rpartition("\n")
        if newline:
            print(lines, flush=True)
        self._on_change()
        return len(text)

    def isatty(self) -> bool:
        return True


class Prompt:
    """Write a run to `out`, and its open line is shown just above the prompt."""

    def __init__(self) -> None:
        self._session: PromptSession[str] = PromptSession(erase_when_done=True)
        self._session.app.min_redraw_interval = _TICK_SECONDS
        self._line = OpenLine(self._session.app.invalidate)
        self._draft = Document()
        self.out = cast(TextIO, self._line)

    def read(self, label: str, should_wake: Callable[[], bool]) -> str:
        """Return a line, or raise `Woken` as soon as `should_wake` says so."""
        draft = self._draft
        self._draft = Document()
        with StdoutProxy(sleep_between_writes=0.01, raw=True) as proxy:
            above = cast(TextIO, proxy)
            with redirect_stdout(above), redirect_stderr(above if sys.stderr.isatty() else sys.stderr):
                text = self._session.prompt(
                    lambda: self._message(label), default=draft, pre_run=lambda: self._watch(should_wake)
                )
        print(styled(label, BOLD, has_colour(sys.stdout)) + printable(text), flush=True)
        return text

    def _message(self, label: str) -> StyleAndTextTuples:
        width = shutil.get_terminal_size().columns - 1
        tail = self._line.text[-width * _PREVIEW_LINES :]
        preview = [("", line + "\n") for line in textwrap.wrap(to_plain_text(ANSI(tail)), width)]
        return [*preview, ("bold", label)]

    def _watch(self, should_wake: Callable[[], bool]) -> None:
        app = self._session.app

        async def watch() -> None:
            while not should_wake():  # noqa: ASYNC110 - it also does periodic work
                await asyncio.sleep(_TICK_SECONDS)
            if not app.is_done:
                self._draft = self._session.default_buffer.document
                app.exit(exception=Woken)

        app.create_background_task(watch())
