"""The model behind `local:`."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki.completion import Listener, Reply, Request
from tasuki.errors import ContextOverflow, TeamError, nearest
from tasuki.models.hosts import Host
from tasuki.models.http.errors import Failure
from tasuki.models.local import grammars
from tasuki.models.local.files import DEFAULT_MODEL
from tasuki.models.local.runtime import Runtime, load
from tasuki.models.providers.openai_chat import ChatCodec
from tasuki.models.settings import check_settings
from tasuki.usage import Usage

SETTINGS = ("temperature", "top_p", "max_tokens", "stop", "reasoning", "extra_body")
LLAMA_CPP = Host(name="local")
# Sampling costs a small model accuracy, and without a limit it may never stop.
DEFAULTS = {"temperature": 0, "max_tokens": 2048}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

# llama.cpp reads a template's control tokens wherever they occur, so text could end its turn and open a
# system turn. A zero-width space after the first character keeps it text.
CONTROL_TOKEN = re.compile(
    r"(<(?=[|｜]|/?(?:s|tool_call|tool_response|tools|(?:start|end)_of_turn|turn\|)>)"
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
        self._context_window = context_window
        self._threads = threads
        self._codec = ChatCodec(self.name, LLAMA_CPP, check_settings(self.name, settings))

    async def complete(self, request: Request, listener: Listener) -> Reply:
        """Answer a request, or raise a `ModelError`."""
        runtime = await load(self._source, self._context_window, self._threads)
        call = _Call(runtime, self._codec, listener)
        try:
            reply = await call.answer(request)
        except Failure as failure:
            message = f"{self.name}: {failure}"
            if failure.kind is ContextOverflow:
                message += " with context_window, if the model was trained for more."
            raise failure.as_error(message, request.agent, call.usage) from None
        return replace(reply, usage=call.usage, model=self.name)

    async def aclose(self) -> None:
        """Do nothing: the weights are shared by the whole process, and stay until it ends."""

    def __repr__(self) -> str:
        return f"LocalModel({self._source!r})"


class _UnexpectedText(Exception):
    """A model wrote text where it had to call a tool."""


def _refuse_text(text: str) -> None:
    raise _UnexpectedText


class _Call:
    """One request, which may take two generations."""

    def __init__(self, runtime: Runtime, codec: ChatCodec, listener: Listener) -> None:
        self._runtime = runtime
        self._codec = codec
        self._listener = listener if listener.streaming else None
        self._on_text = listener.text if listener.streaming else None
        self.usage = Usage(requests=1)

    async def answer(self, request: Request) -> Reply:
        prompt = request.brief
        if prompt.tools and not self._runtime.supports_tools:
            raise Failure(
                "Its chat template has no tool calls, so it cannot play an agent with tools or handoffs. "
                f"Name a model that is trained for tools, such as 'local:{DEFAULT_MODEL}'."
            )
        if prompt.output is not None:
            grammar = grammars.json_value(prompt.output)
            return await self._generate(request, self._on_text, grammar)
        if prompt.tools and request.require_tool:
            return await self._required_call(request)
        return await self._generate(request, self._on_text)

    async def _required_call(self, request: Request) -> Reply:
        """Let the model call tools in its own format. If it starts to write text, force one call."""
        with suppress(_UnexpectedText):
            return await self._generate(request, _refuse_text)
        grammar = grammars.tool_call(request.brief.tools)
        return await self._generate(request, None, grammar)  # the reader takes the call out of the text

    async def _generate(
        self, request: Request, on_text: Callable[[str], None] | None, grammar: str | None = None
    ) -> Reply:
        body = DEFAULTS | msgspec.json.decode(self._codec.encode(request, stream=True))
        if grammar:
            # Either field would make llama.cpp use a grammar of its own. The tools stay in the prompt.
            body.pop("response_format", None)
            body = NO_THINKING | body | {"tool_choice": "none", "grammar": grammar}
        for turn in body["messages"]:
            turn["content"] = CONTROL_TOKEN.sub("\\1\u200b", turn["content"])
        reader = self._codec.reader(request, on_text, self._listener)
        async with aclosing(self._runtime.chat(body)) as chunks:
            async for chunk in chunks:
                reader.events([chunk])
        self.usage += replace(reader.usage or Usage(), requests=0, cost=0.0)
        return reader.reply()
