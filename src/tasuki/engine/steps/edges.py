"""Finding the nodes that a finished node's edges lead to."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tasuki.commands import Send
from tasuki.engine.compile.wiring import Switch
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.errors import CallbackError, nearest
from tasuki.events import END, Target


async def targets_of(cursor: FrameCursor, source: str, *, routers_only: bool = False) -> list[Target]:
    """Return the next nodes, each with its input. `END` leads to none."""
    exits = cursor.exits(source)
    assert exits is not None
    targets = [] if routers_only else fixed_targets(cursor, source, exits.fixed)
    for switch in exits.switches:
        choice = await call_read_only(cursor, _role(source), switch.router)
        if not isinstance(choice, list | tuple):
            targets.append(_target(cursor, source, switch, choice, listed=False))
        elif choice:
            targets += [_target(cursor, source, switch, item, listed=True) for item in choice]
        else:
            targets += _join_after_empty_map(cursor, switch)
    return [target for target in targets if target.node != END]


def fixed_targets(cursor: FrameCursor, source: str, names: tuple[str, ...]) -> list[Target]:
    value = cursor.frame.input
    return [Target(node=name, source=source, input=value.data, by=value.by) for name in names]


def _role(source: str) -> str:
    return f"The router after {source!r}"


def _target(cursor: FrameCursor, source: str, switch: Switch, choice: Any, *, listed: bool) -> Target:
    name = _node_chosen(cursor, source, switch, choice.node if isinstance(choice, Send) else choice)
    if not isinstance(choice, Send):
        value = cursor.frame.input
        return Target(node=name, source=source, input=value.data, by=value.by, listed=listed)
    try:
        return Target(
            node=name, source=source, input=cursor.run.to_json(choice.input), sent=True, listed=listed
        )
    except ValueError as error:
        raise CallbackError(f"{_role(source)} sent {name!r} an input that does not fit JSON") from error


def _node_chosen(cursor: FrameCursor, source: str, switch: Switch, key: Any) -> str:
    mapping = switch.mapping or {}
    name = mapping.get(key, key) if isinstance(key, Hashable) else None
    allowed = mapping.values() if mapping else cursor.team.nodes
    if isinstance(name, str) and (name == END or name in allowed):
        return name
    options = [str(option) for option in mapping or cursor.team.nodes]
    raise CallbackError(
        f"{_role(source)} returned {key!r}, which leads to no node. {nearest(str(key), options)}"
    )


def _join_after_empty_map(cursor: FrameCursor, switch: Switch) -> list[Target]:
    """Return the join, with an empty list as its input, if the router's mapping shows where it is."""
    workers = set((switch.mapping or {}).values()) - {END}
    if len(workers) != 1:
        return []
    worker = workers.pop()
    exits = cursor.exits(worker)
    return [Target(node=name, source=worker, input=[], by=()) for name in exits.fixed] if exits else []
