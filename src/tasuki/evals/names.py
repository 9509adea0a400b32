"""The names in cases, matched to a team's before any model is called."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

from msgspec.structs import replace

from tasuki.delegation import AgentTool
from tasuki.errors import nearest
from tasuki.evals.cases import Case
from tasuki.team import Team
from tasuki.tools import Tool


def in_team_terms(cases: Iterable[Case], team: Team[Any, Any, Any]) -> list[Case]:
    """The cases with each name spelled as the team does. One that it lacks could never pass, so it raises."""
    rosters = list(team.compiled.nested())
    kits = [kit for roster in rosters for kit in roster.agents.values()]
    members = _Names("agent", [name for roster in rosters for name in roster.nodes])
    declared = [
        name for kit in kits for name, offer in kit.tools.items() if isinstance(offer, Tool | AgentTool)
    ]
    # A server's tools are known only once it is running.
    tools = _Names("tool", declared, is_whole=not any(kit.toolsets for kit in kits))
    return [
        replace(
            case,
            agent=None if case.agent is None else members.find(case.agent, case),
            path=None if case.path is None else [members.find(name, case) for name in case.path],
            tools=None if case.tools is None else [tools.find(name, case) for name in case.tools],
        )
        for case in cases
    ]


class _Names:
    def __init__(self, noun: str, names: Iterable[str], *, is_whole: bool = True) -> None:
        self._noun, self._names, self._is_whole = noun, dict.fromkeys(names), is_whole
        self._alike: dict[str, list[str]] = {}
        for name in self._names:
            self._alike.setdefault(_loose(name), []).append(name)

    def find(self, written: str, case: Case) -> str:
        alike = [written] if written in self._names else self._alike.get(_loose(written), [])
        if len(alike) > 1:
            raise case.error(f"{written!r} could be {alike[0]!r} or {alike[1]!r}. Spell it exactly.")
        if not alike and self._is_whole:
            raise case.error(f"the team has no {self._noun} {written!r}. {nearest(written, self._names)}")
        return alike[0] if alike else written


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name).casefold()).strip()
