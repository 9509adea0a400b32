"""A task's record as its caller may see it: a status, artifacts and a history."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec
from a2a import types as a2a
from a2a.helpers import new_data_part

from tasuki import events as ev
from tasuki.result import answer_citations
from tasuki.server.a2a.records import TaskRecord, message_id_of
from tasuki.server.errors import failure_of
from tasuki.server.exposure import public_state
from tasuki.server.history import messages_in
from tasuki.server.schemas import File, HistoryMessage, PendingCall
from tasuki.server.service import Service
from tasuki.stores import ThreadInfo
from tasuki.usage import Usage

ANSWER = "answer"
"""The id of the artifact that holds a task's answer."""

_HELD = "A person has the conversation."


async def public_task(service: Service, record: TaskRecord) -> a2a.Task:
    conversation = list(messages_in(record.events, service.files_url(record.info.id)))
    files = [file for said in conversation for file in said.files]
    task = a2a.Task(
        id=record.id,
        context_id=record.context,
        status=a2a.TaskStatus(state=record.state, message=await _status_message(service, record)),
        artifacts=[*_answer(record), *map(file_artifact, files)],
        history=_history(record, conversation, service.caller.id),
        metadata=as_metadata(await _details(service, record)),
    )
    task.status.timestamp.FromMilliseconds(milliseconds_of(record))
    return task


async def awaited_calls(service: Service, record: TaskRecord) -> list[PendingCall]:
    """Return what a paused task waits for. A background job's calls do not hold it up."""
    return [call for call in await service.pending(record.info) if not call.job]


def milliseconds_of(record: TaskRecord) -> int:
    """Return the time of the task's status."""
    return int(record.last_change.time * 1000)


def file_artifact(file: File) -> a2a.Artifact:
    part = a2a.Part(url=file.url, filename=file.name, media_type=file.media_type)
    return a2a.Artifact(artifact_id=f"file-{file.id}", name=file.name, parts=[part])


def agent_message(record: TaskRecord, seq: int, *parts: a2a.Part) -> a2a.Message:
    return _message(record, a2a.Role.ROLE_AGENT, f"{record.start.run}-{seq}", *parts)


def as_metadata(details: object) -> dict[str, Any]:
    return {"tasuki": _plain(details)}


def _message(record: TaskRecord, role: a2a.Role, message_id: str, *parts: a2a.Part) -> a2a.Message:
    return a2a.Message(
        message_id=message_id, task_id=record.id, context_id=record.context, role=role, parts=parts
    )


def _plain(value: object) -> Any:
    """Return the value as protobuf takes it, which is without NaN."""
    return msgspec.json.decode(msgspec.json.encode(value))


def _part(value: object) -> a2a.Part:
    if isinstance(value, str):
        return a2a.Part(text=value)
    return new_data_part(_plain(value), "application/json")


async def _status_message(service: Service, record: TaskRecord) -> a2a.Message | None:
    ending = record.ending
    if ending is None:
        return None
    if record.status == "paused":
        pending = await awaited_calls(service, record)
        return agent_message(
            record, ending.seq, _part(_prompt(pending)), _part({"pending": _listed(pending)})
        )
    if record.status == "held":
        last = record.events[-1]
        return agent_message(record, last.seq, _part(last.text if type(last) is ev.Posted else _HELD))
    failure = failure_of(ending) if record.status == "failed" else None
    return agent_message(record, ending.seq, _part(failure.problem.message)) if failure else None


def _listed(pending: list[PendingCall]) -> list[dict[str, Any]]:
    return [call.model_dump() | {"may_approve": call.may_approve} for call in pending]


def _prompt(pending: list[PendingCall]) -> str:
    lines = [call.prompt for call in pending]
    if len(pending) == 1 and pending[0].kind != "question":
        may_approve = pending[0].may_approve
        lines.append(
            'Reply "approve" or "reject".' if may_approve else 'Wait for an operator, or reply "reject".'
        )
    return "\n".join(lines)


def _answer(record: TaskRecord) -> Iterator[a2a.Artifact]:
    output = record.ending.output if record.ending else None
    if record.status != "done" or output is None:
        return
    replies = [event for event in record.events if type(event) is ev.ModelReplied and not event.draft]
    citations = answer_citations(replies[-1:], output)
    metadata = as_metadata({"citations": citations}) if citations else None
    yield a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[_part(output)], metadata=metadata)


def _history(record: TaskRecord, conversation: list[HistoryMessage], caller: str | None) -> list[a2a.Message]:
    arrivals = (event for event in record.events if isinstance(event, ev.RunStarted | ev.Steered))
    ids = {event.seq: message_id_of(event) for event in arrivals}
    messages = list(_own_decisions(record, caller))
    for said in conversation:
        if said.role == "user":
            message_id = ids.get(said.seq) or f"{record.start.run}-{said.seq}"
            messages.append((said.seq, _message(record, a2a.Role.ROLE_USER, message_id, _part(said.text))))
        elif said.text:
            messages.append((said.seq, agent_message(record, said.seq, _part(said.text))))
    return [message for _, message in sorted(messages, key=lambda pair: pair[0])]


def _own_decisions(record: TaskRecord, caller: str | None) -> Iterator[tuple[int, a2a.Message]]:
    """Yield a message for each resume in which the caller decided. What others gave a call is private."""
    parts: dict[tuple[int, str], list[a2a.Part]] = {}
    resume = (0, "")
    for event in record.events:
        if type(event) is ev.RunResumed:
            resume = (event.seq, message_id_of(event) or event.run)
        elif type(event) is ev.Decided and event.by == caller and not event.expired:
            parts.setdefault(resume, []).append(
                _part(event.value if event.decision == "answer" else event.decision)
            )
    for (seq, message_id), decided in parts.items():
        yield seq, _message(record, a2a.Role.ROLE_USER, message_id, *decided)


async def _details(service: Service, record: TaskRecord) -> dict[str, Any]:
    expose = service.team.expose
    details: dict[str, Any] = {"agent": record.last_change.agent, "status": record.status}
    if record.ending is None:
        return details
    failure = failure_of(record.ending)
    if failure:
        details["error"] = failure.problem.model_dump()
    if record.status == "done" and any(map(_hands_back, record.events)):
        details["handBack"] = True
    if expose.usage:
        spent = (event.usage for event in record.events if isinstance(event, ev.ModelReplied | ev.ModelSpent))
        usage = sum(spent, Usage())
        details["usage"] = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
    return details | await _thread_details(service, record.info) if record.is_latest else details


async def _thread_details(service: Service, info: ThreadInfo) -> dict[str, Any]:
    expose = service.team.expose
    details: dict[str, Any] = {}
    if expose.state or expose.writable:
        details["sharedState"] = public_state((await service.team.threads.result(info.id)).state, expose)
    if (info.jobs or info.pending) and (jobs := await service.jobs(info)):
        details["jobs"] = [job.model_dump() for job in jobs]
        details["pending"] = _listed([call for call in await service.pending(info) if call.job])
    return details


def _hands_back(event: ev.StoredEvent) -> bool:
    """Return True if a tool ended the conversation. A graph's node does that just to finish."""
    if type(event) is not ev.ToolFinished or event.frame or event.tool == event.agent:
        return False
    return event.move is not None and event.move.to == ev.END
