"""Resolving annotations that are written as strings."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, get_type_hints

from tasuki.context import Context


def defining_function(function: Callable[..., Any]) -> Any:
    """Return the function whose source has the annotations, below any partial, decorator or class."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, partial):
            function = function.func
        elif inspect.isroutine(function):
            return getattr(function, "__func__", function)
        elif isinstance(function, type):
            function = function.__init__  # type: ignore[misc]
        else:
            function = type(function).__call__


def local_types(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the local names that a nested function's string annotations use.

    They exist only while the enclosing function runs, so call this as the tool is made.
    """
    source = defining_function(function)
    if "<locals>" not in getattr(source, "__qualname__", "") or not hasattr(source, "__code__"):
        return {}
    try:
        written = repr(source.__annotations__)
    except NameError:  # deferred annotations, which see enclosing names by themselves
        return {}
    scope = source.__qualname__.rpartition(".<locals>")[0]
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_qualname == scope and frame.f_globals is source.__globals__):
        frame = frame.f_back
    return {name: value for name, value in frame.f_locals.items() if name in written} if frame else {}


class Resolver:
    """Evaluates one annotation at a time, so that one which cannot be resolved spoils no other."""

    def __init__(self, function: Callable[..., Any], local_names: dict[str, Any]) -> None:
        source = defining_function(function)
        module = sys.modules.get(getattr(function, "__module__", ""))
        self._globals: dict[str, Any] = getattr(source, "__globals__", None) or getattr(
            module, "__dict__", {}
        )
        self._locals = _class_names(source, self._globals) | local_names
        self._locals |= {
            parameter.__name__: parameter for parameter in getattr(source, "__type_params__", ())
        }
        if "Context" not in self._globals:
            self._locals.setdefault("Context", Context)

    def resolve(self, annotation: Any) -> Any:
        """Evaluate an annotation, importing what its module imports only for type checkers.

        Raises:
            NameError: It uses a name that cannot be found.
        """
        while True:
            try:
                return self._evaluate(annotation, self._locals)
            except NameError as error:
                if not error.name or error.name in self._locals:
                    raise
                self._locals[error.name] = _deferred_import(self._globals, error)

    def outline(self, annotation: Any) -> Any:
        """Evaluate an annotation that no model sees, with stand-ins for unknown names and no imports."""
        names = dict(self._locals)
        while True:
            try:
                return self._evaluate(annotation, names)
            except NameError as error:
                if not error.name or error.name in names:
                    return Any
                names[error.name] = sys.modules["tasuki"] if error.name == "tasuki" else Unknown
            except Exception:
                return Any

    def _evaluate(self, annotation: Any, names: dict[str, Any]) -> Any:
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        return get_type_hints(holder, self._globals, names, include_extras=True)["hint"]


class _AnyAttribute(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, _: Any) -> Any:
        return cls


class Unknown(metaclass=_AnyAttribute):
    """Stands for a name that cannot be resolved, and for any attribute or subscript of it."""


def _class_names(function: Any, module_names: dict[str, Any]) -> dict[str, Any]:
    """Return the classes that are nested in the class of a method."""
    owner = module_names.get(getattr(function, "__qualname__", "").partition(".")[0])
    if not isinstance(owner, type):
        return {}
    return {name: value for name, value in vars(owner).items() if isinstance(value, type)}


def _deferred_import(module_names: dict[str, Any], missing: NameError) -> Any:
    """Run the import under `if TYPE_CHECKING` that binds the missing name, or raise `missing`."""
    with suppress(OSError, TypeError, KeyError, SyntaxError, ImportError):
        tree = ast.parse(inspect.getsource(sys.modules[module_names["__name__"]]))
        blocks = [n for n in tree.body if isinstance(n, ast.If) and "TYPE_CHECKING" in ast.unparse(n.test)]
        for statement in (statement for block in blocks for statement in block.body):
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            statement.names = [
                alias
                for alias in statement.names
                if (alias.asname or alias.name.split(".")[0]) == missing.name
            ]
            if statement.names:
                bound: dict[str, Any] = {}
                exec(ast.unparse(statement), module_names, bound)
                return bound[str(missing.name)]
    raise missing
