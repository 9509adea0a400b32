"""The `tasuki` command. Commands import what is slow inside their functions, so that `--help` is quick."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from tasuki.cli.chat import chat
from tasuki.cli.check import check
from tasuki.cli.draw import draw
from tasuki.cli.evaluate import evaluate
from tasuki.cli.exits import error_boundary
from tasuki.cli.new import new
from tasuki.cli.replay import replay
from tasuki.cli.resume import resume
from tasuki.cli.router import router
from tasuki.cli.run import run
from tasuki.cli.serve import serve
from tasuki.cli.studio import studio
from tasuki.cli.threads import threads
from tasuki.cli.trace import trace
from tasuki.cli.worker import worker
from tasuki.errors import UsageError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)

for _command in (run, chat, resume):
    app.command(rich_help_panel="Run")(_command)
app.command(rich_help_panel="Inspect", context_settings={"allow_extra_args": True})(trace)
app.command("eval", rich_help_panel="Inspect")(evaluate)
app.command(rich_help_panel="Inspect")(replay)
app.command(rich_help_panel="Inspect")(router)
app.add_typer(threads, name="threads", rich_help_panel="Inspect")
for _builder in (new, check, draw, studio):
    app.command(rich_help_panel="Build")(_builder)
app.command(rich_help_panel="Deploy")(serve)
app.command(rich_help_panel="Deploy")(worker)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tasuki {version('tasuki')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks. It may stand anywhere.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Run, inspect and measure teams of LLM agents that hand work to each other."""
    if Path(".env").is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(".env", encoding="utf-8-sig")
        except ValueError:
            raise UsageError("The file .env is not UTF-8 text. Save it as UTF-8.") from None


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    arguments = sys.argv[1:]
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if debug := "--debug" in options:
        arguments.remove("--debug")
    with error_boundary(debug):
        typer.main.get_command(app)(arguments, prog_name="tasuki")
