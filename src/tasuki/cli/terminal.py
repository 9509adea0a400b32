"""Writing other people's text to a terminal, as text."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import msgspec

# Control characters but for tab and newline, and those that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_NARROWEST_COLUMN = 12
_PIPED_WIDTH = 200

BOLD = "1"
DIM = "2"
RED = "31"
GREEN = "32"
YELLOW = "33"
CYAN = "36"

_reserved: list[TextIO] = []


def printable(text: str) -> str:
    """Return `text` with whatever could drive a terminal spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r", ""))


def one_line(text: str, width: int | None = None) -> str:
    """Return `text` made printable, on one line, and cut to `width` characters."""
    if width is None:
        return printable(" ".join(text.split()))
    start = text[: width * 8]  # enough to fill the line, without reading all of a long text
    line = one_line(start)
    return line if len(line) <= width and start == text else line[: width - 1] + "…"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width_of(stream: TextIO) -> int:
    return shutil.get_terminal_size().columns if stream.isatty() else _PIPED_WIDTH


def styled(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if colour else text


def note(text: str, style: str = DIM) -> None:
    """Tell the user something on stderr, apart from the command's output."""
    print(styled(printable(text), style, has_colour(sys.stderr)), file=sys.stderr, flush=True)


def print_json(value: Any, *, indent: int = 0) -> None:
    """Print a value as JSON, in UTF-8 whatever the locale, with nothing in it that could drive a terminal."""
    encoded = msgspec.json.encode(value)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    print_bytes((json_escaped(text) + "\n").encode())


def json_escaped(text: str) -> str:
    """Return JSON text of the same meaning. An encoder escapes only some control characters."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """For output that a program reads: `print` in the user's code goes to stderr, and ours to `output()`."""
    _reserved.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.pop()


def output() -> TextIO:
    return _reserved[0] if _reserved else sys.stdout


def print_text(text: str) -> None:
    print(printable(text), file=output(), flush=True)


def print_bytes(data: bytes) -> None:
    output().buffer.write(data)
    output().buffer.flush()


def print_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]], *, right: Container[int] = ()
) -> None:
    """Print a table with one line for each row. On a terminal, the last column is cut to fit.

    Rich's own tables take far longer to load and to draw.
    """
    from rich.cells import cell_len, set_cell_size

    lines = [[printable(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths[:-1])
    is_cut = sys.stdout.isatty() and room >= _NARROWEST_COLUMN
    colour = has_colour(sys.stdout)
    for number, cells in enumerate(lines):
        if is_cut and cell_len(cells[-1]) > room:
            cells[-1] = set_cell_size(cells[-1], room - 1) + "…"
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = [gaps[n] + cell if n in right else cell + gaps[n] for n, cell in enumerate(cells)]
        print(styled("  ".join(padded).rstrip(), BOLD, colour and not number))
