"""Finding mistakes in a team with no model call, and trying its models with real ones."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Unpack

from tasuki.checks.exposure import unknown_exposed_tools
from tasuki.checks.findings import EdgeRef, Finding
from tasuki.checks.flow import Flow, forced_loops, undone_contexts, unreachable
from tasuki.checks.jobs import jobs_without_room
from tasuki.checks.live import Probe, check_live
from tasuki.checks.remote_agents import remote_agent_mistakes
from tasuki.checks.routing import routing_mistakes
from tasuki.checks.servers import missing_programs, resource_clashes, unencrypted_credentials
from tasuki.checks.wording import ambiguous_handoffs, missing_tools
from tasuki.options import TeamOptions
from tasuki.team import Team

if TYPE_CHECKING:
    from tasuki.teamfile import Document, TeamFileError

__all__ = ["EdgeRef", "Finding", "Probe", "check", "check_live", "check_text"]


def check(
    team: Team[Any, Any, Any] | Document | str | os.PathLike[str],
    **options: Unpack[TeamOptions[Any, Any, Any]],
) -> list[Finding]:
    """The findings on a team, or on a team file, which is built with `options` as by `load_team`."""
    if isinstance(team, Team):
        return _warnings(team, team.compiled.settings.tools)
    from tasuki import teamfile

    document = None
    try:
        document = team if isinstance(team, teamfile.Document) else teamfile.read(team)
        built = teamfile.build(document, **(options | {"store": None}))
    except teamfile.TeamFileError as error:
        return _errors(error, document)
    found = [_placed(finding, document) for finding in _warnings(built, teamfile.offered_tools(document))]
    return sorted(found, key=lambda finding: finding.line or 0)


def check_text(text: str, path: str | os.PathLike[str] = "team.yaml") -> list[Finding]:
    """The findings on a team file's unsaved text. Like `check`, this imports the modules that it names."""
    from tasuki import teamfile

    try:
        return check(teamfile.parse(text, path))
    except teamfile.TeamFileError as error:
        return _errors(error, None)


def _warnings(team: Team[Any, Any, Any], offered: Collection[str]) -> list[Finding]:
    flow = Flow(team)
    return [
        *unreachable(flow),
        *forced_loops(flow),
        *ambiguous_handoffs(flow),
        *missing_tools(flow, offered),
        *missing_programs(flow),
        *unencrypted_credentials(flow),
        *resource_clashes(flow),
        *remote_agent_mistakes(flow),
        *undone_contexts(flow),
        *routing_mistakes(flow),
        *jobs_without_room(flow),
        *unknown_exposed_tools(team),
    ]


def _errors(error: TeamFileError, document: Document | None) -> list[Finding]:
    from tasuki.teamfile.source_map import subjects_at

    findings = []
    for problem in error.problems:
        member, edge = subjects_at(document, problem.place)
        reference = edge and EdgeRef(*edge)
        findings.append(
            Finding("error", "invalid", problem.message, member, reference, error.file, problem.line)
        )
    return findings


def _placed(finding: Finding, document: Document) -> Finding:
    from tasuki.teamfile.source_map import place_of_edge

    if edge := finding.edge:
        place = place_of_edge(document, edge.source, edge.target, edge.kind)
    elif finding.code == "unknown-exposed-tool":
        place = ("expose",)
    else:
        place = document.members.get(finding.agent or "", ())
        place += ("instructions",) if finding.code == "missing-tool" else ()
    return dataclasses.replace(finding, file=document.file, line=document.position(*place)[0])
