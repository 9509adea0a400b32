"""Writing other people's text to a terminal, as text."""

from __future__ import annotations

import os
import re
import sys
from typing import TextIO

# Control characters but for tab and newline, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"


def printable(text: str) -> str:
    """`text` with whatever could drive a terminal spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else ascii(found[0])[1:-1], text)


def one_line(text: str, width: int | None = None) -> str:
    """`text` made printable, on one line, and cut to `width` characters."""
    line = printable(" ".join((text if width is None else text[: width * 8]).split()))
    if width is None or (len(line) <= width and len(text) <= width * 8):
        return line
    return line[: width - 1] + "…"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if colour else text


def note(text: str, style: str = DIM) -> None:
    """Tell the user something on stderr, apart from the command's output."""
    print(styled(printable(text), style, has_colour(sys.stderr)), file=sys.stderr, flush=True)
