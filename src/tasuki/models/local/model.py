"""The model behind `local:`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki.completion import AgentPrompt, Listener, Reply, Request
from tasuki.errors import ContextOverflow, TeamError, nearest
from tasuki.messages import Message, ToolCall
from tasuki.models.hosts import Host
from tasuki.models.http.errors import Failure
from tasuki.models.local.files import DEFAULT_MODEL
from tasuki.models.local.grammars import PROSE
from tasuki.models.local.guided import Guide
from tasuki.models.local.runtime import Runtime, load
from tasuki.models.providers import wire
from tasuki.models.providers.openai_chat import ChatCodec
from tasuki.models.settings import check_settings
from tasuki.usage import Usage

SETTINGS = ("temperature", "top_p", "max_tokens", "stop", "reasoning", "extra_body")
# The chat template comes with the model, so assume the strictest.
LLAMA_CPP = Host(alternates=True, think_tags=True, images=())
GUIDED = {"temperature": 0, "max_tokens": 2048, "chat_template_kwargs": {"enable_thinking": False}}

# llama.cpp reads a template's control tokens wherever they occur, so text could end its turn and open a
# system turn. A zero-width space after the first character keeps it text.
CONTROL_TOKEN = re.compile(
    r"(<(?=[|｜]|/?(?:s|tool_call|tool_response|(?:start|end)_of_turn|turn\|)>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS)\]))"
)


class LocalModel:
    """A GGUF model that runs in this process. `name` is what follows `local:`; it loads on the first call."""

    priced = True

    def __init__(
        self, name: str = "", *, context_window: int = 8192, threads: int | None = None, **settings: Any
    ) -> None:
        self._source = name.strip() or DEFAULT_MODEL
        self.name = f"local:{self._source}"
        for setting in settings.keys() - SETTINGS:
            hint = nearest(setting, [*SETTINGS, "context_window", "threads"])
            raise TeamError(f"Model {self.name!r} runs in this process and takes no {setting!r}. {hint}")
        for setting, count in (("context_window", context_window), ("threads", threads)):
            if count is not None and (type(count) is not int or not 0 < count < 2**31):
                raise TeamError(f"Model {self.name!r}: {setting} is a whole number above 0, not {count!r}.")
        self._loading = (context_window, threads)
        self._codec = ChatCodec(self.name, LLAMA_CPP, check_settings(self.name, settings))

    async def complete(self, request: Request, listener: Listener) -> Reply:
        """Answer a request, or raise a `ModelError`."""
        call = _Call(await load(self._source, *self._loading), self._codec, listener)
        try:
            reply = await call.answer(request)
        except Failure as failure:
            message = f"{self.name}: {failure}"
            if failure.kind is ContextOverflow:
                message += " with context_window, if the model was trained for more."
            raise failure.as_error(message, request.agent, call.usage) from None
        return replace(reply, usage=call.usage, model=self.name)

    async def aclose(self) -> None:
        """There is nothing to let go of: the weights are the process's, and stay until it ends."""

    def __repr__(self) -> str:
        return f"LocalModel({self._source!r})"


class _Talked(Exception):
    """A model wrote text where it had to call a tool."""


def _refuse_text(text: str) -> None:
    raise _Talked


def _repeats(reply: Reply, messages: Sequence[Message]) -> bool:
    """Whether a reply makes only the calls whose results it has just been shown."""
    if not reply.calls or messages[-1].role != "tool":
        return False
    last = next(message.tool_calls for message in reversed(messages) if message.tool_calls)
    made = [(call.name, wire.arguments_object(call)) for call in last]
    return all((call.name, wire.arguments_object(call)) in made for call in reply.calls)


class _Call:
    """One request, which may take more than one generation."""

    def __init__(self, runtime: Runtime, codec: ChatCodec, listener: Listener) -> None:
        self._runtime, self._codec, self._listener = runtime, codec, listener
        self._on_text = listener.text if listener.streaming else None
        self.usage = Usage(requests=1)

    async def answer(self, request: Request) -> Reply:
        if self._runtime.knows_tools and (reply := await self._unguided(request)):
            return reply
        move = await Guide(request, self._ask, small=self._runtime.small).move()
        return Reply(calls=[move]) if isinstance(move, ToolCall) else Reply(move)

    async def _unguided(self, request: Request) -> Reply | None:
        """A reply under the grammar that llama.cpp makes of the template, or `None` if it went astray."""
        # That grammar lets any amount of text come before a required call.
        forced = request.require_tool and request.brief.tools
        try:
            reply = await self._generate(request, {}, _refuse_text if forced else self._on_text)
        except _Talked:
            return None
        if self._runtime.small and _repeats(reply, request.messages):
            if reply.text:
                self._listener.retry("The model repeated its last call.", self._codec.name, 0)
            return None
        return reply

    async def _ask(self, messages: Sequence[Message], grammar: str, *, aloud: bool = False) -> str:
        system, *turns = messages
        request = Request("", AgentPrompt(system.content), turns)
        # At temperature 0, a small model's prose gets stuck on one word unless repeats cost something.
        defaults = GUIDED | {"grammar": grammar, "frequency_penalty": 0.3 if grammar == PROSE else 0}
        return (await self._generate(request, defaults, self._on_text if aloud else None)).text

    async def _generate(
        self, request: Request, defaults: wire.Json, on_text: Callable[[str], None] | None
    ) -> Reply:
        body = defaults | msgspec.json.decode(self._codec.encode(request, stream=True))
        for turn in body["messages"]:
            turn["content"] = CONTROL_TOKEN.sub("\\1\u200b", turn["content"])
        reader = self._codec.reader(request, on_text)
        async with aclosing(self._runtime.chat(body)) as chunks:
            async for chunk in chunks:
                reader.events([chunk])
        self.usage += replace(reader.usage or Usage(), requests=0, cost=0.0)
        return reader.reply()
