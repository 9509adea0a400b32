"""An agent's turn: ask its model, and judge a reply that calls nothing."""

from __future__ import annotations

import re
from functools import lru_cache

import msgspec

from tasuki import events as ev
from tasuki._utils.names import TRANSFER_PREFIX
from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema, well_formed
from tasuki.completion import FINAL_ANSWER, AgentPrompt, ChatModel, Reply, Request
from tasuki.engine.budget import check_model_call
from tasuki.engine.compile.agent import CompiledAgent, Offer
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.compaction import fit_window, shrink
from tasuki.engine.steps.context import ask
from tasuki.engine.steps.model_calls import call_model
from tasuki.engine.steps.offers import open_offers, output_schema
from tasuki.errors import CallbackError, ContextOverflow, TeamError
from tasuki.handoff import Handoff
from tasuki.messages import Message, ToolCall
from tasuki.models import Model

_FENCED = re.compile(r"\s*```\w*\s*(.*?)\s*```\s*", re.DOTALL)
_TEXTS_FOR_ROUTER = 4

named_model = lru_cache(maxsize=256)(Model)
"""One model for each name, so that agents share its connections."""


async def think(line: FrameCursor, kit: CompiledAgent) -> None:
    frame, agent = line.frame, kit.agent
    offers = await open_offers(line, kit)
    if kit.router and frame.talk.fresh and await _route(line, kit, offers):
        return None
    model = await _model(line, kit)
    check_model_call(line, model)
    shape = output_schema(line, kit)
    brief, digest = kit.brief(await _instructions(line, kit), offers, shape)
    if frame.digests.get(agent.name) != digest:
        line.record(ev.Briefed(digest, None if digest in line.thread.briefs else brief))
    if agent.window:
        await fit_window(line, model, agent.window, digest)
    view = frame.talk.view(agent.name, digest)
    if not view.messages or view.messages[-1].role == "assistant":
        return line.record(ev.Repaired("own_turn", "It is your turn again. Go on with the task."))
    must_route = agent.must_route and _must_route(line, brief, offers)
    require_tool = must_route or bool(brief.tools and (shape or (agent.must_call and _unused(line, kit))))
    request = Request(agent.name, brief, view.messages, require_tool, view.prefix, view.memo)
    try:
        reply, seconds = await call_model(line, model, request, quiet=must_route)
    except ContextOverflow:
        if await shrink(line, model, agent.window):
            return None
        raise
    message = _message(line, reply, offers)
    return line.record(
        ev.ModelReplied(message, reply.model or model.name, reply.usage, seconds, require_tool)
    )


def judge(line: FrameCursor, kit: CompiledAgent, text: str) -> None:
    """Take a reply as the agent's answer, or ask for a better one."""
    shape, brief = output_schema(line, kit), line.thread.briefs[line.frame.digests[kit.agent.name]]
    if not text.strip():
        line.record(ev.Repaired("empty", "Your reply was empty. Give your answer."))
    elif kit.agent.must_route and _must_route(line, brief, kit.offers):
        names = ", ".join(spec.name for spec in brief.tools if isinstance(kit.offers.get(spec.name), Handoff))
        line.record(
            ev.Repaired("must_route", f"The user did not see that. You must hand off: call one of {names}.")
        )
    elif kit.agent.must_call and (unused := _unused(line, kit)):
        line.record(ev.Repaired("must_call", f"Call {', '.join(unused)} before you answer."))
    elif shape is None:
        line.record(ev.Answered(text, spoken=True))
    else:
        try:
            line.record(ev.Answered(parse_output(shape, text), spoken=True))
        except SchemaValidationError as error:
            how = (
                f"Call {FINAL_ANSWER} with it."
                if brief.tools
                else "Reply with only the JSON that the schema asks for."
            )
            line.record(
                ev.Repaired(
                    "output",
                    f"Your answer is not of the required type; see the detail above. {how}",
                    str(error),
                )
            )


def parse_output(shape: TypeSchema, text: str) -> Json:
    fenced = _FENCED.fullmatch(text) if "```" in text[:16] else None
    try:
        data = msgspec.json.decode(fenced[1] if fenced else text)
    except (msgspec.DecodeError, RecursionError):
        data = text.strip()  # a bare word can be a valid choice of an enum
    return shape.checked(shape.unwrap(data))


def _must_route(line: FrameCursor, brief: AgentPrompt, offers: dict[str, Offer]) -> bool:
    """The duty lapses when no edge is open, or when a transfer was refused with a request to answer."""
    return not line.frame.must_answer and any(
        isinstance(offers.get(spec.name), Handoff) for spec in brief.tools
    )


def _unused(line: FrameCursor, kit: CompiledAgent) -> list[str]:
    return [name for name in kit.agent.must_call if name not in line.frame.used]


async def _model(line: FrameCursor, kit: CompiledAgent) -> ChatModel:
    choice = line.run.forced_model or kit.agent.model or line.model
    if callable(choice) and not hasattr(choice, "complete"):
        choice = await ask(line, f"The model function of {kit.agent.name!r}", choice)
    if isinstance(choice, str):
        return named_model(choice)
    if not hasattr(choice, "complete"):
        raise TeamError(
            f"{kit.agent!r} has no model. Name one on the agent or on the team, as in "
            "Team(..., model='openai:gpt-5.5'), or 'local:' for the embedded one."
        )
    return choice  # type: ignore[return-value]


async def _instructions(line: FrameCursor, kit: CompiledAgent) -> str:
    instructions, options = kit.agent.instructions, line.delegation
    if options and options.instructions is not None and options.target == kit.agent.name:
        instructions = options.instructions
    if isinstance(instructions, str):
        return instructions
    role = f"The instructions of {kit.agent.name!r}"
    text = await ask(line, role, instructions)
    if not isinstance(text, str):
        raise CallbackError(f"{role} must be text, not {type(text).__name__}.")
    return text


def _message(line: FrameCursor, reply: Reply, offers: dict[str, Offer]) -> Message:
    stem = f"call_{line.thread.run}_{len(line.thread.events) + 1}"
    calls = tuple(
        ToolCall(f"{stem}-{index}", c.name, c.arguments, c.provider_id, _is_control(c.name, offers))
        for index, c in enumerate(reply.calls)
    )
    return Message("assistant", well_formed(reply.text), line.frame.agent, calls, native=reply.native)


def _is_control(name: str, offers: dict[str, Offer]) -> bool:
    """A transfer that the agent could not make counts too: it is no use to others as context."""
    offer = offers.get(name)
    return isinstance(offer, Handoff) or (offer is None and name.startswith((FINAL_ANSWER, TRANSFER_PREFIX)))


async def _route(line: FrameCursor, kit: CompiledAgent, offers: dict[str, Offer]) -> bool:
    """Let the local router make the transfer call, which then settles as a model's would."""
    talk = line.frame.talk
    if kit.router is None or talk.request is None or talk.request.attachments:
        return False
    recent = talk.transcript[-8 * _TEXTS_FOR_ROUTER :]
    texts = [
        m.content for m in recent if m.role in ("user", "assistant") and m.content and m is not talk.request
    ]
    choice = await kit.router.choose(kit.routes, talk.request.content, texts[-_TEXTS_FOR_ROUTER:])
    edge = offers.get(choice.route.name) if choice else None
    if choice is None or not isinstance(edge, Handoff) or edge.input_schema:
        return False
    message = _message(line, Reply(calls=[ToolCall("", edge.name)]), offers)
    line.record(ev.Routed(message, edge.target, choice.confidence))
    return True
