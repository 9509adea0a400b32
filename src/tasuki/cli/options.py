"""Options of the commands that run a team, and the values that they spell."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from tasuki import Limits, UsageError
from tasuki.cli.terminal import stdout_reserved
from tasuki.errors import nearest


def _reserve_stdout(context: typer.Context, asked: bool) -> bool:
    if asked:
        context.with_resource(stdout_reserved())
    return asked


ThreadArgument = Annotated[str, typer.Argument(metavar="THREAD", help="The thread's id.", show_default=False)]
ThreadOption = Annotated[
    str | None,
    typer.Option(
        "--thread", "-t", metavar="ID", help="The conversation to add to.", show_default="a new one"
    ),
]
LimitOption = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="NAME=N", help="Change a limit, as in hops=20, cost=0.5 or visits=none."),
]
MetadataOption = Annotated[
    list[str] | None, typer.Option("--metadata", metavar="KEY=VALUE", help="The thread's metadata.")
]
EventsOption = Annotated[
    bool, typer.Option("--json", help="Print each event as a line of JSON.", callback=_reserve_stdout)
]
QuietOption = Annotated[
    bool, typer.Option("--quiet", "-q", help="Print only the answer.", callback=_reserve_stdout)
]
WaitOption = Annotated[
    bool, typer.Option("--wait/--no-wait", help="Wait for background jobs, and show what comes of them.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print JSON, for programs.", callback=_reserve_stdout)
]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def pairs(given: Sequence[str] | None, option: str) -> dict[str, str]:
    found = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"{option} takes a name, an equals sign and a value, not {pair!r}.")
        found[name.strip()] = value
    return found


def json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def json_object(text: str, what: str) -> dict[str, Any]:
    if not isinstance(value := json_or_text(text), dict):
        raise UsageError(f'{what} must be a JSON object, such as {{"name": "value"}}.')
    return value


def metadata_of(given: Sequence[str] | None) -> dict[str, Any]:
    return {key: json_or_text(value) for key, value in pairs(given, "--metadata").items()}


def limits_of(given: Sequence[str] | None) -> Limits | None:
    names = [field.name for field in dataclasses.fields(Limits)]
    limits = {}
    for written, text in pairs(given, "--limit").items():
        name, value = written.lower().replace("-", "_"), text.strip().lower()
        if name not in names:
            raise UsageError(f"There is no limit {written!r}. {nearest(name, names)}")
        if not re.fullmatch(r"none|\d{1,15}|\d{0,15}\.\d+", value):
            raise UsageError(f"--limit {written} must be a number from 0 up, or none, not {text!r}.")
        limits[name] = None if value == "none" else float(value) if "." in value else int(value)
    return Limits(**limits) if limits else None  # type: ignore[arg-type]


def age_of(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,6})([smhdw])", text.strip())):
        raise UsageError(f"{text!r} is not an age. Write a number and s, m, h, d or w, as in 30d.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def read_text(file: str) -> str:
    """A UTF-8 file, or standard input for "-"."""
    try:
        return (sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{'Standard input' if file == '-' else file} is not UTF-8 text.") from error
