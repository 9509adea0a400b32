"""Telling whether a function that stopped part-way can safely start again.

It can if it is marked idempotent, or if its source shows that it does nothing but `ctx.run`, `ctx.call` and
plain computation: those children are recorded, and never repeated. In any doubt, a person is asked.
"""

from __future__ import annotations

import ast
import asyncio
import builtins
import inspect
import linecache
from types import FunctionType
from typing import Any

from tasuki.agent import Agent
from tasuki.commands import Command, Question, Send
from tasuki.errors import ToolError
from tasuki.handoff import Handoff
from tasuki.tools import Tool

RESTART_QUESTION = (
    "{name} stopped part-way, and can go on only by starting again. Its finished ctx.run and ctx.call steps "
    "are not repeated, but anything else that it did is. Start it again? To do so without asking, mark it "
    "idempotent: @tool(idempotent=True) on a tool, a hook or a node, or add_node(..., idempotent=True)."
)

_HARMLESS_TYPES = (Agent, Command, Handoff, Question, Send, ToolError)
_HARMLESS_BUILTINS = (
    bool,
    dict,
    enumerate,
    float,
    int,
    isinstance,
    len,
    list,
    range,
    set,
    str,
    sum,
    tuple,
    zip,
)
_HARMLESS_IN_ASYNCIO = {"TaskGroup", "create_task", "gather", "sleep", "timeout", "wait_for"}
_HARMLESS_METHODS = {"endswith", "lower", "split", "startswith", "strip", "upper"}
_HARMLESS_STATEMENTS = (
    ast.Assign,
    ast.AnnAssign,
    ast.Expr,
    ast.For,
    ast.If,
    ast.Match,
    ast.Pass,
    ast.Raise,
    ast.Return,
    ast.Try,
)

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def is_marked_idempotent(function: Any) -> bool:
    return isinstance(function, Tool) and function.idempotent


def has_no_effects(function: Any) -> bool:
    """Return True if the function's source shows no effect but through its `Context`."""
    function = function.function if isinstance(function, Tool) else function
    if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        return False
    definitions = _definitions(function)
    return bool(definitions) and all(_is_harmless(definition, function) for definition in definitions)


def _definitions(function: FunctionType) -> list[_Definition]:
    """Return the definitions that start on the function's line. Lambdas can share one."""
    code = function.__code__
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    except SyntaxError:
        return []
    found = []
    for node in ast.walk(module):
        if isinstance(node, _Definition) and getattr(node, "name", "<lambda>") == code.co_name:
            first_line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            if first_line == code.co_firstlineno:
                found.append(node)
    return found


def _is_harmless(definition: _Definition, function: FunctionType) -> bool:
    body = [definition.body] if isinstance(definition, ast.Lambda) else definition.body
    nodes = [node for statement in body for node in ast.walk(statement)]
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    parameters = inspect.signature(function).parameters.values()
    # Only the Context among a function's given arguments has a `run` or a `call`. The others are data.
    given = {parameter.name for parameter in parameters if parameter.default is parameter.empty} - assigned
    closure = inspect.getclosurevars(function).nonlocals
    names = {**vars(builtins), **function.__globals__, **closure}
    for local in (*assigned, *function.__code__.co_varnames):
        names.pop(local, None)
    return all(_is_harmless_node(node, given, names) for node in nodes)


def _is_harmless_node(node: ast.AST, given: set[str], names: dict[str, Any]) -> bool:
    if isinstance(node, ast.AsyncWith):
        return all(isinstance(item.context_expr, ast.Call) for item in node.items)
    if isinstance(node, ast.stmt):
        return isinstance(node, _HARMLESS_STATEMENTS)
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return any(ast.unparse(node).startswith((f"{name}.state.", f"{name}.state[")) for name in given)
    if isinstance(node, ast.Await):
        return isinstance(node.value, ast.Call)
    if isinstance(node, ast.Call):
        return _is_harmless_call(node.func, given, names)
    return not isinstance(node, ast.Yield | ast.YieldFrom)


def _is_harmless_call(callee: ast.expr, given: set[str], names: dict[str, Any]) -> bool:
    if isinstance(callee, ast.Name):
        return any(names.get(callee.id) is harmless for harmless in (*_HARMLESS_TYPES, *_HARMLESS_BUILTINS))
    if not isinstance(callee, ast.Attribute):
        return False
    owner = callee.value
    if isinstance(owner, ast.Constant) or callee.attr in _HARMLESS_METHODS:
        return True
    if not isinstance(owner, ast.Name):
        return False
    if owner.id in given:
        return callee.attr in ("run", "call", "emit", "send_file")
    if owner.id not in names:  # a local, which may be a task or a group of them
        return callee.attr in ("create_task", "result")
    return names[owner.id] is asyncio and callee.attr in _HARMLESS_IN_ASYNCIO
