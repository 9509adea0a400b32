"""Summarising the part of a view that must go, in as many pieces as it takes."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.completion import AgentPrompt, ChatModel, Request
from tasuki.engine import prompts
from tasuki.engine.budget import check_spending
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.clipping import SHORTEST_CLIP, clip_text
from tasuki.engine.steps.model_calls import ModelCall, TextRelay, choose_model
from tasuki.engine.steps.model_middleware import ask_model
from tasuki.errors import ContextOverflow, ModelError, ReplyTruncated
from tasuki.messages import Message
from tasuki.quoting import full_text, quote

_AUTHOR = "earlier turns"
_SMALLEST_PIECE = 400  # characters
_MOST_ROUNDS = 4


class _Part(NamedTuple):
    """One message, or a part of one, to be summarised."""

    text: str
    author: str
    kind: str


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.agent == _AUTHOR


async def summarise(
    cursor: FrameCursor, model: ChatModel, messages: Sequence[Message], tokens: int
) -> Message | None:
    """Return a summary of about `tokens` at most. The agent's `Window` may name the model and the prompt."""
    window = cursor.agent.agent.window
    if window and window.summary_model:
        model = await choose_model(cursor, window.summary_model)
    prompt = AgentPrompt(instructions=(window and window.summary_prompt) or prompts.SUMMARISE)
    summariser = _Summariser(cursor, model, prompt)
    parts = [_as_part(message) for message in messages if message.role != "system" or message.agent is None]
    if not parts:
        return None
    tokens = max(tokens, 2 * SHORTEST_CLIP)
    summary = await summariser.summarise(parts)
    for _ in range(_MOST_ROUNDS):
        if clip_text(summary, tokens) == summary:
            break
        shorter = await summariser.summarise([_Part(text=summary, author=_AUTHOR, kind="summary")])
        if len(shorter) >= len(summary):
            break
        summary = shorter
    return Message("user", clip_text(summary, tokens), _AUTHOR)


class _Summariser:
    """Halves any piece that overflows, and learns from that how large a piece may be."""

    def __init__(self, cursor: FrameCursor, model: ChatModel, prompt: AgentPrompt) -> None:
        self._cursor = cursor
        self._model = model
        self._prompt = prompt
        self._too_large: float = inf

    async def summarise(self, parts: list[_Part]) -> str:
        text = "\n".join(quote(*part) for part in parts)
        if len(text) < self._too_large:
            try:
                return await self._ask(text) or _excerpt(parts)
            except (ContextOverflow, ReplyTruncated):
                self._too_large = len(text) * 0.9
            except ModelError as error:
                if not error.input_refused:
                    raise
                return _excerpt(parts)
        if sum(len(part.text) for part in parts) <= _SMALLEST_PIECE:
            return _excerpt(parts)
        first, second = _halves(parts)
        return f"{await self.summarise(first)}\n{await self.summarise(second)}"

    async def _ask(self, text: str) -> str:
        cursor = self._cursor
        check_spending(cursor, self._model)
        request = Request(agent=cursor.frame.agent, brief=self._prompt, messages=[Message("user", text)])
        call = ModelCall(self._model, request, is_silent=True)
        exchange = await ask_model(cursor, call, TextRelay(cursor, call), is_summary=True)
        reply = exchange.reply
        model = reply.model or self._model.name
        cursor.record(
            ev.ModelSpent(reason="compaction", model=model, usage=reply.usage, seconds=exchange.seconds)
        )
        return well_formed(reply.text).strip()


def _as_part(message: Message) -> _Part:
    calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
    return _Part(
        text="\n".join([full_text(message), *calls]), author=message.agent or message.role, kind=message.role
    )


def _halves(parts: list[_Part]) -> tuple[list[_Part], list[_Part]]:
    if len(parts) > 1:
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]
    [part] = parts
    middle = len(part.text) // 2
    overlap = min(middle // 4, 100)  # so that a fact on the cut is whole in one of them
    first = part._replace(text=part.text[: middle + overlap])
    second = part._replace(text=part.text[middle - overlap :])
    return [first], [second]


def _excerpt(parts: list[_Part]) -> str:
    """Return the start and the end of the text itself, for when the model gives no summary."""
    return clip_text("\n".join(f"{part.author}: {part.text}" for part in parts), 2 * SHORTEST_CLIP)
