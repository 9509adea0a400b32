"""`tasuki threads`: list and look after stored threads."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from time import time
from typing import Annotated, Literal

import typer

from tasuki import Human, UsageError
from tasuki._utils.blocking import block_on
from tasuki._utils.schema import to_text
from tasuki.cli.asking import describe, job_text
from tasuki.cli.exits import ExitCode
from tasuki.cli.loading import (
    StoreOption,
    TeamArgument,
    TeamOption,
    import_team,
    open_threads,
    where_looked,
    with_store,
)
from tasuki.cli.options import JsonOption, MetadataOption, ThreadArgument, age_of, metadata_of, read_text
from tasuki.cli.terminal import (
    YELLOW,
    json_escaped,
    note,
    one_line,
    print_bytes,
    print_columns,
    print_json,
    print_text,
    printable,
)
from tasuki.events import Status
from tasuki.tracing.formatting import counted, duration

threads = typer.Typer(help="List stored threads, and look after them.")

_LISTED = 50

StatusOption = Annotated[Status | None, typer.Option(help="Only these. Paused and held ones need a person.")]
CountOption = Annotated[int, typer.Option("--limit", "-n", min=0, max=10**9, help="How many; 0 for all.")]
IntoOption = Annotated[str | None, typer.Option(metavar="ID", help="The new thread's id.")]


@threads.command("list")
def list_threads(
    status: StatusOption = None,
    metadata: MetadataOption = None,
    limit: CountOption = _LISTED,
    store: StoreOption = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """List threads, the latest first."""
    wanted = metadata_of(metadata)
    with open_threads(store, team) as opened:
        found = block_on(opened.list(status=status, metadata=wanted, limit=limit + 1 if limit else None))
    shown = found[: limit or None]
    if as_json:
        print_json(shown)
    elif shown:
        rows = [
            (t.id, t.status, t.agent, f"{duration(time() - t.updated)} ago", one_line(t.title)) for t in shown
        ]
        print_columns(("THREAD", "STATUS", "AGENT", "UPDATED", "FIRST MESSAGE"), rows, right={3})
    else:
        why = where_looked(store, is_team_named=team is not None)
        note(f"No {'such ' if status or metadata else ''}threads. {why}".strip())
        for key, value in wanted.items():
            if type(value) in (int, float):
                pair = shlex.quote(f'{key}="{value}"')
                note(f"{value} was read as a number. To find it as text: --metadata {pair}")
    if len(found) > len(shown):
        note("There are more. --limit 0 lists them all.")


@threads.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context,
    status: StatusOption = None,
    metadata: MetadataOption = None,
    limit: CountOption = _LISTED,
    store: StoreOption = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    if context.invoked_subcommand is None:
        list_threads(status, metadata, limit, store, team, as_json)
    elif status or metadata or limit != _LISTED or store or team or as_json:
        # Were they ignored, the wrong thread could be deleted.
        raise UsageError(f"Put options after the command: tasuki threads {context.invoked_subcommand} ...")


@threads.command()
def show(
    thread: ThreadArgument, store: StoreOption = None, team: TeamOption = None, as_json: JsonOption = False
) -> None:
    """Print a thread's conversation, and what it waits for."""
    with open_threads(store, team) as opened:
        messages = block_on(opened.messages(thread))
        result = block_on(opened.result(thread))
    if as_json:
        print_json([message.replace(native=None) for message in messages])
        return
    for message in messages:
        if message.role != "tool" and (message.content or message.attachments):
            text = " ".join([*(f"[{a.name or a.media_type}]" for a in message.attachments), message.content])
            print(printable(f"{message.agent or message.role}: {text}").replace("\n", "\n  "), flush=True)
    for job in result.jobs:
        note(job_text(job))
    for pending in result.pending:
        if pending.job or result.status == "paused":
            note(f"{'Waiting' if pending.job else 'Paused'} ({pending.id}): {describe(pending)}", YELLOW)


@threads.command()
def wait(thread: ThreadArgument, store: StoreOption = None, team: TeamOption = None) -> None:
    """Wait until no run or job is at work on a thread, in any process, and print its last answer."""
    with open_threads(store, team) as opened:
        result = block_on(opened.wait(thread))
    if result.status == "done":
        print_text("" if result.output is None else to_text(result.output))
    for job in result.jobs:
        note(job_text(job) if job.status == "paused" else f"Job {job.id} has no process. Resume the thread.")
    if result.status != "done":
        note(f"{thread} is {'crashed' if result.status == 'running' else result.status}.")
    if result.status not in ("done", "paused", "held"):
        raise typer.Exit(ExitCode.FAILED)
    if result.status != "done" or result.jobs:
        raise typer.Exit(ExitCode.WAITING)


