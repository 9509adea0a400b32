"""The names in cases, matched to a team's before any model is called."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from unicodedata import normalize

from msgspec.structs import replace

from tasuki.delegation import AgentTool
from tasuki.errors import nearest
from tasuki.evals.cases import Case, Turn, parse_calls
from tasuki.team import Team
from tasuki.tools import Tool

T = TypeVar("T", bound=Turn)


def resolve_names(cases: Iterable[Case], team: Team[Any, Any, Any]) -> list[Case]:
    """Spell each name as the team does. A name that it lacks could never pass, so that raises."""
    teams = list(team.compiled.nested())
    agents = [agent for inner in teams for agent in inner.agents.values()]
    members = _Names("agent", [name for inner in teams for name in inner.nodes])
    declared = [
        name for agent in agents for name, tool in agent.tools.items() if isinstance(tool, Tool | AgentTool)
    ]
    # A server's tools are known only once it is running.
    tools = _Names("tool", declared, is_complete=not any(agent.toolsets for agent in agents))

    def resolve(turn: T) -> T:
        return replace(
            turn,
            agent=None if turn.agent is None else members.find(turn.agent, turn),
            path=members.find_all(turn.path, turn),
            tools=tools.find_all(turn.tools, turn),
            calls=tools.find_in_calls(turn.calls, turn),
            forbidden=tools.find_in_calls(turn.forbidden, turn),
        )

    return [replace(resolve(case), turns=tuple(map(resolve, case.turns))) for case in cases]


class _Names:
    def __init__(self, noun: str, names: Iterable[str], *, is_complete: bool = True) -> None:
        self._noun = noun
        self._names = dict.fromkeys(names)
        self._is_complete = is_complete
        self._alike: dict[str, list[str]] = {}
        for name in self._names:
            self._alike.setdefault(_loose(name), []).append(name)

    def find(self, written: str, turn: Turn) -> str:
        if written in self._names:
            return written
        alike = self._alike.get(_loose(written), [])
        if len(alike) > 1:
            raise turn.error(f"{written!r} could be {alike[0]!r} or {alike[1]!r}. Spell it exactly.")
        if alike:
            return alike[0]
        if self._is_complete:
            raise turn.error(f"the team has no {self._noun} {written!r}. {nearest(written, self._names)}")
        return written

    def find_all(self, written: Sequence[str] | None, turn: Turn) -> list[str] | None:
        return None if written is None else [self.find(name, turn) for name in written]

    def find_in_calls(self, written: Any, turn: Turn) -> list[dict[str, Any]] | None:
        return [{self.find(call.tool, turn): call.arguments} for call in parse_calls(written)] or None


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name).casefold()).strip()
