"""Teams declared in YAML. `parse` and `read` give a checked `Document`, and `build` makes its `Team`."""

from __future__ import annotations

import os
from typing import Any, Unpack

from tasuki.options import TeamOptions
from tasuki.team import Team
from tasuki.teamfile.building import build, offered_tools
from tasuki.teamfile.document import Document, parse, read
from tasuki.teamfile.problems import Problem, TeamFileError
from tasuki.teamfile.spec import TeamSpec
from tasuki.teamfile.templates import Template, templates

__all__ = [
    "Document",
    "Problem",
    "TeamFileError",
    "Template",
    "build",
    "json_schema",
    "load_team",
    "offered_tools",
    "parse",
    "read",
    "templates",
]


def load_team(
    path: str | os.PathLike[str], **options: Unpack[TeamOptions[Any, Any, Any]]
) -> Team[Any, Any, Any]:
    """The team in a YAML file, or `TeamFileError`. It can run code, as a script can: load only your own."""
    return build(read(path), **options)


def json_schema() -> dict[str, Any]:
    """The format as a JSON Schema, for editors. The package holds it as `team.schema.json`."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **TeamSpec.model_json_schema()}
