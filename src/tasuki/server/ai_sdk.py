"""The requests of Vercel's AI SDK, as `useChat` sends them. `ai_sdk_stream.py` writes its chunks."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel
from sse_starlette import EventSourceResponse

from tasuki._utils.schema import to_text, well_formed
from tasuki.errors import UsageError
from tasuki.server.ai_sdk_stream import HEADERS, MessageStream
from tasuki.server.chats import Chat
from tasuki.server.page import accepted_tools
from tasuki.server.schemas import THREAD_ID, Approval, Choice, Rejection, checked_thread_id
from tasuki.server.service import Service, count_reader
from tasuki.server.streaming import EVENT_STREAM, RunStream
from tasuki.server.transcripts import ChatMessage, Transcript

router = APIRouter(prefix="/ai-sdk", tags=["ai-sdk"])


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class UIApproval(_CamelCase):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class UIPart(_CamelCase):
    """A part of any type. Those other than text, files and tool calls are ignored."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str | None = None
    output: Any = None
    error_text: str | None = None
    approval: UIApproval | None = None


class UIMessage(_CamelCase):
    id: str = ""
    role: str
    parts: list[UIPart]


class UITool(_CamelCase):
    description: str = ""
    parameters: Any = None


class UIChatRequest(_CamelCase):
    """`tools`, `context` and `state` come from the transport's `body`. Other fields are ignored."""

    id: str
    messages: list[UIMessage] = Field(min_length=1)
    trigger: str = "submit-message"
    message_id: str | None = None
    tools: dict[str, UITool] | None = None
    context: Any = None
    state: dict[str, Any] | None = None


@router.post("", response_class=Response, responses=EVENT_STREAM)
async def run_chat(request: Request, body: UIChatRequest) -> Response:
    """Run the user's latest message, or go on after the approvals and results in the assistant's."""
    service = Service(request)
    offered = [(name, tool.description, tool.parameters) for name, tool in (body.tools or {}).items()]
    answer = _latest_answer(body)
    chat = Chat(
        service=service,
        thread=checked_thread_id(body.id, "id"),
        page_tools=accepted_tools(service.team, offered),
        context=to_text(body.context) if body.context else "",
        state=body.state or {},
        results=_results(answer),
    )
    is_continued = body.messages[-1].role == "assistant" or any(
        message.id == body.message_id for message in body.messages if message.role == "assistant"
    )
    if is_continued and body.trigger != "regenerate-message":
        subscription = await chat.resume(_choices(answer))
        parts = {part.tool_call_id: part.state or "" for part in answer if part.tool_call_id}
        stream = MessageStream(subscription, chat.page_tools, continued=parts)
    else:
        stream = MessageStream(await chat.send(_transcript(body)), chat.page_tools)
    return RunStream(stream.chunks(), HEADERS)


@router.get(
    "/{chat}/stream",
    response_class=Response,
    responses=EVENT_STREAM | {204: {}},
    dependencies=[Depends(count_reader)],
)
async def resume_stream(
    request: Request,
    chat: Annotated[str, Path(pattern=THREAD_ID)],
    wait: Annotated[
        bool, Query(description="If the chat waits for a person or a job, wait with it.")
    ] = False,
    after: Annotated[int | None, Query(ge=0, description="Stream the next run after this event.")] = None,
) -> Response:
    """Stream a run that someone else started or resumed, as a new message. Closing this stops nothing."""
    service = Service(request)
    info = await service.find(chat)
    subscription = None
    if info and after is not None:
        subscription = await service.follow(chat, str(after), wait)
    elif info and info.status == "running":
        subscription = await service.follow(chat, None, wait=False)
    elif info and wait and (info.jobs or info.status in ("paused", "held", "crashed")):
        subscription = await service.follow(chat, str(info.length), wait=True)
    if subscription is None:
        return Response(status_code=204)
    chunks = MessageStream(subscription).chunks()
    grace = service.backend.grace_seconds
    return EventSourceResponse(chunks, headers=HEADERS, sep="\n", shutdown_grace_period=grace)


def _latest_answer(body: UIChatRequest) -> list[UIPart]:
    """Return the parts of the assistant's message that the request names, or else of its last."""
    answers = [message for message in body.messages if message.role == "assistant"]
    named = [message for message in answers if message.id == body.message_id]
    return (named or answers)[-1].parts if answers else []


def _choices(parts: list[UIPart]) -> dict[str, Choice]:
    choices: dict[str, Choice] = {}
    for part in parts:
        approval = part.approval
        if part.state != "approval-responded" or approval is None or approval.approved is None:
            continue
        if approval.approved:
            choices[approval.id] = Approval(decision="approve", arguments=None)
        else:
            choices[approval.id] = Rejection(decision="reject", reason=well_formed(approval.reason or ""))
    return choices


def _results(parts: list[UIPart]) -> dict[str, Any]:
    results = {}
    for part in parts:
        if part.state == "output-available":
            results[part.tool_call_id] = part.output
        elif part.state == "output-error":
            results[part.tool_call_id] = {"error": part.error_text}
    return results


def _transcript(body: UIChatRequest) -> Transcript:
    messages = [ChatMessage(role=m.role, content=_content(m), id=m.id) for m in body.messages]
    is_resent = body.trigger == "regenerate-message" or body.message_id == body.messages[-1].id
    return Transcript(messages, is_resent=is_resent)


def _content(message: UIMessage) -> Any:
    if len(message.parts) == 1 and message.parts[0].type == "text":
        return message.parts[0].text
    text = "\n\n".join(part.text for part in message.parts if part.type == "text" and part.text)
    files = [_file(part) for part in message.parts if part.type == "file" and message.role == "user"]
    if not files:
        return text
    return [{"text": text}, *files] if text else files


def _file(part: UIPart) -> dict[str, Any]:
    if part.url.startswith("data:"):
        return {"file_data": part.url, "filename": part.filename or ""}
    if part.media_type.startswith("image/"):
        return {"image_url": part.url}
    raise UsageError("A file must be given as a data URL, unless it is an image.")
