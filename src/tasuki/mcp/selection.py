"""Which of a server's tools are offered, under what names, and which need approval."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Collection
from typing import Any

from tasuki._utils.names import tool_name
from tasuki.completion import FINAL_ANSWER
from tasuki.errors import TeamError, nearest
from tasuki.tools import Approval

_MISSPELLING = 0.9  # how alike two names are if one slip tells them apart


class Selection:
    """The `prefix`, `allow`, `approval` and `idempotent` options. They use the server's own names."""

    def __init__(
        self,
        prefix: str,
        allow: Collection[str] | None,
        approval: Approval | Collection[str],
        idempotent: bool | Collection[str],
    ) -> None:
        self._prefix = prefix
        self._allow = _as_names(allow)
        self._approval = _as_names(approval)
        self._idempotent = _as_names(idempotent)

    def check(self, names: Collection[str], server: str) -> None:
        """Raise if an option names a tool that the server lacks. A misspelt `approval` guards nothing."""
        options = {"allow": self._allow, "approval": self._approval, "idempotent": self._idempotent}
        for option, chosen in options.items():
            if isinstance(chosen, frozenset) and not chosen.issubset(names):
                name = min(chosen.difference(names))
                raise TeamError(
                    f"{server} has no tool {name!r}, which {option} names. {nearest(name, names)}"
                )

    def offered_names(self, names: Collection[str], taken: Collection[str]) -> dict[str, str]:
        """Map each allowed tool to a name that is legal, and differs from the others and from `taken`."""
        allowed = [name for name in names if self._allow is None or name in self._allow]
        plain = {name: tool_name(name, self._prefix) for name in allowed}
        uses = Counter([*plain.values(), *taken, FINAL_ANSWER])
        offered = {name: tool_name(name, self._prefix, distinct=uses[plain[name]] > 1) for name in allowed}
        return {
            name: f"{new}_tool" if new in (*taken, FINAL_ANSWER) else new for name, new in offered.items()
        }

    def approval(self, name: str, names: Collection[str]) -> Approval:
        """Return a tool's `approval`. A name that is not among `names` guards any that it nearly spells."""
        if not isinstance(self._approval, frozenset):
            return self._approval  # type: ignore[no-any-return]
        unlisted = self._approval.difference(names)
        return name in self._approval or bool(difflib.get_close_matches(name, unlisted, cutoff=_MISSPELLING))

    def is_idempotent(self, name: str) -> bool:
        return name in self._idempotent if isinstance(self._idempotent, frozenset) else self._idempotent


def _as_names(choice: Any) -> Any:
    if isinstance(choice, str):
        return frozenset([choice])
    return frozenset(choice) if isinstance(choice, Collection) else choice
