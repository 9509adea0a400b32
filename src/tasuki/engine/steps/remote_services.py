"""What is asked of remote agents' services outside their turns: a description, or to cancel a task."""

from __future__ import annotations

import asyncio
from time import monotonic
from typing import Any

from tasuki._utils.callbacks import required_arguments, run_in_thread_if_sync
from tasuki._utils.headers import checked_headers
from tasuki.context import Context
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.frames import cursor_of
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


async def cancel_remote_tasks(root: FrameCursor, *, but_question: bool = False) -> None:
    """Stop the tasks of turns that are about to be closed, or their approvals could yet be given there.

    With `but_question`, a question to the user stays open, since their new message answers it.
    """
    for frame in [frame for frame in root.thread.frames.values() if frame.visit.remote]:
        cursor = cursor_of(root, frame)
        agent = cursor.team.nodes.get(frame.agent)
        context = frame.history.remotes.get(frame.member)
        if not (isinstance(agent, RemoteAgent) and context and context.task):
            continue
        is_answered = but_question and context.question and cursor.is_conversation
        is_own = context.thread in ("", cursor.run.journal.id)  # and not that of the thread that was forked
        if is_own and not is_answered:
            await _cancel(cursor, agent, context.task)


async def _cancel(cursor: FrameCursor, agent: RemoteAgent, task: str) -> None:
    from tasuki.remote.connection import connect
    from tasuki.remote.exchange import cancel_task

    async with connect(agent, await _headers_if_any(cursor, agent)) as connection:
        await cancel_task(connection, task)


async def _describe(cursor: FrameCursor, agent: RemoteAgent) -> None:
    from tasuki.remote.connection import read_description

    await read_description(agent, await _headers_if_any(cursor, agent))


async def _headers_if_any(cursor: FrameCursor, agent: RemoteAgent) -> dict[str, str]:
    try:
        return await headers_for(cursor, agent)
    except TasukiError:  # this user has no credentials for it, and may never need them
        return {}
