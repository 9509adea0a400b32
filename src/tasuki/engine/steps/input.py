"""The step that checks a run's input. Parallel guardrails run beside the first model call."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import CheckInput
from tasuki.engine.steps.available_tools import available_tools
from tasuki.engine.steps.filtering import apply_standing_filters
from tasuki.engine.steps.guardrails import check_messages, check_nested_input, enforce, pending_check
from tasuki.engine.steps.head_start import HeadStart
from tasuki.engine.steps.model import prepare_call, run_agent
from tasuki.engine.steps.outcomes import deliver_outcomes


async def check_input(cursor: FrameCursor, due: CheckInput) -> None:
    step = cursor.frame.step
    if step.verdict:
        enforce(step.verdict)
        return
    if cursor.frame.child:
        verdict = await check_nested_input(cursor)
    else:
        verdict = await check_messages(cursor, due.messages, parallel=False)
        if not verdict.guardrail and any(guardrail.parallel for guardrail in cursor.options.guardrails):
            await _check_beside_model(cursor, due)
            return
    await _conclude(cursor, verdict)


async def _conclude(cursor: FrameCursor, verdict: ev.Checked) -> None:
    if cursor.thread.jobs and not (verdict.guardrail or cursor.frame.child):
        await deliver_outcomes(cursor)
    cursor.record(verdict)
    enforce(verdict)


async def _check_beside_model(cursor: FrameCursor, due: CheckInput) -> None:
    check = asyncio.create_task(check_messages(cursor, due.messages, parallel=True))
    head_start = None
    token = pending_check.set(check)
    try:
        try:
            with suppress(Exception):  # the agent's own turn will meet it again, if the input passes
                head_start = await _start_first_call(cursor, due)
        finally:
            pending_check.reset(token)
        await _conclude(cursor, await check)
        if head_start:
            await apply_standing_filters(cursor)
            await run_agent(cursor, cursor.agent.agent, head_start)
    finally:
        check.cancel()
        await asyncio.gather(check, return_exceptions=True)
        if head_start:
            await head_start.discard()


async def _start_first_call(cursor: FrameCursor, due: CheckInput) -> HeadStart | None:
    """Start the call only if the agent's model would be sent this input as it is."""
    frame = cursor.frame
    is_plain = all(message.agent is None and not message.tool_calls for message in due.messages)
    if cursor.thread.holder or not isinstance(cursor.node, Agent) or not is_plain:
        return None
    compiled = cursor.agent
    depends_on_input = compiled.router or cursor.options.router or compiled.agent.tool_search
    if depends_on_input or cursor.thread.jobs or frame.history.filters(frame.member):
        return None
    call = await prepare_call(cursor, compiled, await available_tools(cursor, compiled), due.messages)
    if call is None:
        return None
    on_record = call.request.replace(messages=call.request.messages[: -len(due.messages)])
    return HeadStart(cursor, call, on_record)
