"""`tasuki studio`."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tasuki import Threads, UsageError
from tasuki.cli import loading
from tasuki.cli.evaluate import JudgeModelOption, UserModelOption
from tasuki.cli.loading import AnyTeam, DepsOption, ModelOption, StoreOption
from tasuki.cli.terminal import printable

if TYPE_CHECKING:
    import socket

    from tasuki.studio import Workspace

DEFAULT_PORT = 8484

_HOST = "127.0.0.1"


def studio(
    team: Annotated[
        str,
        typer.Argument(
            metavar="TEAM",
            help="A .yaml team file, which need not exist yet, or a team in Python, shown read-only.",
            show_default=False,
        ),
    ],
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, show_default=f"{DEFAULT_PORT}, or any free one")
    ] = None,
    model: ModelOption = None,
    store: StoreOption = None,
    deps: DepsOption = None,
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--module", metavar="NAME", help="A Python module whose tools and guardrails the page may add."
        ),
    ] = None,
    cases: Annotated[Path, typer.Option(metavar="FILE", help="The eval cases to run and add to.")] = Path(
        "cases.jsonl"
    ),
    judge_model: JudgeModelOption = None,
    user_model: UserModelOption = None,
) -> None:
    """Draw a team, talk to it and read its traces, in your browser."""
    import secrets
    import signal

    from tasuki.studio import create_studio

    token = secrets.token_urlsafe(24)
    workspace = _workspace(team, model, store, deps, cases, modules or [])
    app = create_studio(workspace, token, judge_model=judge_model, user_model=user_model)

    import uvicorn

    # Closing the terminal stops it as Ctrl+C does, so that unsaved edits are kept.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with _listen(port) as listener:
        print(f"The studio has {printable(team)} open. Ctrl+C stops it. Keep this link to yourself:")
        print(f"\n  http://{_HOST}:{listener.getsockname()[1]}/#token={token}\n", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _workspace(
    spec: str, model: str | None, store: str | None, deps: str | None, cases: Path, modules: list[str]
) -> Workspace:
    from tasuki.studio import Draft, Workspace

    @cache
    def threads() -> Threads:
        return Threads(loading.store_location(store))

    def prepare(team: AnyTeam) -> AnyTeam:
        team = loading.with_model(team, model)
        return team if store is None and loading.has_store(team) else team.override(store=threads().store)

    file = Path(spec).expanduser()
    is_file = file.suffix.lower() in (".yaml", ".yml")
    if is_file and not file.parent.is_dir():
        raise UsageError(f"There is no folder {file.parent} to keep {file.name} in.")
    if modules and not is_file:
        raise UsageError("--module is for a team file. A team that is written in Python cannot be edited.")
    return Workspace(
        Draft(file, modules) if is_file else loading.import_team(spec),
        name=file.name,
        threads=threads,
        cases=cases,
        prepare=prepare,
        model=model,
        deps=lambda team: loading.load_deps(team, deps),
    )


def _listen(port: int | None) -> socket.socket:
    import socket

    try:
        return socket.create_server((_HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
