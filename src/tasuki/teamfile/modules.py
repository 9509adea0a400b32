"""The Python code that a team file names.

Modules beside the file are imported inside a package that stands for their folder, and so are the
neighbours that they import. Two folders can then each have a `tools.py`, and `sys.path` is left alone.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from tasuki.errors import TeamError, nearest
from tasuki.tools import Tool, Toolset


class Folder:
    """Imports as a script in this folder would. It is also the finder of its package's modules."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._package = f"_tasuki_team_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._names: dict[str, str] = {}
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        sys.modules[self._package] = importlib.util.module_from_spec(spec)
        sys.meta_path.insert(0, self)

    def module(self, name: str) -> ModuleType:
        if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
            raise TeamError(f"{name!r} is not a module's name. For shop/tools.py, write shop.tools.")
        try:
            return importlib.import_module(self._qualified(name))
        except (Exception, SystemExit) as error:
            raise TeamError(self._explain(name, error).replace(f"{self._package}.", "")) from error

    def attribute(self, path: str) -> Any:
        """What `module:name` or `module.name` leads to."""
        module, _, names = path.partition(":") if ":" in path else path.rpartition(".")
        found: Any = self.module(module)
        for name in names.split("."):
            if not hasattr(found, name):
                public = [other for other in dir(found) if not other.startswith("_")]
                raise TeamError(f"{module!r} has nothing named {name!r}. {nearest(name, public)}")
            found = getattr(found, name)
        return found

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:
        qualified = name if level else self._qualified(name)
        module = builtins.__import__(qualified, globals, locals, fromlist, level)
        if qualified == name or fromlist:
            return module
        return sys.modules[f"{self._package}.{name.partition('.')[0]}"]

    def _qualified(self, name: str) -> str:
        top = name.partition(".")[0]
        if top not in self._names:
            is_private = self._is_private(top)
            if not is_private and top not in sys.modules:
                return name  # it may yet be written
            self._names[top] = f"{self._package}." if is_private else ""
        return self._names[top] + name

    def _is_private(self, top: str) -> bool:
        """Whether it is here, and a plain import would not give it. If one would, the program shares it."""
        files = [self._path / top / "__init__.py", self._path / f"{top}.py"]
        own = next((file for file in files if file.is_file()), None)
        if not own and not (self._path / top).is_dir():
            return False
        loaded = sys.modules.get(top)
        plain = loaded.__spec__ if loaded else importlib.util.find_spec(top)
        if own:
            return not (plain and plain.origin and Path(plain.origin).resolve() == own.resolve())
        return not (plain and plain.origin) and any((self._path / top).glob("*.py"))

    def _explain(self, name: str, error: BaseException) -> str:
        missing = (getattr(error, "name", None) or "").removeprefix(f"{self._package}.")
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{missing}."):
            beside = [file.stem for file in self._path.glob("*.py")]
            hint = f" {nearest(name, beside)}" if beside else ""
            return f"There is no module {name!r} beside the team file, nor is one installed.{hint}"
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if self._path in Path(f.filename).parents
        ]
        where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
        return f"Importing {name!r} raised {type(error).__name__}{where}: {error}"


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


@cache
def _folder(path: Path) -> Folder:
    return Folder(path)


def folder_of(file: Path) -> Folder:
    importlib.invalidate_caches()  # a module may have been written a moment ago
    return _folder(file.parent.resolve())


def offers_of(module: ModuleType) -> dict[str, Any]:
    """What `__all__` lists, or else its tools and its own public functions. Imported helpers are left out."""
    listed = getattr(module, "__all__", None)
    if listed is not None:
        found = {name: getattr(module, name, None) for name in listed}
        return {name: item for name, item in found.items() if callable(item) or isinstance(item, Toolset)}
    return {
        name: item
        for name, item in vars(module).items()
        if not name.startswith("_")
        and (
            isinstance(item, Tool | Toolset)
            or (inspect.isfunction(item) and item.__module__ == module.__name__)
        )
    }
