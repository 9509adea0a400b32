"""What a run did, and whether that meets a turn's expectations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_json, to_text
from tasuki.evals.cases import Call, Turn, parse_calls
from tasuki.tools.recorded import CallStart, requested_arguments


class Observed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a team did in a turn, or in a whole conversation."""

    agent: str = ""
    path: list[str] = []
    tools: list[str] = []
    calls: list[Call] = []
    output: Any = None


def calls_made(events: Iterable[ev.StoredEvent]) -> list[Call]:
    """Return the models' calls that were started or wait for approval, in order and at any depth."""
    waiting: set[str] = set()
    calls = []
    for event in map(ev.unwrapped, events):
        if isinstance(event, ev.ModelReplied):
            waiting.update(call.id for call in event.message.tool_calls if not call.control)
        elif isinstance(event, CallStart) and event.call_id in waiting:
            waiting.remove(event.call_id)
            calls.append(Call(event.tool, dict(requested_arguments(event))))
    return calls


def tool_names(calls: Iterable[Call]) -> list[str]:
    return list(dict.fromkeys(call.tool for call in calls))


def failed_checks(turn: Turn, observed: Observed) -> list[str]:
    """Return the names of the expectations that were missed. A rubric needs a model, so it is not checked."""
    missing, unasked = match_calls(turn, observed.calls)
    failed = {
        "agent": turn.agent != observed.agent,
        "path": list(turn.path or ()) != observed.path,
        "tools": set(turn.tools or ()) != set(observed.tools),
        "calls": bool(missing),
        "forbidden": bool(unasked),
        "output": turn.output is not None and not _output_fits(to_json(turn.output), observed.output),
    }
    return [check for check in turn.checks if failed.get(check)]


def match_calls(turn: Turn, made: Sequence[Call]) -> tuple[list[Call], list[Call]]:
    """Return the expected calls that were not made, and the forbidden calls that were.

    Each expected call accounts for one call, so an effect that was asked for once may not happen twice.
    """
    expected = parse_calls(turn.calls)
    candidates = [[index for index, call in enumerate(made) if _call_fits(want, call)] for want in expected]
    owners: dict[int, int] = {}

    def assign(wanted: int, tried: set[int]) -> bool:
        # Bipartite matching: a loose expectation gives up its call to a stricter one if it has another.
        for index in candidates[wanted]:
            if index not in tried:
                tried.add(index)
                if index not in owners or assign(owners[index], tried):
                    owners[index] = wanted
                    return True
        return False

    missing = [call for wanted, call in enumerate(expected) if not assign(wanted, set())]
    others = [call for index, call in enumerate(made) if index not in owners]
    forbidden = parse_calls(turn.forbidden)
    return missing, [call for call in others if any(_call_fits(banned, call) for banned in forbidden)]


def _call_fits(expected: Call, made: Call) -> bool:
    return expected.tool == made.tool and _argument_fits(to_json(expected.arguments), made.arguments)


def _argument_fits(expected: Any, value: Any) -> bool:
    """Text matches in any letter case, with `*` for any characters. A dict may have further keys."""
    if isinstance(expected, dict) and isinstance(value, dict):
        return all(key in value and _argument_fits(part, value[key]) for key, part in expected.items())
    if isinstance(expected, list) and isinstance(value, list):
        return len(expected) == len(value) and all(map(_argument_fits, expected, value))
    if isinstance(expected, str) or isinstance(value, str):
        pattern = re.sub(r"[?\[]", r"[\g<0>]", _fold(to_text(expected)))
        return fnmatchcase(_fold(to_text(value)), pattern)
    return _has_fields(value, expected)


def _output_fits(expected: Any, output: Any) -> bool:
    if output is None:
        return False
    if isinstance(output, str):
        return _holds_words(output, to_text(expected))
    if isinstance(expected, str):  # a table's cells are all text
        try:
            expected = msgspec.json.decode(expected if expected[0] in "{[" else expected.lower())
        except (ValueError, RecursionError):
            return _holds_words(to_text(output), expected)
    return _has_fields(output, expected)


def _holds_words(text: str, words: str) -> bool:
    """Match whole words and numbers, in scripts with spaces: "no" is not in "know", nor "4" in "4.50"."""
    wanted = _fold(words)
    pattern = re.escape(wanted)
    if _is_spaced(wanted[0]):
        pattern = r"(?<![a-z\d])" + pattern
    if wanted[0].isdigit():
        pattern = r"(?<!\d[.,])" + pattern
    if _is_spaced(wanted[-1]):
        pattern += r"(?![a-z\d])"
    if wanted[-1].isdigit():
        pattern += r"(?![.,]\d)"
    return re.search(pattern, _fold(text)) is not None


def _fold(text: str) -> str:
    return " ".join(text.casefold().split())


def _is_spaced(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _has_fields(value: Any, expected: Any) -> bool:
    if isinstance(expected, dict) and isinstance(value, dict):
        return all(key in value and _has_fields(value[key], part) for key, part in expected.items())
    return bool(value == expected) and isinstance(value, bool) == isinstance(expected, bool)
