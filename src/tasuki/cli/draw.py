"""`tasuki draw`."""

from __future__ import annotations

from tasuki.cli.loading import TeamArgument, import_team
from tasuki.cli.terminal import print_text, stdout_reserved


def draw(team: TeamArgument) -> None:
    """Print the team as a Mermaid flowchart."""
    with stdout_reserved():
        print_text(import_team(team).mermaid())
