"""`tasuki draw`."""

from __future__ import annotations

from tasuki.cli.loading import TeamArgument, import_team
from tasuki.cli.terminal import printable


def draw(team: TeamArgument) -> None:
    """Print the team as a Mermaid flowchart."""
    print(printable(import_team(team).mermaid()))
