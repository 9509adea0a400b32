"""A remote agent's headers, and the description that other agents are told."""

from __future__ import annotations

import asyncio
from time import monotonic
from typing import Any

from tasuki._utils.callbacks import required_arguments, run_in_thread_if_sync
from tasuki._utils.headers import checked_headers
from tasuki.context import Context
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.errors import TasukiError
from tasuki.remote_agent import RemoteAgent


async def headers_for(cursor: FrameCursor, agent: RemoteAgent) -> dict[str, str]:
    role = f"The headers function of {agent!r}"
    if callable(agent.headers):
        headers = await call_read_only(cursor, role, _value_of, agent.headers)
    else:
        headers = {
            name: await call_read_only(cursor, role, _value_of, value)
            for name, value in agent.headers.items()
        }
    return checked_headers(headers, f"The headers of {agent!r}")


async def _value_of(ctx: Context, setting: Any) -> Any:
    if not callable(setting):
        return setting
    arguments = (ctx,) if required_arguments(setting) else ()
    return await run_in_thread_if_sync(setting, *arguments)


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
