"""Finding out whether a function's code refers to a class."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MOST_FUNCTIONS = 200


def mentions(function: Any, wanted: type) -> bool:
    """Return True if `function`, or a function that it refers to, names the class or holds an instance."""
    queue = [function]
    seen: set[int] = set()
    for item in queue:  # nearest first, since the search is bounded
        if item is wanted or type(item) is wanted:
            return True
        if id(item) in seen or not callable(item) or isinstance(item, type):
            continue
        seen.add(id(item))
        if len(seen) > _MOST_FUNCTIONS:
            break
        if isinstance(item, FunctionType) and wanted.__name__ in names_in(item.__code__):
            return True
        queue += _referents(item)
    return False


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that code uses, also in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _referents(item: Any) -> Iterator[Any]:
    if isinstance(item, partial):
        yield from (item.func, *item.args, *item.keywords.values())
    elif isinstance(item, FunctionType):
        yield from _used_by(item)
    else:
        owner = item.__self__ if isinstance(item, MethodType) else item
        function = item.__func__ if isinstance(item, MethodType) else type(item).__call__
        if isinstance(function, FunctionType):
            yield function
            yield from _attributes(owner, function)
        yield getattr(item, "__dict__", {}).get("__wrapped__")


def _used_by(function: FunctionType) -> Iterator[Any]:
    used = [function.__globals__.get(name) for name in names_in(function.__code__)]
    used += function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has yet to be assigned
            used.append(cell.cell_contents)
    for value in used:
        yield value
        if not isinstance(value, ModuleType) and value is not None:
            yield from _attributes(value, function)


def _attributes(owner: Any, function: FunctionType) -> Iterator[Any]:
    """Yield the attributes of `owner` that the function names, without running any property."""
    for name in names_in(function.__code__):
        yield getattr_static(owner, name, None)
