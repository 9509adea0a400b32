"""Splitting a docstring into a tool's description and those of its parameters.

Docstring parsers keep the sections that they know and drop the rest, such as a rule written after `Args`.
This works the other way round: it takes out only the entries of known parameters, so no text is lost.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping

_HEADING = re.compile(
    r"(Args|Arguments|Param(eter)?s|Keyword Arg(ument)?s|Kwargs|Other Parameters)\s*:?", re.IGNORECASE
)
_UNDERLINE = re.compile(r"-{3,}|={3,}")
_NAME = r"[`*\\]*(?P<name>\w+)[`*]*"
_GOOGLE = re.compile(rf"(?:[-*] +)?{_NAME}\s*(?:\((?P<type>.*?)\))?\s*(?::|\s-+\s)\s*(?P<text>.*)")
_NUMPY = re.compile(rf"{_NAME}(?:\s*:\s*(?P<type>.*))?(?P<text>)")
_SPHINX = re.compile(rf"[:@](?:param|parameter|arg|keyword) +(?:(?P<type>[^:]*) )?{_NAME} *:\s*(?P<text>.*)")
_SPHINX_TYPE = re.compile(rf"[:@]type +{_NAME} *:\s*(?P<type>.*)(?P<text>)")
_TYPE_WORDS = frozenset(["optional", "required", "of", "or"])


def split_docstring(text: str, annotations: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Return the docstring without its parameters' entries, and each entry's text by parameter.

    Google, NumPy and Sphinx styles are read. `annotations` has each parameter's annotation as text: the
    type in an entry is kept only if it says more than that.
    """
    lines = text.splitlines()
    kept: list[str] = []
    notes: dict[str, str] = {}
    style: re.Pattern[str] | None = None
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        entry = _SPHINX.fullmatch(line) or _SPHINX_TYPE.fullmatch(line) or (style and style.fullmatch(line))
        if entry and entry["name"] in annotations:
            end = _end_of_block(lines, index)
            note = _note(entry, lines[index + 1 : end], annotations[entry["name"]])
            notes[entry["name"]] = f"{notes.get(entry['name'], '')} {note}".strip()
            index = end
            continue
        style = _style_after(lines, index, style)
        kept.append(lines[index])
        index += 1
    if not notes:
        return text, notes
    return re.sub(r"\n{3,}", "\n\n", "\n".join(_without_empty_headings(kept))).strip(), notes


def _style_after(lines: list[str], index: int, style: re.Pattern[str] | None) -> re.Pattern[str] | None:
    """Return the form of the entries that follow this line, or None outside a section of parameters."""
    line = lines[index].strip()
    is_underlined = _is_underlined(lines, index)
    if _HEADING.fullmatch(line):
        return _NUMPY if is_underlined else _GOOGLE
    if is_underlined or (line.endswith(":") and line[0].isupper()):  # another section
        return None
    return style


def _is_underlined(lines: list[str], index: int) -> bool:
    return index + 1 < len(lines) and bool(_UNDERLINE.fullmatch(lines[index + 1].strip()))


def _end_of_block(lines: list[str], start: int) -> int:
    """Return the index after the last line that is indented under line `start`."""
    end = start + 1
    for index in range(start + 1, len(lines)):
        if not lines[index].strip():
            continue
        if _indent(lines[index]) <= _indent(lines[start]):
            break
        end = index + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _note(entry: re.Match[str], continuation: list[str], annotation: str) -> str:
    text = "\n".join([entry["text"], textwrap.dedent("\n".join(continuation))]).strip()
    stated = entry["type"] or ""
    if _words(stated) - _words(annotation) - _TYPE_WORDS:
        return f"({stated}) {text}"
    return text


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _without_empty_headings(lines: list[str]) -> list[str]:
    kept = []
    index = 0
    while index < len(lines):
        end = index + 1 + _is_underlined(lines, index)
        is_empty = end >= len(lines) or not lines[end].strip()
        if not (is_empty and _HEADING.fullmatch(lines[index].strip())):
            kept += lines[index:end]
        index = end
    return kept
