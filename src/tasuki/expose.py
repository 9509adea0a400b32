"""The list of what a served team shares with its clients."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from tasuki.errors import TeamError

Names = bool | Collection[str]
"""Some names, or `True` for all."""


@dataclass(frozen=True, kw_only=True)
class Expose:
    """What a server's clients get, on every protocol, beyond the text and the names of agents and tools.

    Attributes:
        arguments: The tools whose arguments they see.
        results: The tools whose results they see.
        emitted: The tools and nodes whose `ctx.emit` data they get.
        state: The fields of the state that they see.
        writable: The fields of the state that they may also set with a message.
        page_context: Whether the `context` that a page sends is quoted to agents with the user's message.
        usage: Whether they see token counts. By default only Chat Completions reports them.
        reasoning: Whether they get models' reasoning, which may quote instructions and tools' results.
    """

    arguments: Names = False
    results: Names = False
    emitted: Names = False
    state: Names = False
    writable: Collection[str] = ()
    page_context: bool = False
    usage: bool | None = None
    reasoning: bool = False

    def __post_init__(self) -> None:
        for option in ("arguments", "results", "emitted", "state"):
            names = getattr(self, option)
            if not isinstance(names, bool):
                object.__setattr__(self, option, _checked_names(option, names, "a list of names, or True"))
        object.__setattr__(self, "writable", _checked_names("writable", self.writable, "a list of names"))
        for option in ("page_context", "usage", "reasoning"):
            if not isinstance(getattr(self, option), bool | None):
                raise TeamError(f"Expose({option}=...) takes True or False.")

    def shows_field(self, field: str) -> bool:
        return is_listed(field, self.state) or field in self.writable


def is_listed(name: str, names: Names) -> bool:
    return names if isinstance(names, bool) else name in names


def _checked_names(option: str, names: object, expected: str) -> tuple[str, ...]:
    is_list = isinstance(names, Collection) and not isinstance(names, str)
    if not is_list or not all(isinstance(name, str) for name in names):  # type: ignore[attr-defined]
        raise TeamError(f"Expose({option}=...) takes {expected}, not {names!r}.")
    return tuple(names)  # type: ignore[arg-type]
