"""A run as the client's model reads it: its progress, and then its result."""

from __future__ import annotations

import mcp_types as types

from tasuki._utils.schema import to_text
from tasuki.server import public_events as public
from tasuki.server.schemas import Outcome, PendingCall


def progress_of(event: public.Event) -> str | None:
    match event:
        case public.RunStarted() | public.RunResumed():
            return "Working"
        case public.HandedOff():
            return f"Handed to {event.to}"
        case public.ToolStarted() | public.HostedCall():
            return f"{event.agent} calls {event.tool}"
        case public.DelegateStarted():
            return f"{event.agent} takes a task"
        case public.Commentary():
            return event.text
        case public.Custom():
            return to_text(event.data)
    return None


def tool_result(outcome: Outcome, posts: list[str]) -> types.CallToolResult:
    """Many clients show a model only the text, so that says all that it needs to go on."""
    jobs = [f"{job.tool} goes on in the background. Call check later." for job in outcome.jobs]
    texts = [*posts, _standing(outcome), *map(_describe, outcome.pending), *jobs, f"Thread: {outcome.thread}"]
    links = [
        types.ResourceLink(uri=file.url, name=file.name, mime_type=file.media_type, size=file.size)
        for file in outcome.files
    ]
    return types.CallToolResult(
        content=[*(types.TextContent(text=text) for text in texts if text), *links],
        structured_content=outcome.model_dump(mode="json"),
        is_error=outcome.error is not None,
    )


def refusal(message: str, thread: str | None) -> types.CallToolResult:
    text = f"{message}\nThread: {thread}" if thread else message
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _standing(outcome: Outcome) -> str:
    if outcome.error:
        return outcome.error.message
    if outcome.status == "held":
        return "A person has the conversation. Call check for their reply."
    return "" if outcome.output is None else to_text(outcome.output)


def _describe(call: PendingCall) -> str:
    lines = [f"Pending {call.id}: {call.prompt}"]
    if call.kind == "question":
        lines += [f"The answer must fit {to_text(call.answer_schema)}"] if call.answer_schema else []
        return "\n".join([*lines, "Answer or reject it with decide."])
    lines += [f"Arguments: {to_text(call.arguments)}"] if call.arguments is not None else []
    if call.may_approve:
        return "\n".join([*lines, "Ask the user, and then approve or reject it with decide."])
    return "\n".join([*lines, "Only an operator may approve it. Call check later, or reject it with decide."])
