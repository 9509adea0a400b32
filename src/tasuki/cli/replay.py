"""`tasuki replay`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tasuki import Threads
from tasuki._utils.blocking import block_on
from tasuki.cli.exits import ExitCode
from tasuki.cli.importing import import_first
from tasuki.cli.loading import (
    AnyTeam,
    DepsOption,
    ModelOption,
    StoreOption,
    TeamArgument,
    import_team,
    load_deps,
    open_threads,
    with_model,
)
from tasuki.cli.options import JsonOption, LimitOption, limits_of, read_text
from tasuki.cli.scores import progress_bar
from tasuki.cli.terminal import one_line, print_json, print_text
from tasuki.tracing.formatting import counted

if TYPE_CHECKING:
    from tasuki.evals import Replay

_SQLITE_HEADER = b"SQLite format 3\0"
_WIDTH = 300


def replay(
    team: TeamArgument,
    threads: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[THREADS]...",
            help="Threads' ids, files from 'tasuki threads export', or a whole store.",
            show_default="all in the store",
        ),
    ] = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only a store's newest N threads.")
    ] = None,
    text: Annotated[
        bool, typer.Option("--text", help="Count an answer in other words as a divergence.")
    ] = False,
    concurrency: Annotated[
        int, typer.Option("--concurrency", "-j", min=1, help="Threads to run at once.")
    ] = 8,
    store: StoreOption = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    deps: DepsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run stored threads against a changed team, and show where each first diverges.

    Tools give their recorded results: none is run, and no store is written to.
    """
    from tasuki import evals

    import_first(deps)
    declared = import_team(team)
    copies = Threads()
    names: Sequence[str | None] = threads or [None]
    for name in names:
        _collect(copies, name, store=store, team=declared, last=last)
    ids = [info.id for info in block_on(copies.list())]
    with with_model(declared, model) as opened, progress_bar(len(ids), "diverged") as advance:
        replaying = evals.replay(
            opened,
            sorted(ids),
            threads=copies,
            compare_text=text,
            concurrency=concurrency,
            deps=load_deps(opened, deps),
            limits=limits_of(limit),
            on_replay=lambda done: advance(done.divergence is not None),
        )
        replays = block_on(replaying)
    if as_json:
        print_json(replays)
    else:
        _print_replays(replays)
    if any(done.divergence for done in replays):
        raise typer.Exit(ExitCode.FAILED)


def _collect(
    copies: Threads, name: str | None, *, store: str | None, team: AnyTeam, last: int | None
) -> None:
    """Copy into `copies` the threads that one argument names. `None` names the whole store."""
    if name and _is_store(name):
        store = name
        name = None
    elif name and os.path.isfile(name):
        block_on(copies.import_(read_text(name), into=name))
        return
    with open_threads(store, team) as source:
        ids = [name] if name else [info.id for info in block_on(source.list(limit=last))]
        for thread in ids:
            if not block_on(copies.store.info(thread)):
                block_on(copies.import_(block_on(source.export(thread))))


def _is_store(name: str) -> bool:
    if name.startswith(("postgresql://", "postgres://")):
        return True
    if not os.path.isfile(name):
        return False
    with Path(name).open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _print_replays(replays: Sequence[Replay]) -> None:
    diverged = 0
    for done in replays:
        found = done.divergence
        if found is None:
            continue
        diverged += 1
        print_text(
            f"{one_line(done.thread)} diverges in turn {found.turn} of {done.turns}, at event {found.seq}"
        )
        print_text(f"  message   {one_line(found.message, _WIDTH)}")
        print_text(f"  recorded  {one_line(found.recorded, _WIDTH)}")
        print_text(f"  replayed  {one_line(found.replayed, _WIDTH)}\n")
    summary = f"{diverged} of {counted(len(replays), 'thread')} diverged."
    reworded = sum(done.reworded for done in replays)
    if reworded:
        summary += f" {counted(reworded, 'turn')} took the same steps in other words; --text shows where."
    print_text(summary)
