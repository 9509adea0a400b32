"""Which nodes a finished node's edges lead to."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tasuki.commands import Send
from tasuki.engine.compile.wiring import Switch
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import ask
from tasuki.errors import CallbackError, nearest
from tasuki.events import END, Target


async def targets_of(line: FrameCursor, source: str, *, switches_only: bool = False) -> list[Target]:
    """The next nodes, each with its input. `END` leads to none."""
    exits = line.exits(source)
    assert exits is not None
    targets = [] if switches_only else fixed_targets(line, source, exits.fixed)
    for switch in exits.switches:
        role = f"The router after {source!r}"
        choice = await ask(line, role, switch.router)
        if not isinstance(choice, list | tuple):
            targets.append(_target(line, source, switch, choice, role, listed=False))
        else:
            targets += [_target(line, source, switch, item, role, listed=True) for item in choice]
            targets += [] if choice else _past_empty_fan(line, switch)
    return [target for target in targets if target.node != END]


def fixed_targets(line: FrameCursor, source: str, names: tuple[str, ...]) -> list[Target]:
    return [Target(name, source, line.frame.input, line.frame.input_by) for name in names]


def _target(
    line: FrameCursor, source: str, switch: Switch, choice: Any, role: str, *, listed: bool
) -> Target:
    key = choice.node if isinstance(choice, Send) else choice
    mapping = switch.mapping or {}
    name = mapping.get(key, key) if isinstance(key, Hashable) else None
    allowed = mapping.values() if mapping else line.roster.nodes
    if name != END and (not isinstance(name, str) or name not in allowed):
        options = [str(option) for option in mapping or line.roster.nodes]
        raise CallbackError(f"{role} returned {key!r}, which leads to no node. {nearest(str(key), options)}")
    if not isinstance(choice, Send):
        return Target(name, source, line.frame.input, line.frame.input_by, listed=listed)
    try:
        return Target(name, source, line.run.plain(choice.input), sent=True, listed=listed)
    except ValueError as error:
        raise CallbackError(f"{role} sent {name!r} an input that does not fit JSON") from error


def _past_empty_fan(line: FrameCursor, switch: Switch) -> list[Target]:
    """With nothing to map over, the join still runs, on an empty list, if the mapping shows where it is."""
    workers = set((switch.mapping or {}).values()) - {END}
    exits = line.exits(worker := workers.pop()) if len(workers) == 1 else None
    return [Target(name, worker, [], ()) for name in exits.fixed] if exits else []
