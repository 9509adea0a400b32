"""The history of a background job, and the messages that bring its outcome to the conversation."""

from __future__ import annotations

from tasuki.engine.history.children import Fork, merge_child, open_branch
from tasuki.engine.history.history import History
from tasuki.events import JobStarted, Member
from tasuki.messages import Message, ToolCall


def open_job(source: History, caller: Member, started: JobStarted) -> History:
    """Return a copy of the caller's history that shares nothing with it that either will change."""
    history = open_branch(source, started.seq).history
    history.job = started.job
    chain = (*source.callers, (*caller, started.tool))
    history.memories = {chain: open_branch(source.memory_of(caller, started.tool), started.seq).history}
    return history


def keep_job_memory(memory: History, start: History, end: History, caller: Member, tool: str) -> None:
    """Add a `remember=True` delegate's turns in a job to its `memory` in the thread."""
    before = start.memory_of(caller, tool)
    after = end.memory_of(caller, tool)
    merge_child(Fork(history=after, source=memory, length=len(before), restricted=before.restricted))


def outcome_messages(
    result: Message, arguments: str, job: int, hidden_from: tuple[Member, ...]
) -> tuple[Message, Message]:
    """Return a job's call and its result. As a pair, they meet filters and windows as any other call does."""
    call_id = f"{result.call_id}-job"
    call = Message(
        role="assistant",
        agent=result.agent,
        team=result.team,
        tool_calls=(ToolCall(id=call_id, name=result.name, arguments=arguments),),
        job=job,
        hidden_from=hidden_from,
    )
    return call, result.replace(call_id=call_id, job=job, hidden_from=hidden_from)
