"""The options that commands share, and the team, store and deps that they name."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

import tasuki
from tasuki import TasukiError, Team, TeamError, UsageError
from tasuki.cli.terminal import note
from tasuki.errors import nearest
from tasuki.models import default_model
from tasuki.stores import MemoryStore

AnyTeam = Team[Any, Any, Any]

DEFAULT_STORE = Path(".tasuki", "threads.db")
_FORMS = "file.py, file.py:name, module:name or a .yaml team file"

TeamArgument = Annotated[str, typer.Argument(metavar="TEAM", help=f"The team: {_FORMS}.", show_default=False)]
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
        help="The team's deps, or a function of no arguments that makes them.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def import_team(spec: str) -> AnyTeam:
    """The team as it is declared, for commands that do not run it."""
    if spec.lower().endswith((".yaml", ".yml")):
        return tasuki.load_team(spec)
    team = import_object(spec, default_name="team")
    if not isinstance(team, Team):
        mend = "Call its compile()." if isinstance(team, tasuki.Graph) else "Write: team = Team(agent)"
        raise UsageError(f"{spec} is of type {type(team).__name__}, not a Team. {mend}")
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


def load_deps(team: AnyTeam, spec: str | None) -> Any:
    """What `--deps` names. A function or a class is called, unless it is itself of the team's deps type."""
    wanted = team.deps_type
    if spec is None:
        if wanted is None:
            return None
        raise UsageError(
            f"This team needs deps of type {getattr(wanted, '__name__', wanted)}. "
            "Name them, or a function that makes them: --deps file.py:name"
        )
    deps = import_object(spec, default_name="deps")
    return deps() if callable(deps) and type(deps) is not wanted else deps


def import_object(spec: str, *, default_name: str) -> Any:
    """The variable that `file.py:name` or `module:name` names. Without a name, it is `default_name`."""
    source, _, name = spec.rpartition(":")
    if not (source and name.isidentifier()):  # no colon, or only a drive's
        source, name = spec, default_name
    module = _import(source)
    if not hasattr(module, name):
        kind = Team if default_name == "team" else object
        names = [key for key, value in vars(module).items() if isinstance(value, kind) and key[0] != "_"]
        advice = f"{nearest(name, names)} Name it as {source}:NAME." if names else f"Define {name} in it."
        raise UsageError(f"{source} has no variable {name!r}. {advice}")
    return getattr(module, name)


def _import(source: str) -> ModuleType:
    is_file = source.lower().endswith(".py")
    if not (Path(source).is_file() if is_file else all(part.isidentifier() for part in source.split("."))):
        problem = f"There is no file {source}." if is_file else f"Cannot load {source!r}."
        raise UsageError(f"{problem} Give {_FORMS}.")
    _search_first(Path.cwd())
    try:
        return _import_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module {source!r}. Give {_FORMS}.") from error
        kind = "" if isinstance(error, TasukiError) else f"{type(error).__name__}: "
        raise TeamError(f"{_place_of(error) or source}: {kind}{error}") from error


def _import_file(file: Path) -> ModuleType:
    """Import it once, under its own name if that is free, so that its neighbours can import it too."""
    _search_first(file.parent)
    found = importlib.util.find_spec(file.stem) if file.stem.isidentifier() and file.stem[0] != "_" else None
    if found and found.origin == str(file):
        return importlib.import_module(file.stem)
    name = f"tasuki_team_{file.stem.replace('.', '_')}"
    if getattr(sys.modules.get(name), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise UsageError("Python cannot import this file. End its name with .py, in lower case.")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _place_of(error: Exception) -> str | None:
    """The last line of the user's own code that led to `error`."""
    libraries = (sys.prefix, sys.base_prefix, str(Path(tasuki.__file__).parent), "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None