@threads.command()
def post(
    team: TeamArgument,
    thread: ThreadArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The words, or - for standard input.")],
    author: Annotated[str | None, typer.Option(metavar="NAME", show_default="who holds the thread")] = None,
    store: StoreOption = None,
) -> None:
    """Add a person's words to a thread."""
    with with_store(import_team(team), store) as opened:
        block_on(opened.post(thread, read_text(text) if text == "-" else text, author=author))
    note(f"Posted to {thread}.")


@threads.command()
def transfer(
    team: TeamArgument,
    thread: ThreadArgument,
    to: Annotated[str, typer.Argument(metavar="TO", help="A member of the team.")],
    message: Annotated[
        str | None, typer.Option("--note", metavar="TEXT", help="What the agent is told.")
    ] = None,
    human: Annotated[
        bool, typer.Option("--human", help="TO is a person whom the team does not list.")
    ] = False,
    context: Annotated[
        Literal["full", "summary", "none"] | None,
        typer.Option(help="What the agent may see. By default, what the team's edges to it allow."),
    ] = None,
    via: Annotated[
        str | None,
        typer.Option(metavar="AGENT", help="If those edges differ, the source of the one to follow."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Give a thread to a person, stopping any run, or hand it back to an agent."""
    with with_store(import_team(team), store) as opened:
        is_listed = isinstance(opened.members.get(to), Human)
        target = Human(to) if human and not is_listed else to
        block_on(opened.transfer(thread, target, note=message, context=context, via=via))
    note(f"{to} has {thread}.")


@threads.command()
def cancel(
    thread: ThreadArgument,
    job: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop only this job.")] = None,
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Stop a thread's run and its background jobs, in whatever process."""
    with open_threads(store, team) as opened:
        info = block_on(opened.store.info(thread))
        if block_on(opened.cancel(thread, job=job)):
            has_jobs = info and (info.jobs or info.pending)
            work = f"job {job}" if job else "the work" if has_jobs else "the run"
            note(f"Cancelled {work} on {thread}.")
        elif job:
            raise UsageError(f"{thread} has no open job {job}. 'tasuki threads show' lists its jobs.")
        elif block_on(opened.info(thread)).status == "crashed":
            note(f"{thread} is not running: its process has died. Resume it, or send it a message.")
        else:
            note(f"{thread} is not running.")


@threads.command()
def fork(
    thread: ThreadArgument,
    at: Annotated[int | None, typer.Option(metavar="EVENT", help="The last event to copy.")] = None,
    into: IntoOption = None,
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Copy a thread, and print the copy's id. The copy can repeat effects that came after --at."""
    with open_threads(store, team) as opened:
        print(printable(block_on(opened.fork(thread, at, into=into))))


@threads.command()
def export(
    thread: ThreadArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file to write.")] = None,
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Print a thread as JSON lines."""
    with open_threads(store, team) as opened:
        exported = json_escaped(block_on(opened.export(thread))).encode()
    if output is None:
        print_bytes(exported)
        return
    if output.exists():
        raise UsageError(f"{output} already exists. Choose another name, or remove it.")
    with open(output, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(exported)


@threads.command("import")
def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An export, or - for standard input.")],
    into: IntoOption = None,
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Store an exported thread, and print its id. It never overwrites one."""
    exported = read_text(file)
    with open_threads(store, team, create=True) as opened:
        print(printable(block_on(opened.import_(exported, into=into))))


@threads.command()
def delete(
    ids: Annotated[list[str], typer.Argument(metavar="THREAD...", help="The threads' ids.")],
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Erase threads for good."""
    with open_threads(store, team) as opened:
        found = {block_on(opened.info(thread)).id for thread in ids}  # a mistyped id deletes nothing
        for thread in found:
            block_on(opened.delete(thread))
    note(f"Deleted {counted(len(found), 'thread')}.")


@threads.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Unchanged for this long: 12h, 30d, 8w.")],
    status: Annotated[
        Literal["done", "failed", "cancelled", "paused", "held", "crashed", "running", "any"],
        typer.Option(help="Which threads may go."),
    ] = "done",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would go.")] = False,
    store: StoreOption = None,
    team: TeamOption = None,
) -> None:
    """Erase old threads for good, and print their ids."""
    age = age_of(older_than)
    kind = None if status == "any" else status
    with open_threads(store, team) as opened:
        if dry_run:
            gone = [t.id for t in block_on(opened.list(status=kind, before=time() - age.total_seconds()))]
        else:
            gone = block_on(opened.prune(age, status=kind))
    for thread in gone:
        print(printable(thread))
    note(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(gone), 'thread')}.")
