"""YAML as a tree that knows its lines.

Every scalar stays text, and the field that receives it decides what it means. So `no`, `1.10` and
`2027-01-02` are read as they are written. No tag is obeyed, so reading runs no code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from tasuki.teamfile.problems import Place, Problem, TeamFileError

MAX_SIZE = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_REPEATED = 1_000_000

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,30}|(?=\.\d))(?P<fraction>(\.\d+)?([eE][-+]?\d{1,2})?)")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_CUT_SHORT = re.compile(r" +#\d")
_ODD_SPACE = re.compile("^ *(?:[\\w?]+:|-)?[\u00a0\u3000]", re.MULTILINE)
_SYNTAX_HINTS = {
    "mapping values are not allowed": "Check the indentation, and put text that holds ': ' in quotes.",
    "'\\t'": "Indent with spaces, not tabs.",
    "but got '{'": 'Inside [...] or {...}, put a variable in quotes: "${NAME}".',
    "'`'": "Remove the ``` lines of a code block, and put text that starts with ` in quotes.",
    "escape": "Put text that holds a backslash in single quotes.",
}
_SYNTAX_HINT = "Check the indentation, quotes and brackets here."

Mark = tuple[int, int]


class Bare(str):
    """A scalar without quotes, which may stand for a number, a truth value or nothing."""

    __slots__ = ()


class Map(dict[str, Any]):
    def __init__(self) -> None:
        self.marks: dict[str | int, Mark] = {}


class Seq(list[Any]):
    def __init__(self) -> None:
        self.marks: dict[str | int, Mark] = {}


def as_json(value: Any) -> Any:
    """A value whose type no field declares, read as JSON would read it. Anything else is text."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if not isinstance(value, Bare):
        return value
    if value and (number := _NUMBER.fullmatch(value)):
        return float(value) if number["fraction"] else int(value)
    return _WORDS.get(value.lower(), str(value))


def is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in ("", "~", "null", "Null", "NULL"))


def position(tree: Any, place: Place) -> Mark:
    """The line and column of `place`, or of as much of it as is written."""
    mark = (1, 1)
    for step in place:
        if step in getattr(tree, "marks", ()):
            mark, tree = tree.marks[step], tree[step]
        elif step != 0:  # a list of one may be written as its item
            break
    return mark


def read_tree(text: str, file: str) -> Any:
    """The one document in `text`, or `None` if there is none."""
    try:
        return _Reader(text, file).document()
    except MarkedYAMLError as error:
        # Its own text quotes the line, which may hold a secret.
        hint = next((h for sign, h in _SYNTAX_HINTS.items() if sign in error.problem), _SYNTAX_HINT)
        if odd := _ODD_SPACE.search(text):
            number = text.count("\n", 0, odd.end()) + 1
            hint = f"Line {number} has a no-break or wide space where YAML needs a plain one. Retype it."
        start = error.context_mark
        where = f" ({error.context} from line {start.line + 1})" if error.context and start else ""
        problem = Problem(
            f"This is not valid YAML: {error.problem}{where}. {hint}", *_mark(error.problem_mark)
        )
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = Problem(f"YAML cannot hold the character U+{error.character:04X}. Remove it.", line)
    except (AssertionError, ValueError, OverflowError):  # how the parser meets these two
        problem = Problem("This is not valid YAML: it has an unknown %YAML version or a bad \\U escape.")
    raise TeamFileError(file, [problem])


def _mark(mark: Any) -> Mark:
    return mark.line + 1, mark.column + 1


class _Anchor(NamedTuple):
    value: Any
    size: int
    height: int


class _Reader:
    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._repeated = self._deepest = 0
        self._last: Any = None

    def document(self) -> Any:
        tree = None
        for event in self._events:
            if isinstance(event, events.NodeEvent) and (value := self._value(event, 0)) != "":
                if tree is not None:
                    self._refuse(
                        event, "A second document starts here. A file holds one team: remove the '---'."
                    )
                tree = value
        return tree

    def _value(self, event: Any, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            self._refuse(event, f"The file has over {MAX_VALUES:,} values. Split the team into several.")
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._refuse(event, "A team file has no YAML tags. Put text that starts with '!' in quotes.")
        outer, self._deepest, repeated = self._deepest, 0, self._repeated
        self._descend(event, depth)
        value = (
            self._scalar(event) if isinstance(event, events.ScalarEvent) else self._group(event, depth + 1)
        )
        if event.anchor:
            size = self._last.end_mark.index - event.start_mark.index + self._repeated - repeated
            self._anchors[event.anchor] = _Anchor(value, size, self._deepest - depth)
        self._deepest = max(outer, self._deepest)
        return value

    def _scalar(self, event: Any) -> str:
        self._last = event
        if event.style or event.tag:
            # JSON writes a character beyond the first plane as two escapes.
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        if _CUT_SHORT.match(self._text, event.end_mark.index):
            self._refuse(
                event, "YAML drops all from ' #' on. Put the text in quotes, or start a comment with '# '."
            )
        return Bare(event.value)

    def _group(self, event: Any, depth: int) -> Map | Seq:
        group = Map() if isinstance(event, events.MappingStartEvent) else Seq()
        while not isinstance(item := next(self._events), events.CollectionEndEvent):
            value = self._value(item, depth)
            if isinstance(group, Seq):
                group.marks[len(group)] = _mark(item.start_mark)
                group.append(value)
            else:
                self._check_key(group, value, item)
                group.marks[value] = _mark(item.start_mark)
                group[value] = self._value(next(self._events), depth)
        self._last = item
        if isinstance(group, Map) and "<<" in group:
            self._merge(group, event)
        return group

    def _check_key(self, group: Map, key: Any, event: Any) -> None:
        if not isinstance(key, str):
            self._refuse(event, "A key must be a name. Put text that starts with '{' or '[' in quotes.")
        if key in group:
            first = group.marks[key][0]
            self._refuse(event, f"{key!r} is given twice, here and on line {first}. Remove or rename one.")

    def _merge(self, group: Map, event: Any) -> None:
        del group.marks["<<"]
        merged = group.pop("<<")
        for other in merged if isinstance(merged, Seq) else [merged]:
            if not isinstance(other, Map):
                self._refuse(event, "'<<' takes an alias of a mapping, as in '<<: *defaults'.")
            for key in [key for key in other if key not in group]:
                group[key], group.marks[key] = other[key], other.marks[key]

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            self._refuse(event, "No finished &anchor has this name. Put text that starts with '*' in quotes.")
        self._repeated += anchor.size
        if self._repeated > MAX_REPEATED:
            self._refuse(event, f"Aliases repeat over {MAX_REPEATED:,} characters. Use fewer.")
        self._descend(event, depth + anchor.height)
        return anchor.value

    def _descend(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            self._refuse(event, f"This is nested over {MAX_DEPTH} deep. Flatten it.")
        self._deepest = max(self._deepest, depth)

    def _refuse(self, event: Any, message: str) -> NoReturn:
        raise TeamFileError(self._file, [Problem(message, *_mark(event.start_mark))])
