"""The options that commands share, and the team, store and deps that they name."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import tasuki
from tasuki import Team, ThreadNotFound, Threads, UsageError
from tasuki._utils.blocking import block_on
from tasuki.cli.importing import FORMS, TEAM_FILE_SUFFIXES, import_object
from tasuki.cli.terminal import note, stdout_reserved
from tasuki.models import default_model
from tasuki.stores import MemoryStore

AnyTeam = Team[Any, Any, Any]

DEFAULT_STORE = Path(".tasuki", "threads.db")

TeamArgument = Annotated[str, typer.Argument(metavar="TEAM", help=f"The team: {FORMS}.", show_default=False)]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="PROVIDER:NAME", help="Use this model for every agent."),
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="PATH|URL",
        help="A SQLite file or a postgresql:// URL for threads.",
        show_default=f"the team's, else TASUKI_STORE, else {DEFAULT_STORE}",
    ),
]
DepsOption = Annotated[
    str | None,
    typer.Option(
        "--deps",
        metavar="MODULE:NAME",
        help="The team's deps, or a function that makes them, of no arguments or of (owner, metadata).",
    ),
]
TeamOption = Annotated[
    str | None, typer.Option("--team", metavar="TEAM", help="Use this team's store, if it names one.")
]


def is_team_file(spec: str) -> bool:
    return spec.lower().endswith(TEAM_FILE_SUFFIXES)


def import_team(spec: str) -> AnyTeam:
    """The team as it is declared, for commands that do not run it."""
    if is_team_file(spec):
        return tasuki.load_team(spec)
    team = import_object(spec, default_name="team")
    if not isinstance(team, Team):
        advice = "Call its compile()." if isinstance(team, tasuki.Graph) else "Write: team = Team(agent)"
        raise UsageError(f"{spec} is of type {type(team).__name__}, not a Team. {advice}")
    return team


def open_team(spec: str, *, model: str | None = None, store: str | None = None) -> AnyTeam:
    """The team ready to run: every agent has a model, and threads are kept."""
    return with_store(with_model(import_team(spec), model), store)


def with_model(team: AnyTeam, model: str | None) -> AnyTeam:
    if model:
        return team.override(model=model)
    if not team.needs_model:
        return team
    if chosen := default_model():
        note(f"No model is named, so using {chosen}, whose key is set. --model chooses another.")
    else:
        from tasuki.models.local import DEFAULT_MODEL

        chosen = f"local:{DEFAULT_MODEL}"
        note(f"No key is set, so using the embedded model, {chosen}. --model chooses another.")
    return team.override(default_model=chosen)


def has_store(team: AnyTeam) -> bool:
    return not isinstance(team.threads.store, MemoryStore)


def with_store(team: AnyTeam, store: str | None) -> AnyTeam:
    return team if store is None and has_store(team) else team.override(store=store_location(store))


def store_location(store: str | None, *, create: bool = True) -> str:
    """`store`, else TASUKI_STORE, else the default file, whose folder is made if `create`."""
    if store is not None:
        return store
    if named := os.environ.get("TASUKI_STORE"):
        return named
    if create and not DEFAULT_STORE.parent.exists():
        DEFAULT_STORE.parent.mkdir(mode=0o700, exist_ok=True)
        # Conversations are private, and must not be committed by accident.
        DEFAULT_STORE.with_name(".gitignore").write_text("*\n")
    return str(DEFAULT_STORE)


@contextmanager
def open_threads(store: str | None, team: AnyTeam | str | None, *, create: bool = False) -> Iterator[Threads]:
    """The threads that `--store` and `--team` name."""
    with stdout_reserved():
        team = import_team(team) if isinstance(team, str) else team
    is_own = store is None and team is not None and has_store(team)
    opened = team.threads if team and is_own else Threads(store_location(store, create=create))
    try:
        yield opened
    except ThreadNotFound as error:
        raise UsageError(f"{error} {where_looked(store, is_team_named=team is not None)}".strip()) from error
    finally:
        block_on(opened.aclose())


def where_looked(store: str | None, *, is_team_named: bool) -> str:
    """Why a store may be the wrong one."""
    if store is not None:
        return "" if "://" in store or Path(store).expanduser().exists() else f"There is no file {store}."
    if is_team_named:
        return ""
    place = "the store that TASUKI_STORE names" if os.environ.get("TASUKI_STORE") else DEFAULT_STORE
    return f"This looked in {place}. If your team names a store of its own, add --team TEAM."


def load_deps(team: AnyTeam, spec: str | None, metadata: Mapping[str, Any] | None = None) -> Any:
    """The deps that `--deps` names, for a thread with that metadata."""
    if spec is None:
        if (wanted := team.deps_type) is None:
            return None
        raise UsageError(
            f"This team needs deps of type {getattr(wanted, '__name__', wanted)}. "
            "Name them, or a function that makes them: --deps file.py:name"
        )
    owner = metadata.get("owner") if metadata else None
    owner = owner if isinstance(owner, str) else None
    make = deps_factory(team, spec)
    try:
        made = make(owner, dict(metadata or {}))
        return block_on(made) if inspect.iscoroutine(made) else made
    except Exception as error:
        advice = "" if owner else " If it needs an owner, start the thread with --metadata owner=NAME."
        raise UsageError(f"--deps {spec} raised {type(error).__name__}: {error}.{advice}") from error


def deps_factory(team: AnyTeam, spec: str) -> Callable[[str | None, dict[str, Any]], Any]:
    """Any form of `--deps`, as the function of (owner, metadata) that a server takes."""
    named = import_object(spec, default_name="deps")
    if not callable(named) or type(named) is team.deps_type:
        return lambda owner, metadata: named
    if _accepts(named, owner=None, metadata={}):
        return lambda owner, metadata: named(owner=owner, metadata=metadata)
    if _accepts(named):
        return lambda owner, metadata: named()
    if _accepts(named, None, {}) and not isinstance(named, type):  # a class's two fields are other things
        return lambda owner, metadata: named(owner, metadata)
    raise UsageError(f"--deps {spec} must take no arguments, or (owner, metadata).")


def _accepts(function: Callable[..., Any], *values: Any, **named: Any) -> bool:
    try:
        bound = inspect.signature(function).bind(*values, **named)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature, such as dict
        return not (values or named)
    return named.keys() <= bound.arguments.keys()  # and not swallowed by **options
