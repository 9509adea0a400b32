"""What a team's routers decided, read from a store's threads and from the log of what they learned."""

from __future__ import annotations

import logging
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from tasuki import events as ev
from tasuki.evals.statistics import Share
from tasuki.models.prices import with_cost
from tasuki.routing import Router, SuspectExample
from tasuki.routing.examples import MAX_THREADS, read_if_sound
from tasuki.routing.experience import Observation, decode, log_name
from tasuki.routing.router import suspects_log
from tasuki.stores import Store
from tasuki.team import Team

_CALLS_PRICED = 200


class AgentReport(Struct, frozen=True, kw_only=True):
    """One agent's messages.

    Attributes:
        decided: Those that the router took, each of which saved a model call.
        checked: Those that it would have taken, but sent to the model as a check.
        agreed: The checks in which the model chose the same edge.
        cost_saved: In US dollars, at the mean cost of the agent's latest transfers. `None` if unknown.
        targets: How many messages it sent to each agent, the most first.
    """

    agent: str
    messages: int
    decided: int
    checked: int
    agreed: int
    cost_saved: float | None
    targets: dict[str, int]


class RouterReport(Struct, frozen=True, kw_only=True):
    """All agents' figures. `precision` is the share of the checks that passed, if there were any."""

    agents: list[AgentReport]
    precision: Share | None
    calls_saved: int
    cost_saved: float | None
    suspects: list[SuspectExample]


@dataclass
class _Tally:
    """One agent's events. `transfers` are its model's replies of the kind that a router spares."""

    targets: Counter[str] = field(default_factory=Counter)
    left_to_model: int = 0
    transfers: deque[ev.ModelReplied] = field(default_factory=lambda: deque(maxlen=_CALLS_PRICED))
    checks: list[bool] = field(default_factory=list)


async def report_routers(team: Team[Any, Any, Any], store: Store) -> RouterReport:
    """Return the report for the newest `MAX_THREADS` threads of `store`."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for thread in reversed(await store.threads(limit=MAX_THREADS)):
        _tally_events(tallies, await read_if_sound(store, thread.id))
    for _, agents in team.routing():
        for observation in decode(await store.read_log(log_name(agents.name))).values():
            _tally_check(tallies, observation)
    routed = dict.fromkeys(name for _, agents in team.routing() for name in agents.routes)
    reports = [_agent_report(name, tallies[name]) for name in routed]
    reports = [report for report in reports if report.messages]
    checks = [passed for name in routed for passed in tallies[name].checks]
    costs = [report.cost_saved for report in reports]
    return RouterReport(
        agents=reports,
        precision=Share.of(checks) if checks else None,
        calls_saved=sum(report.decided for report in reports),
        cost_saved=None if None in costs else sum(filter(None, costs), 0.0),
        suspects=await _suspects(team, store),
    )


def _tally_events(tallies: dict[str, _Tally], events: Sequence[ev.StoredEvent]) -> None:
    is_new_message = False
    for event in events:
        if isinstance(event, ev.RunStarted):
            is_new_message = True
        elif isinstance(event, ev.Routed):
            tallies[event.agent].targets[event.to] += 1
            is_new_message = False
        elif isinstance(event, ev.ModelReplied):
            tallies[event.agent].left_to_model += is_new_message
            is_new_message = False
            calls = event.message.tool_calls
            if calls and all(call.control for call in calls):
                tallies[event.agent].transfers.append(event)


def _tally_check(tallies: dict[str, _Tally], observation: Observation) -> None:
    if observation.checked is not None:
        tallies[observation.agent].checks.append(observation.label == observation.checked)


def _agent_report(agent: str, tally: _Tally) -> AgentReport:
    decided = tally.targets.total()
    costs = [with_cost(reply.usage, reply.model, reply.time).cost for reply in tally.transfers if decided]
    known = [cost for cost in costs if cost is not None]
    cost_saved = decided * statistics.fmean(known) if known else None
    return AgentReport(
        agent=agent,
        messages=decided + tally.left_to_model,
        decided=decided,
        checked=len(tally.checks),
        agreed=sum(tally.checks),
        cost_saved=cost_saved if decided else 0.0,
        targets=dict(tally.targets.most_common()),
    )


async def _suspects(team: Team[Any, Any, Any], store: Store) -> list[SuspectExample]:
    """Return the examples that look mislabelled. The embedding model is loaded only if there are examples."""
    suspects = []
    level = suspects_log.level
    suspects_log.setLevel(logging.ERROR)  # its warning would only point to this report
    try:
        for router, agents in team.routing():
            on_edges = any(route.examples for routes in agents.routes.values() for route in routes)
            if isinstance(router, Router) and (router.examples or on_edges):
                await router.prepare(agents, store)
                suspects += await router.suspect_examples()
    finally:
        suspects_log.setLevel(level)
    return list(dict.fromkeys(suspects))
