"""How a served team introduces itself to other agents."""

from __future__ import annotations

from typing import Any

from tasuki.events import START
from tasuki.team import Team


def public_name(team: Team[Any, Any, Any]) -> str:
    return "team" if team.entry == START else team.entry


def public_description(team: Team[Any, Any, Any]) -> str:
    """Return the entry's description. Its `summary` would fall back on its private instructions."""
    return team.members[team.entry].description or "A team of agents."
