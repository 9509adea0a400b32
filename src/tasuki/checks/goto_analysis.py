"""Where users' code may send control, read from its source without running it."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from tasuki._utils.mentions import names_in
from tasuki.handoff import Handoff
from tasuki.nodes import Node
from tasuki.tools import Tool
from tasuki.tools.signatures import innermost

ANYONE = ""
"""Stands for a target that cannot be told from the source."""

_MOST_HELPERS = 200


def targets_of(function: Any) -> set[str]:
    """The members that it, or a helper that it calls, names in `Command(goto=...)` or `ctx.run(...)`."""
    found: set[str] = set()
    queue = [*_as_functions(function)]
    promises_command = any("Command" in str(f.__annotations__.get("return")) for f in queue)
    builds_command = False
    for current in queue:  # the queue grows as it is read
        scope = _scope(current)
        if "Command" in scope or "run" in scope:
            builds_command |= "Command" in scope
            found.update(_named_targets(current, scope))
        helpers = (helper for value in scope.values() for helper in _as_functions(value))
        queue += [h for h in dict.fromkeys(helpers) if h not in queue][: _MOST_HELPERS - len(queue)]
    return found | {ANYONE} if promises_command and not builds_command else found


def _as_functions(value: Any) -> Iterator[FunctionType]:
    """The user's own function behind a tool, a partial, a method or a callable object."""
    value = innermost(value.function if isinstance(value, Tool) else value)
    if callable(value) and not isinstance(value, type):
        function = value if inspect.isroutine(value) else type(value).__call__
        function = inspect.unwrap(getattr(function, "__func__", function))
        package = (getattr(function, "__module__", None) or "").partition(".")[0]
        if (
            isinstance(function, FunctionType)
            and package != "tasuki"
            and package not in sys.stdlib_module_names
        ):
            yield function


def _scope(function: FunctionType) -> dict[str, Any]:
    """Each name that it mentions, with its value if that is a global's or a closure's."""
    scope = {name: function.__globals__.get(name) for name in names_in(function.__code__)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # it is not assigned yet
            scope[name] = None
    return scope


def _named_targets(function: FunctionType, scope: dict[str, Any]) -> Iterator[str]:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda within a longer statement
        yield ANYONE
        return
    contexts = ["ctx", *(name for name, hint in function.__annotations__.items() if "Context" in str(hint))]
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        called = ast.unparse(call.func)
        if called.rpartition(".")[2] == "Command" or called in [f"{name}.run" for name in contexts]:
            yield from _first_argument(call, scope)


def _first_argument(call: ast.Call, scope: dict[str, Any]) -> Iterator[str]:
    given = [*call.args[:1], *(k.value for k in call.keywords if k.arg in ("goto", "agent", "to", None))]
    for argument in given:
        yield from _values(argument, scope)


def _values(node: ast.expr, scope: dict[str, Any]) -> Iterator[str]:
    if isinstance(node, ast.IfExp):
        yield from (*_values(node.body, scope), *_values(node.orelse, scope))
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Handoff"):
        yield from _first_argument(node, scope)
    elif isinstance(node, ast.Constant):
        yield from [node.value] if isinstance(node.value, str) else []
    else:
        value = scope.get(node.id) if isinstance(node, ast.Name) else None
        name = (
            value.target if isinstance(value, Handoff) else value.name if isinstance(value, Node) else value
        )
        yield name if isinstance(name, str) else ANYONE
