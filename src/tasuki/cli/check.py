"""`tasuki check`."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from tasuki import TeamError, UsageError
from tasuki.cli.exits import ExitCode
from tasuki.cli.loading import TeamArgument, import_team, is_team_file
from tasuki.cli.options import JsonOption
from tasuki.cli.terminal import RED, YELLOW, has_colour, one_line, print_json, styled
from tasuki.errors import nearest

if TYPE_CHECKING:
    from tasuki.checks import Finding

IgnoreOption = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="CODE", help="Leave out the warnings with this code.")
]

_PLACED = re.compile(r"(.+?), line (\d+): (.*)", re.DOTALL)
_AGENT = re.compile(r"Agent[ (]'([^']+)'")


def check(team: TeamArgument, json: JsonOption = False, ignore: IgnoreOption = None) -> None:
    """Find mistakes in a team, with no model call. Exits with 1 for a warning and 2 for an error."""
    from tasuki.checks.findings import Code

    codes = [code for code in get_args(Code) if code != "invalid"]
    for code in set(ignore or ()).difference(codes):
        raise UsageError(f"There is no warning {code!r}. {nearest(code, codes)}")
    findings = [finding for finding in _findings(team) if finding.code not in (ignore or ())]
    if json:
        print_json(findings, indent=2)
    else:
        for finding in findings:
            style = RED if finding.severity == "error" else YELLOW
            print(styled(one_line(str(finding)), style, has_colour(sys.stdout)))
        if not findings:
            print(f"No problems in {one_line(team)}.")
    if findings:
        raise typer.Exit(ExitCode.USAGE if findings[0].severity == "error" else ExitCode.FAILED)


def _findings(team: str) -> list[Finding]:
    from tasuki import checks

    if is_team_file(team):
        return checks.check(team)
    try:
        return checks.check(import_team(team))
    except TeamError as error:  # a team in Python is refused while its module is imported
        placed, agent = _PLACED.match(str(error)), _AGENT.search(str(error))
        file, line, message = (placed[1], int(placed[2]), placed[3]) if placed else (None, None, str(error))
        return [checks.Finding("error", "invalid", message, agent[1] if agent else None, None, file, line)]
