"""Findings on routers and tool search. No embedding model is loaded."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec

from tasuki.checks.findings import Finding
from tasuki.checks.flow import Flow
from tasuki.errors import MissingExtra, nearest
from tasuki.routing import Router
from tasuki.routing.training_data import labels_for

_PACKAGES = ("numpy", "onnxruntime", "threadpoolctl", "tokenizers")


def routing_mistakes(flow: Flow) -> Iterator[Finding]:
    routing = flow.team.routing()
    searchers = [name for name, compiled in flow.team.compiled.agents.items() if compiled.agent.tool_search]
    embeds = searchers or any(isinstance(router, Router) for router, _ in routing)
    if embeds and not all(map(find_spec, _PACKAGES)):
        error = MissingExtra("Tool search" if searchers else "The router", "router")
        yield Finding("warning", "missing-extra", str(error), searchers[0] if searchers else None)
    if flow.team.compiled.settings.router and not routing and not searchers:
        yield Finding("warning", "idle-router", "The team has a router, but no handoff to choose.")
    yield from _misnamed_examples(flow)


def _misnamed_examples(flow: Flow) -> Iterator[Finding]:
    routing = flow.team.routing()
    for router in dict.fromkeys(router for router, _ in routing if isinstance(router, Router)):
        groups = [agents for other, agents in routing if other is router]
        targets = [route.target for agents in groups for routes in agents.routes.values() for route in routes]
        for name in dict.fromkeys(example.agent for example in router.examples):
            labels = max((labels_for(agents, name) for agents in groups), key=len)
            if len(labels) > 1:
                problem = f"to which several handoffs lead. Label them {' or '.join(map(repr, labels))}."
            elif not labels:
                problem = f"to which no handoff leads. {nearest(name, targets)}"
            else:
                continue
            yield Finding("warning", "router-examples", f"The router has examples for {name!r}, {problem}")
