"""A remote agent's headers, and the description that other agents are told."""

from __future__ import annotations

import asyncio
from functools import partial
from time import monotonic

from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.headers import checked_headers
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.errors import TasukiError
from tasuki.remote_agent import RemoteAgent


async def headers_for(cursor: FrameCursor, agent: RemoteAgent) -> dict[str, str]:
    if not callable(agent.headers):
        return dict(agent.headers)
    role = f"The headers function of {agent!r}"
    headers = await call_read_only(cursor, role, partial(run_in_thread_if_sync, agent.headers))
    return checked_headers(headers, f"What the headers function of {agent!r} returns")


async def describe_remote_agents(cursor: FrameCursor) -> None:
    """Read the cards that the team's tools and handoffs take their descriptions from."""
    team = cursor.team
    due = [agent for agent in team.undescribed if not agent.summary and agent.known.retry_at <= monotonic()]
    await asyncio.gather(*(_describe(cursor, agent) for agent in due))
    if any(agent.summary for agent in team.undescribed):
        team.refresh_descriptions()


async def _describe(cursor: FrameCursor, agent: RemoteAgent) -> None:
    from tasuki.remote.connection import read_description

    try:
        headers = await headers_for(cursor, agent)
    except TasukiError:  # this user has no credentials for it, and may never need them
        headers = {}
    await read_description(agent, headers)
