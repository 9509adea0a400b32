"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tasuki.engine.compile.edges import Edge

Code = Literal[
    "invalid",
    "unreachable",
    "forced-loop",
    "ambiguous-handoffs",
    "missing-tool",
    "missing-program",
    "unencrypted-credentials",
    "resource-clash",
    "context-undone",
    "missing-extra",
    "idle-router",
    "router-examples",
    "unknown-exposed-tool",
    "no-room-for-jobs",
]


@dataclass(frozen=True, slots=True)
class EdgeRef:
    """One of `Team.edges`."""

    source: str
    target: str
    kind: str

    @classmethod
    def of(cls, edge: Edge) -> EdgeRef:
        return cls(edge.source, edge.target or "", edge.kind)


@dataclass(frozen=True, slots=True)
class Finding:
    """An error keeps a team from being built. A warning is a likely mistake in one that runs."""

    severity: Literal["error", "warning"]
    code: Code
    message: str
    agent: str | None = None
    edge: EdgeRef | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.line else ""
        return f"{place}{self.severity}: {self.message} [{self.code}]"
