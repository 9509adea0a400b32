"""`tasuki check`."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from tasuki import TeamError, UsageError
from tasuki.cli.exits import ExitCode
from tasuki.cli.loading import ModelOption, TeamArgument, import_team, is_team_file, with_model
from tasuki.cli.options import JsonOption
from tasuki.cli.terminal import DIM, GREEN, RED, YELLOW, has_colour, one_line, print_json, printable, styled
from tasuki.errors import nearest

if TYPE_CHECKING:
    from tasuki.checks import Finding, Probe

IgnoreOption = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="CODE", help="Leave out the warnings with this code.")
]
LiveOption = Annotated[
    bool, typer.Option("--live", help="Also make one small real call for each model and feature in use.")
]

_STYLES = {"error": RED, "warning": YELLOW, "ok": GREEN, "refused": RED, "failed": YELLOW, "skipped": DIM}
_PLACED = re.compile(r"(.+?), line (\d+): (.*)", re.DOTALL)
_AGENT = re.compile(r"Agent[ (]'([^']+)'")


def check(
    team: TeamArgument,
    json: JsonOption = False,
    ignore: IgnoreOption = None,
    live: LiveOption = False,
    model: ModelOption = None,
) -> None:
    """Find mistakes in a team. Exits with 1 for a warning or a refused call, and 2 for an error."""
    from tasuki.checks import check_live
    from tasuki.checks.findings import Code

    codes = [code for code in get_args(Code) if code != "invalid"]
    for code in set(ignore or ()).difference(codes):
        raise UsageError(f"There is no warning {code!r}. {nearest(code, codes)}")
    if model and not live:
        raise UsageError("--model is the model that --live calls. Add --live.")
    findings = [finding for finding in _findings(team) if finding.code not in (ignore or ())]
    is_invalid = any(finding.severity == "error" for finding in findings)
    probes = check_live(with_model(import_team(team), model)) if live and not is_invalid else []
    has_problems = bool(findings) or any(probe.status in ("refused", "failed") for probe in probes)
    if json:
        print_json({"findings": findings, "live": probes} if live else findings, indent=2)
    else:
        _print_report(findings, probes)
        if not has_problems:
            print(f"No problems in {one_line(team)}.")
    if has_problems:
        raise typer.Exit(ExitCode.USAGE if is_invalid else ExitCode.FAILED)


def _print_report(findings: list[Finding], probes: list[Probe]) -> None:
    lines: list[tuple[str, str]] = [(one_line(str(finding)), finding.severity) for finding in findings]
    lines += [(str(probe), probe.status) for probe in probes]
    for text, level in lines:
        print(styled(printable(text).replace("\n", " "), _STYLES[level], has_colour(sys.stdout)))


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
