"""Checks on what models are told: handoffs' descriptions, and the tools that instructions name."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from functools import cache

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki.agent import Agent
from tasuki.checks.findings import EdgeRef, Finding
from tasuki.checks.flow import Flow
from tasuki.completion import FINAL_ANSWER
from tasuki.engine.compile.edges import Edge
from tasuki.errors import nearest
from tasuki.handoff import Handoff
from tasuki.tools import Toolset

_FILLER = frozenset(
    """an the and or of for with about on in any all you your are is be it this that who which please use when
    agent assistant specialist expert helpful help handle handling deal answer question request issue problem
    query querie inquiry inquirie related""".split()  # noqa: SIM905
)
# With one of these, the same words in another order say something else.
_ORDERING = frozenset(
    ["to", "from", "into", "not", "no", "but", "except", "before", "after", "over", "under"]
)
_SENTENCE_END = re.compile(r"[.!?;]\s|\n")
_NEGATION = re.compile(
    r"\b(?:not|never|no|cannot|without|only \w+ (?:can|may|has))\b|n['’]t\b", re.IGNORECASE
)
_MENTION = re.compile(
    r"(?P<verb>\b(?:[Cc]all|[Ii]nvoke)(?:ing)? (?:the )?)?(?P<tick>`)?\b(?P<name>[A-Za-z]\w*)\b(?![.@/=:-]\w)"
    r"(?P<called>\(\))?`?(?P<noun> tool\b)?",
    re.ASCII,
)


def ambiguous_handoffs(flow: Flow) -> Iterator[Finding]:
    gist = cache(_gist)
    reported: set[tuple[str | None, ...]] = set()
    for source, edges in flow.leaving.items():
        alike: dict[Hashable, list[Edge]] = defaultdict(list)
        for edge in edges:
            if edge.kind == "handoff" and isinstance(edge.declared, Handoff) and not edge.declared.when:
                alike[gist(edge.declared.description)].append(edge)
        for group in alike.values():
            if len(group) > 1 and (targets := tuple(edge.target for edge in group)) not in reported:
                reported.add(targets)
                names = " and ".join(map(repr, targets[:3])) + (" and others" if targets[3:] else "")
                message = (
                    f"The handoffs from {source!r} to {names} are described alike, so a model cannot "
                    "tell when to take which. Give each target a description that says what it alone is for."
                )
                yield Finding("warning", "ambiguous-handoffs", message, source, EdgeRef.of(group[1]))


def _gist(description: str) -> Hashable:
    """What a description says, less its filler. One telling word is enough to part two of them."""
    words = [word for word in re.findall(r"\w+|[<>+#]", description.casefold()) if word != "a"]
    stems = [word.removesuffix("s") for word in words if _FILLER.isdisjoint((word, word.removesuffix("s")))]
    return frozenset(stems) if _ORDERING.isdisjoint(stems) else tuple(stems)


class _Known:
    """The names of a team's tools."""

    def __init__(self, names: set[str]) -> None:
        self.names = names
        plain = [name for name in names if not name.startswith(TRANSFER_PREFIX)]
        self.is_misspelt = cache(lambda word: bool(difflib.get_close_matches(word, plain, n=1, cutoff=0.9)))


def missing_tools(flow: Flow, offered: Collection[str]) -> Iterator[Finding]:
    """`offered` holds the names of tools that exist, whether or not an agent has them."""
    agents = {name: member for name, member in flow.members.items() if isinstance(member, Agent)}
    own = {name: _offers(flow, name) for name in agents}
    owners = {tool: name for name in reversed(agents) for tool in own[name] if tool not in flow.members}
    known = _Known({*offered, *owners})
    for name, agent in agents.items():
        has_server = any(isinstance(tool, Toolset) for tool in flow.team.tools_of(name))
        allowed = {FINAL_ANSWER, *own[name], *flow.team.compiled.agents[name].tools}
        if not any(edge.kind == "handoff" for edge in flow.leaving[name]):
            allowed.add(tool_name(flow.team.entry, TRANSFER_PREFIX))  # the way back, which it may be offered
        named = _named_tools(agent.instructions if isinstance(agent.instructions, str) else "", known, owners)
        for tool in dict.fromkeys(named):
            is_there = tool in allowed or tool in flow.members
            if not is_there and (tool.startswith(TRANSFER_PREFIX) or not has_server):
                yield Finding("warning", "missing-tool", _lack(name, tool, own[name], owners), name)


def _lack(agent: str, tool: str, own: list[str], owners: dict[str, str]) -> str:
    message = f"The instructions of {agent!r} name the tool {tool!r}, which it does not have."
    if tool in owners and not tool.startswith(TRANSFER_PREFIX):
        message += f" {owners[tool]!r} has it."
    elif own:
        message += f" {nearest(tool, own)}"
    return f"{message} Add it, or reword them."


def _offers(flow: Flow, agent: str) -> list[str]:
    edges = [e.declared for e in flow.leaving[agent] if e.declared and e.kind in ("handoff", "tool")]
    return [offer.name for offer in (*flow.team.tools_of(agent), *edges)]


def _named_tools(instructions: str, known: _Known, owners: dict[str, str]) -> Iterator[str]:
    """The tools that instructions tell an agent to use: not those forbidden, or said to be another's."""
    for sentence in _SENTENCE_END.split(instructions):
        for found in _MENTION.finditer(sentence):
            name = found["name"]
            if _is_tool(found, known) and not _NEGATION.search(_clause(sentence, found.start())):
                owner = None if name.startswith(TRANSFER_PREFIX) else owners.get(name)
                if not (owner and re.search(rf"\b{re.escape(owner)}\b", sentence, re.IGNORECASE)):
                    yield name


def _clause(sentence: str, end: int) -> str:
    return sentence[max(end - 200, 0) : end].rpartition(",")[2]


def _is_tool(found: re.Match[str], known: _Known) -> bool:
    """Whether a word is written as a tool's name. A plain "refund" is more likely English."""
    name = found["name"]
    is_code = "_" in name
    if name in known.names:
        return bool(is_code or found["tick"] or found["called"] or found["noun"] or found["verb"])
    if not (is_code or found["tick"] or found["called"]):
        return False
    if name.startswith(TRANSFER_PREFIX) or found["verb"] or found["noun"]:
        return True
    return is_code and known.is_misspelt(name)
