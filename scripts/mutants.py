"""Small wrong changes to a module's functions, each of which a test ought to notice."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

_BOUNDS = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_SIGNS = {ast.Add: ast.Sub, ast.Sub: ast.Add}

_Change = tuple[ast.stmt | ast.expr, ast.AST]


@dataclass(frozen=True)
class Mutant:
    """The node `old` of a file's `tree`, replaced by `new`. It runs when `line` of `function` does."""

    path: Path
    tree: ast.Module
    function: str
    line: int
    old: ast.AST
    new: ast.AST

    def __str__(self) -> str:
        old = " ".join(ast.unparse(self.old).split())
        new = " ".join(ast.unparse(self.new).split())
        return f"{self.path.name} {self.function}: {old} -> {new}"

    def compiled(self) -> Iterator[CodeType]:
        """Yield the code of every function in the changed file."""
        changed = copy.deepcopy(self.tree, {id(self.old): ast.copy_location(self.new, self.old)})
        yield from _within(compile(ast.fix_missing_locations(changed), self.path, "exec"))


def mutants_of(path: Path) -> Iterator[Mutant]:
    tree = ast.parse(path.read_text())
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for owner in (tree, *classes):
        for function in owner.body:
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                for node in _nodes(function.body):
                    for old, new in (*_skips(node), *_slips(node)):
                        yield Mutant(path, tree, function.name, old.lineno, old, new)


def _nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in body:
        if not isinstance(statement, ast.Assert):
            yield from ast.walk(statement)


def _skips(node: ast.AST) -> Iterator[_Change]:
    """Leave out a statement or a condition."""
    match node:
        case ast.Expr(value=ast.Call() | ast.Await()) | ast.AugAssign() | ast.Delete() | ast.Raise():
            yield node, ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield node, ast.Pass()
        case ast.If(test=test) | ast.IfExp(test=test):
            yield test, ast.Constant(True)
            yield test, ast.Constant(False)
        case ast.comprehension(ifs=[test]):
            yield test, ast.Constant(True)
        case ast.BoolOp(op=op, values=values):
            for dropped in values:
                rest = [value for value in values if value is not dropped]
                yield node, ast.BoolOp(op, rest) if len(rest) > 1 else rest[0]


def _slips(node: ast.AST) -> Iterator[_Change]:
    """Get a bound, a sign or a flag wrong, or forget a copy."""
    match node:
        case ast.Compare(left=left, ops=[op], comparators=right) if type(op) in _BOUNDS:
            yield node, ast.Compare(left, [_BOUNDS[type(op)]()], right)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _SIGNS:
            yield node, ast.BinOp(left, _SIGNS[type(op)](), right)
        case ast.Constant(value=bool(value)):
            yield node, ast.Constant(not value)
        case ast.Call(func=ast.Attribute(attr="copy", value=original), args=[]):
            yield node, original


def _within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _within(constant)
