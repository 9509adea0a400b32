"""Keeping keys out of team files, which name environment variables instead. No error echoes a value."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tasuki.errors import TeamError
from tasuki.teamfile.problems import Fault, Problem

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
NO_KEYS = (
    "A team file never holds a key or a password. Put it in an environment variable, and write ${NAME} here."
)

_SECRET = r"(?:key|token|secret|passw(?:or)?d|auth|authorization|cookie|[_-]pat)"
_SECRET_NAME = re.compile(rf"{_SECRET}\Z", re.IGNORECASE)
_INLINE_SECRET = re.compile(
    rf"://[^/:@\s]*:(?!\$\{{)[^/@\s]+@|{_SECRET}=(?!\$\{{)[^&\s]|(?:^|: ?)(?:bearer|basic) (?!\$\{{)\S{{8}}",
    re.IGNORECASE,
)
# The forms that vendors give their keys. The digit keeps a long hyphenated word from matching.
_KNOWN_KEY = re.compile(
    r"(?<![\w-])(?:(?:sk-|sk_live_|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[abp]-)(?=[\w-]{0,60}\d)[\w-]{24}"
    r"|AIza[\w-]{35}|AKIA[A-Z0-9]{16})",
    re.ASCII,
)


class UnsetVariable(TeamError):
    """The file names an environment variable that has no value."""


def pasted_keys(text: str) -> Iterator[Problem]:
    """Each line with what is plainly a key, be it in a comment or in instructions."""
    if _KNOWN_KEY.search(text):
        for number, line in enumerate(text.split("\n"), 1):
            if found := _KNOWN_KEY.search(line):
                yield Problem(f"This line holds what looks like a key. {NO_KEYS}", number, found.start() + 1)


def only_variable(value: str) -> str:
    if not VARIABLE.fullmatch(value):
        raise Fault(NO_KEYS)
    return value


def without_secret(value: str) -> str:
    """A URL, an argument or a header's value."""
    if _INLINE_SECRET.search(value):
        raise Fault(NO_KEYS)
    if "${" in VARIABLE.sub("", value):
        raise Fault("Write a variable as ${NAME}, with letters, digits and '_' alone.")
    return value


def without_secret_values(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if value and _SECRET_NAME.search(name) and not VARIABLE.search(value):
            raise Fault(NO_KEYS, name)
    return values


def without_key_field(body: dict[str, Any]) -> dict[str, Any]:
    for name in body.keys() & {"api_key", "apiKey", "access_token"}:
        raise Fault("A team file never holds a key. Give the model 'api_key: ${NAME}' instead.", name)
    return body


def without_secret_flags(arguments: list[str]) -> list[str]:
    for index, (flag, value) in enumerate(pairwise(arguments), 1):
        is_secret = flag.startswith("--") and _SECRET_NAME.search(flag)
        if is_secret and not value.startswith("-") and not VARIABLE.search(value):
            raise Fault(NO_KEYS, index)
    return arguments


def expand(value: str) -> str:
    """`value` with each `${NAME}` replaced."""

    def look_up(variable: re.Match[str]) -> str:
        if found := os.environ.get(variable[1]):
            return found
        raise UnsetVariable(f"The environment variable {variable[1]}, which the team file names, is not set.")

    return VARIABLE.sub(look_up, value)
