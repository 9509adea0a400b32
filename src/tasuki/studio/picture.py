"""A team as the canvas shows it: boxes, arrows, the form of each, and what `check` finds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from msgspec import Struct

from tasuki import checks
from tasuki.events import END, START
from tasuki.studio.forms import DEFAULT_CONTEXTS, Field

TEAM = "team"
"""The id of the trigger, whose form holds the team's own settings."""

ArrowKind = Literal["start", "handoff", "forced", "tool", "conditional"]

_CAPTIONS = {"start": "", "handoff": "handoff", "forced": "forced", "tool": "as a tool", "conditional": "if"}
_CONTEXTS = {"full": "full conversation", "summary": "summary", "none": "task only"}
_SUMMARY_LENGTH = 160


class Box(Struct):
    id: str
    kind: Literal["trigger", "agent", "remote", "person", "step", "end"]
    name: str
    summary: str = ""
    model: str = ""
    tools: list[str] = []
    fields: list[Field] = []


class Arrow(Struct):
    id: str
    kind: ArrowKind
    source: str
    target: str
    title: str
    label: str
    fields: list[Field]


class Finding(Struct):
    severity: str
    message: str
    subject: str


class Link(NamedTuple):
    """An edge between members, by their names. `place` is its index in the file's list of its kind."""

    kind: ArrowKind
    source: str
    target: str
    place: int | None = None


class Picture:
    """It starts as the trigger alone. If it `steers`, a message joins the run under way."""

    def __init__(self, fields: list[Field] | None = None, *, steers: bool = False) -> None:
        self.steers = steers
        self.boxes = {TEAM: Box(TEAM, "trigger", "User message", fields=fields or [])}
        self.arrows: list[Arrow] = []
        self.links: dict[str, Link] = {}
        self.findings: list[Finding] = []
        self._drawn: Counter[str] = Counter()

    def add_box(
        self, kind: Any, name: str, summary: str = "", fields: Iterable[Field] = (), **details: Any
    ) -> None:
        key = box_id(name)
        self.boxes[key] = Box(key, kind, name, summary[:_SUMMARY_LENGTH], fields=[*fields], **details)

    def add_arrow(
        self, link: Link, declared: Any = None, fields: Iterable[Field] = (), label: str = ""
    ) -> None:
        """`declared` is the edge in a file or in Python. Both name their options alike."""
        if link.target == END:
            self.boxes[box_id(END)] = Box(box_id(END), "end", "End")
        route = _route(link)
        key = f"{route}/{self._drawn[route]}"
        self._drawn[route] += 1
        label = label or getattr(declared, "label", "") or _CAPTIONS[link.kind]
        context = getattr(declared, "context", None)
        if context and context != DEFAULT_CONTEXTS.get(link.kind, "full"):
            label += f" · {_CONTEXTS.get(context, 'filtered')}"
        if getattr(declared, "background", False):
            label += " · background"
        source, target = box_id(link.source), box_id(link.target)
        title = f"{self.boxes[source].name} → {self.boxes[target].name}"
        self.arrows.append(Arrow(key, link.kind, source, target, title, label, [*fields]))
        self.links[key] = link

    def add_findings(self, findings: Iterable[checks.Finding]) -> None:
        for finding in findings:
            edge = finding.edge
            subject = self.arrow_between(edge.source, edge.target, edge.kind) if edge else ""
            subject = subject or box_id(finding.agent or START)
            self.findings.append(Finding(finding.severity, _in_plain_words(finding.message), subject))

    def arrow_between(self, source: str, target: str, *kinds: Any) -> str:
        """The id of an arrow of the first of `kinds` that has one, or else nothing."""
        ids = (arrow_id(Link(arrow_kind(kind, source), source, target)) for kind in kinds)
        return next((key for key in ids if key in self.links), "")


def arrow_kind(kind: Any, source: str) -> ArrowKind:
    """A graph's fixed edge looks like a forced one: the designer chose both."""
    drawn: ArrowKind = kind if kind != "edge" else "start" if source == START else "forced"
    return drawn


def box_id(name: str) -> str:
    return TEAM if name == START else f"member/{quote(name, safe='')}"


def arrow_id(link: Link) -> str:
    """The id of the first arrow of that kind between those members."""
    return f"{_route(link)}/0"


def _in_plain_words(message: str) -> str:
    for name, words in ((START, "the user's message"), (END, "the end")):
        message = message.replace(repr(name), words).replace(name, words)
    return message.replace(" -> ", " → ")


def _route(link: Link) -> str:
    return "/".join(quote(part, safe="") for part in link[:3])
