"""Telling a script that sends its own message from a file that only declares a team."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from tasuki import TeamError

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MAY_NOT_RUN = (*_FUNCTIONS, ast.Lambda, ast.ClassDef, ast.If, ast.IfExp, ast.Match, ast.ExceptHandler)


def refuse_runs(file: str) -> None:
    """Importing such a script would call real models and tools, even to draw it."""
    try:
        statements = ast.parse(Path(file).read_bytes()).body
    except (SyntaxError, ValueError):
        return  # the import says what is wrong, and where
    bodies = {node.name: node.body for node in statements if isinstance(node, _FUNCTIONS)}
    for statement in statements:
        if any(map(_runs_a_team, _reached(statement, bodies))):
            raise TeamError(
                f"{file}, line {statement.lineno}: This would run the team each time the file is loaded. "
                'Put it under: if __name__ == "__main__":'
            )


def _reached(statement: ast.stmt, unvisited: dict[str, list[ast.stmt]]) -> Iterator[ast.Call]:
    """The calls that it makes under no condition, in the file's own functions too."""
    nodes: list[ast.AST] = [statement]
    while nodes:
        if isinstance(node := nodes.pop(), _MAY_NOT_RUN):
            continue
        match node:
            case ast.Await(ast.Call(ast.Attribute(attr="run_sync"))):
                continue  # SQLAlchemy's or AnyIO's, as ours is not awaited
            case ast.Call(ast.Name(name)):
                nodes += unvisited.pop(name, ())
            case ast.Call():
                yield node
        nodes += ast.iter_child_nodes(node)


def _runs_a_team(call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(attr="run_sync" | "resume_sync"):
            return True
        # Many things have these methods, so they count only on a name that says what it is.
        case ast.Attribute(ast.Name(owner), "run" | "stream" | "resume" | "resume_stream"):
            return owner.endswith("team")
    return False
