"""`tasuki new`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tasuki import UsageError
from tasuki.cli.importing import TEAM_FILE_SUFFIXES
from tasuki.cli.terminal import printable
from tasuki.errors import nearest

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The file to write: .yaml or .py.")]
TemplateOption = Annotated[
    str, typer.Option("--template", "-t", metavar="NAME", help="classify, research or summarize.")
]


def new(file: FileArgument = Path("team.yaml"), template: TemplateOption = "classify") -> None:
    """Write a starter team, in YAML or Python. It never overwrites a file."""
    from tasuki.teamfile import templates

    starters = templates()
    if template not in starters:
        raise UsageError(f"There is no template {template!r}. {nearest(template, starters)}")
    starter, file = starters[template], file if file.suffix else file / "team.yaml"
    if file.suffix not in (*TEAM_FILE_SUFFIXES, ".py"):
        raise UsageError(f"End the file's name with .yaml or .py, not {file.suffix}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(starter.python if file.suffix == ".py" else starter.yaml)
    except FileExistsError:
        raise UsageError(f"{file} exists, and was left as it is. Name another file.") from None
    name = shlex.quote(str(file))
    print(printable(f"Wrote {name}. {starter.description}\nTalk to it with: tasuki chat {name}"))
