"""A provider on the loopback interface that follows a script, and refuses what the real ones refuse."""

from __future__ import annotations

import asyncio
import itertools
import re
import secrets
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
from aiohttp import web
from msgspec.structs import replace

from tasuki import errors
from tasuki.completion import AgentPrompt, ChatModel, Listener, Reply, Request
from tasuki.messages import HostedCall, Message
from tasuki.models import Model
from tasuki.models.http.client import RemoteModel
from tasuki.models.providers.codec import Codec
from tasuki.testing.loopback import Loopback
from tasuki.testing.replies import WRITERS, Writer
from tasuki.testing.rules import broken_rules
from tasuki.testing.scripted import ScriptedModel, ScriptError
from tasuki.testing.signatures import Json

# Each provider's real base URL, which here becomes the start of the path, and a model to default to.
_PROVIDERS = {
    "openai": ("api.openai.com/v1", "gpt-5.5"),
    "openai-chat": ("api.openai.com/v1", "gpt-5.5"),
    "anthropic": ("api.anthropic.com", "claude-sonnet-5-5"),
    "google": ("generativelanguage.googleapis.com", "gemini-3.8-flash"),
    "azure": ("test.openai.azure.com/openai/v1", "gpt-5.5"),
    "azure-chat": ("test.openai.azure.com/openai/v1", "gpt-5.5"),
    "openrouter": ("openrouter.ai/api/v1", "openai/gpt-5.5"),
    "groq": ("api.groq.com/openai/v1", "openai/gpt-oss-120b"),
    "mistral": ("api.mistral.ai/v1", "mistral-small-latest"),
    "deepseek": ("api.deepseek.com", "deepseek-v4-flash"),
    "ollama": ("localhost/v1", "qwen3"),
    "vllm": ("localhost/v1", "qwen3"),
    "llamacpp": ("localhost/v1", "qwen3"),
}
_PROVIDER_OF_API = {"openai-responses": "openai", "gemini": "google"}
_STATUSES = {errors.AuthenticationError: 401, errors.RateLimitError: 429, errors.ContextOverflow: 400}
_CALL_HEADER = "x-tasuki-call"
_BYTES_PER_TOKEN = 4
_current_call: ContextVar[str] = ContextVar("current_call")


class BrokenStream(errors.ModelError):
    """A step whose reply fails after `text`: the connection drops, or with `event`, an error event comes."""

    def __init__(self, text: str = "", *, event: bool = False) -> None:
        super().__init__("The reply broke off.")
        self.text = text
        self.event = event


@dataclass
class Received:
    """A request as it arrived. `problems` says why it was refused, if it was."""

    api: str
    host: str
    path: str
    body: Json = field(repr=False)
    agent: str
    problems: list[str]


@dataclass
class _Call:
    """The facts that the wire lacks: who asks, and on which loop the script's functions must run."""

    request: Request
    loop: asyncio.AbstractEventLoop
    crash: Exception | None = None
    streaming = False  # as the script's listener, since the text goes over the wire instead


class StrictProvider:
    """Serves Chat Completions, Responses, Messages and generateContent, streamed or whole.

    It takes the scripts of `ScriptedModel`, and a `ModelError` among the steps is answered as that API would
    answer it. A request that breaks a rule gets a 400 and uses no step. Where a model reasons, its replies
    carry signed reasoning, which must come back exactly or not at all. A `Reply` with `hosted_calls`,
    `citations`, `commentary` or `reasoning` is written in each API's own form.

    When the `with` block ends, a refused request or an unused step raises `ScriptError`.

    Args:
        script: The steps in order, or each agent's own steps by its name.
        repeat: Start again when the steps run out.
        context_window: Refuse a request of more tokens than this, at four bytes to a token.
    """

    def __init__(
        self,
        script: Sequence[Any] | Mapping[str, Sequence[Any]],
        *,
        repeat: bool = False,
        context_window: int | None = None,
    ) -> None:
        self.script = ScriptedModel(script, repeat=repeat)
        self.requests: list[Received] = []
        self._context_window = context_window
        self._calls: dict[str, _Call] = {}
        self._waiting_hosted_calls: dict[str, HostedCall] = {}
        self._numbers = itertools.count(1)
        self._server = Loopback(self._handle)

    def model(self, name: str = "openai", **settings: Any) -> Model:
        """Return a `Model` that calls this server. `name` is a "provider:name", a provider or an API."""
        provider, _, model = name.partition(":")
        provider = _known(provider)
        return _ServedModel(self, f"{provider}:{model or _PROVIDERS[provider][1]}", settings)

    def url(self, provider: str = "openai") -> str:
        """Return the base URL at which any client finds this server acting as `provider`."""
        return f"{self._server.url}/{_PROVIDERS[_known(provider)][0]}"

    def sent(self, agent: str) -> list[Json]:
        """Return the bodies of an agent's requests, in order."""
        return [request.body for request in self.requests if request.agent == agent]

    def assert_done(self) -> None:
        """Raise if a step is left or a request was refused, even if a retry or a fallback made up for it."""
        refused = [request for request in self.requests if request.problems]
        if refused:
            raise ScriptError("A provider would refuse:\n" + "\n".join(map(repr, refused)))
        self.script.assert_done()

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close()
        if error_type is None:
            self.assert_done()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        host = http.match_info["host"]
        path = http.match_info["path"]
        data = await http.read()
        api = next((api for api, writer in WRITERS.items() if re.search(f"{writer.route}$", path)), None)
        if api is None:
            raise web.HTTPNotFound(text=f"None of the four APIs has the path {path}.")
        body = _parse(data)
        key = http.headers.get(_CALL_HEADER)
        call = self._calls.get(key) if key else _outside_call(data)
        if call is None:
            raise web.HTTPGone(text="The call was cancelled on its way here.")
        problems = broken_rules(api, host, path, body, http.headers)
        self.requests.append(Received(api, host, path, body, call.request.agent, problems))
        writer = WRITERS[api](
            host, path, body, next(self._numbers), Reply(), waiting=self._waiting_hosted_calls
        )
        if problems:
            return _error(writer, 400, " ".join(problems))
        return await self._answer(http, call, writer, len(data) // _BYTES_PER_TOKEN)

    async def _answer(
        self, http: web.Request, call: _Call, writer: Writer, tokens: int
    ) -> web.StreamResponse:
        try:
            writer.reply = await self._next_reply(call, tokens)
        except BrokenStream as broken:
            return await _break_off(http, writer, broken)
        except (errors.ReplyTruncated, errors.ModelRefusal) as error:
            writer.reply = Reply(error.args[0])
            writer.ending = "cut" if isinstance(error, errors.ReplyTruncated) else "refused"
        except errors.ModelError as error:
            message = writer.overflow if isinstance(error, errors.ContextOverflow) else error.args[0]
            return _error(writer, error.status or _STATUSES.get(type(error), 500), message)
        except Exception as error:
            call.crash = error
            return _error(writer, 400, f"The script failed: {error}")
        if not writer.reply.usage.total_tokens:
            writer.reply = _with_estimate(writer.reply, tokens)
        if writer.streamed:
            return web.Response(text="".join(writer.frames()), content_type="text/event-stream")
        return web.json_response(writer.whole())

    async def _next_reply(self, call: _Call, tokens: int) -> Reply:
        if self._context_window and tokens > self._context_window:
            raise errors.ContextOverflow("")
        step = self.script.complete(call.request, call)  # type: ignore[arg-type]
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step, call.loop))


