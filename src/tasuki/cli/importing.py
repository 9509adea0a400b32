"""Importing what a command names: `file.py:name` or `module:name`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import tasuki
from tasuki import TasukiError, Team, TeamError, UsageError
from tasuki.cli.scripts import refuse_runs
from tasuki.errors import nearest

FORMS = "file.py, file.py:name, module:name or a .yaml team file"
TEAM_FILE_SUFFIXES = (".yaml", ".yml")


def import_object(spec: str, *, default_name: str) -> Any:
    """The variable that `file.py:name` or `module:name` names. Without a name, it is `default_name`."""
    source, name = _parts(spec, default_name)
    module = _import(source)
    if not hasattr(module, name):
        kind = Team if default_name == "team" else object
        names = [key for key, value in vars(module).items() if isinstance(value, kind) and key[0] != "_"]
        advice = f"{nearest(name, names)} Name it as {source}:NAME." if names else f"Define {name} in it."
        raise UsageError(f"{source} has no variable {name!r}. {advice}")
    return getattr(module, name)


def import_first(*specs: str | None) -> None:
    """Call before a team file loads. It then shares these modules, and does not import copies of its own."""
    for spec in filter(None, specs):
        _import(source_of(spec))


def source_of(spec: str) -> str:
    """The file or module, without the variable's name."""
    return _parts(spec, "")[0]


def _parts(spec: str, default_name: str) -> tuple[str, str]:
    source, _, name = spec.rpartition(":")
    is_named = source and name.isidentifier()  # a drive's colon names nothing
    return (source, name) if is_named else (spec, default_name)


def _import(source: str) -> ModuleType:
    is_file = source.lower().endswith(".py")
    if not (Path(source).is_file() if is_file else all(part.isidentifier() for part in source.split("."))):
        problem = f"There is no file {source}." if is_file else f"Cannot load {source!r}."
        raise UsageError(f"{problem} {_other_forms(source.removesuffix('.py'))}")
    if is_file:
        refuse_runs(source)
    _search_first(Path.cwd())
    try:
        return _import_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except SystemExit as error:  # were it let through, a check or an evaluation could pass unmade
        said = f" ({error.code})" if isinstance(error.code, str) else ""
        raise TeamError(
            f"{_place_of(error) or source}: This exits while the file is loaded{said}. "
            'A script\'s own work goes under: if __name__ == "__main__":'
        ) from error
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module {source!r}. {_other_forms(source)}") from error
        kind = "" if isinstance(error, TasukiError) else f"{type(error).__name__}: "
        raise TeamError(f"{_place_of(error) or source}: {kind}{error}") from error


def _other_forms(stem: str) -> str:
    files = [stem + suffix for suffix in (".py", *TEAM_FILE_SUFFIXES) if os.path.isfile(stem + suffix)]
    return f"Did you mean {files[0]}?" if files else f"Give {FORMS}."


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
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def _place_of(error: BaseException) -> str | None:
    """The last line of the user's own code that led to `error`."""
    libraries = (sys.prefix, sys.base_prefix, str(Path(tasuki.__file__).parent), "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None
