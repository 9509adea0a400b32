"""AG-UI's requests. `agui_stream.py` writes its events."""

from typing import Any

from ag_ui import core as ag
from fastapi import APIRouter, Request, Response

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.errors import UsageError
from tasuki.server.agui_stream import EventStream
from tasuki.server.chats import Chat
from tasuki.server.page import accepted_tools
from tasuki.server.paging import run_through
from tasuki.server.schemas import Approval, Choice, Rejection, Reply, checked_thread_id
from tasuki.server.service import Service
from tasuki.server.streaming import EVENT_STREAM, RunStream
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import ChatMessage, Transcript

router = APIRouter(tags=["ag-ui"])


@router.post("/ag-ui", response_class=Response, responses=EVENT_STREAM)
async def run_agent(request: Request, body: ag.RunAgentInput) -> Response:
    """Run the user's latest message, or go on after interrupts or the page's tools."""
    service = Service(request)
    offered = [(tool.name, tool.description, tool.parameters) for tool in body.tools or ()]
    chat = Chat(
        service=service,
        thread=checked_thread_id(body.thread_id, "threadId"),
        attempt=body.run_id,
        page_tools=accepted_tools(service.team, offered),
        context="\n\n".join(f"{item.description}:\n{item.value}" for item in body.context or ()),
        state=body.state if isinstance(body.state, dict) else {},
        results={m.tool_call_id: _result(m) for m in body.messages if isinstance(m, ag.ToolMessage)},
    )
    subscription = await _start(chat, body)
    return RunStream(EventStream(subscription, chat, body).chunks())


async def _start(chat: Chat, body: ag.RunAgentInput) -> RunSubscription:
    roles = [message.role for message in body.messages if message.role in ("user", "assistant", "tool")]
    if not body.resume:
        return await (chat.resume({}) if roles[-1:] == ["tool"] else chat.send(_transcript(body)))
    info = await chat.service.info(chat.thread)
    latest = await run_through(chat.service.store, info.id, info.length)
    asked = await chat.service.asked(info, latest, [entry.interrupt_id for entry in body.resume])
    choices = {entry.interrupt_id: _choice(entry, asked.get(entry.interrupt_id)) for entry in body.resume}
    if roles[-1:] != ["user"]:
        return await chat.resume(choices)
    transcript = _transcript(body)
    # A client must cancel its interrupts to send anything else. One that speaks a version of the protocol
    # keeps our tool calls as messages, so if the user's is last, it has dropped them to regenerate.
    moves_on = body.protocol_version and all(entry.status == "cancelled" for entry in body.resume)
    if not moves_on and await transcript.was_sent(chat.service.store, info):
        return await chat.resume(choices)
    if not all(isinstance(choice, Rejection) for choice in choices.values()):
        raise UsageError("Answer the interrupts in one run, and send the new message in the next.")
    return await chat.send(transcript)


def _choice(entry: ag.ResumeEntry, asked: ev.Asked | None) -> Choice:
    if entry.status == "cancelled":
        return Rejection(decision="reject")
    if asked and asked.kind == "question":
        return Reply(decision="answer", value=entry.payload)
    match entry.payload:
        case {"approved": False, **rest}:
            return Rejection(decision="reject", reason=well_formed(str(rest.get("reason", ""))))
        case {"approved": True, **rest} if isinstance(edit := rest.get("editedArgs"), dict | None):
            return Approval(decision="approve", arguments=edit)
    raise UsageError('The payload for an approval is {"approved": true} or {"approved": false}.')


def _result(message: ag.ToolMessage) -> Any:
    content = message.content
    if not isinstance(content, str):
        content = "\n".join(part.text for part in content if isinstance(part, ag.TextPart))
    return {"error": message.error, "content": content} if message.error else content


def _transcript(body: ag.RunAgentInput) -> Transcript:
    messages = []
    for message in body.messages:
        if isinstance(message, ag.UserMessage | ag.AssistantMessage):
            content: Any = message.content
            if isinstance(content, list):
                content = [_part(part) for part in content]
            messages.append(ChatMessage(role=message.role, content=content, id=message.id))
    return Transcript(messages, is_whole=True)


def _part(part: Any) -> dict[str, Any]:
    match part:
        case ag.TextPart():
            return {"text": part.text}
        case ag.ImagePart(source=ag.UrlSource(value=url)):
            return {"image_url": url}
    if isinstance(part.source, ag.DataSource):
        return {"file_data": f"data:{part.source.mime_type};base64,{part.source.value}"}
    raise UsageError("A message's parts can be text, images, and documents, audio or video given as data.")