class _ServedModel(Model):
    """Registers each call, so that the server can find the `Request` behind it."""

    def __init__(self, provider: StrictProvider, name: str, settings: Json) -> None:
        self._provider = provider
        defaults: Json = {"base_url": provider.url(name.partition(":")[0]), "api_key": "test-key"}
        super().__init__(name, **defaults | settings)

    async def complete(self, request: Request, listener: Listener) -> Reply:
        call = _Call(request, asyncio.get_running_loop())
        key = secrets.token_hex(8)
        self._provider._calls[key] = call
        token = _current_call.set(key)
        try:
            return await super().complete(request, listener)
        finally:
            _current_call.reset(token)
            del self._provider._calls[key]
            if call.crash:
                raise call.crash from None

    @cached_property
    def _own(self) -> ChatModel:
        return _MarkingModel(self.name, self._settings, **self._access)


class _MarkingModel(RemoteModel):
    """Sends the key of its call in a header."""

    def request_headers(self, codec: Codec, request: Request) -> dict[str, str]:
        return super().request_headers(codec, request) | {_CALL_HEADER: _current_call.get()}


def _known(provider: str) -> str:
    provider = _PROVIDER_OF_API.get(provider, provider)
    if provider not in _PROVIDERS:
        hint = errors.nearest(provider, _PROVIDERS)
        raise errors.UsageError(f"The strict provider cannot act as {provider!r}. {hint}")
    return provider


def _parse(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"The body is not a JSON object: {error}") from None


def _outside_call(data: bytes) -> _Call:
    """Another client's request has no agent, and the script sees its body as one message."""
    request = Request("", AgentPrompt(), [Message("user", data.decode(errors="replace"))])
    return _Call(request, asyncio.get_running_loop())


def _with_estimate(reply: Reply, input_tokens: int) -> Reply:
    written = len(reply.text) + sum(len(call.name + call.arguments) for call in reply.calls)
    usage = replace(reply.usage, input_tokens=input_tokens, output_tokens=1 + written // _BYTES_PER_TOKEN)
    return replace(reply, usage=usage)


def _error(writer: Writer, status: int, message: str) -> web.Response:
    """It asks for no wait before a retry, so that tests stay quick."""
    return web.json_response(writer.error(status, message), status=status, headers={"retry-after": "0"})


async def _break_off(http: web.Request, writer: Writer, broken: BrokenStream) -> web.StreamResponse:
    if broken.event and not writer.streamed:
        return _error(writer, 503, str(broken))
    marker = "<broken>"
    writer.reply = Reply(f"{broken.text} {marker}")
    frames = writer.frames() if writer.streamed else ["{"]
    sent = "".join(itertools.takewhile(lambda frame: marker not in frame, frames))
    response = web.StreamResponse()
    response.content_type = "text/event-stream" if writer.streamed else "application/json"
    await response.prepare(http)
    await response.write(sent.encode())
    if broken.event:
        await response.write(writer.frame(writer.error_event(str(broken))).encode())
    elif http.transport:
        await asyncio.sleep(0.05)  # a client that learns of the drop first discards the text before it
        http.transport.close()
    return response
