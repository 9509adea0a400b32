"""A model behind an HTTP API: a codec, a transport, and the attempts that join them."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import msgspec

from tasuki.completion import Listener, Reply, Request
from tasuki.errors import AuthenticationError
from tasuki.models import prices
from tasuki.models.hosts import HOSTS, dialect
from tasuki.models.http import errors
from tasuki.models.http.errors import Failure
from tasuki.models.http.retries import add, delay_after
from tasuki.models.http.sse import EventStream
from tasuki.models.providers.codec import Codec, Reader
from tasuki.models.settings import Settings
from tasuki.usage import Usage

_CODECS = {
    "chat": ("openai_chat", "ChatCodec"),
    "responses": ("openai_responses", "ResponsesCodec"),
    "anthropic": ("anthropic", "AnthropicCodec"),
    "gemini": ("gemini", "GeminiCodec"),
}
_LONGEST_MESSAGE = 2000
_LARGEST_REPLY = 256 * 2**20


class Response:
    """Where a transport puts what comes back. The content type decides how it is read."""

    def __init__(self, reader: Reader, sent: int) -> None:
        self.reader, self._sent = reader, sent
        self._chunks: list[bytes] = []
        self._size = 0

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, headers
        streamed = status < 300 and "event-stream" in headers.get("content-type", "").lower()
        self._stream = EventStream() if streamed else None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > _LARGEST_REPLY:
            raise Failure(f"The reply is larger than {_LARGEST_REPLY >> 20} MB.")
        if self._stream:
            self.reader.events(self._stream.feed(chunk))
        else:
            self._chunks.append(chunk)

    def end(self) -> Reply:
        if self._stream:
            self.reader.events(self._stream.end())
        elif self._status < 300:
            self.reader.body(b"".join(self._chunks))
        else:
            raise errors.from_response(self._status, self._headers, b"".join(self._chunks), self._sent)
        return self.reader.reply()


class Transport(Protocol):
    @property
    def secrets(self) -> list[str]:
        """What must not appear in an error."""

    async def post(self, path: str, body: bytes, response: Response) -> None:
        """Send one request. A fault of the network raises `Failure`."""

    async def aclose(self) -> None: ...


def _wants_vertex(settings: Settings) -> bool:
    switch = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower()
    return bool(settings.project or settings.location or settings.credentials) or switch in ("1", "true")


class RemoteModel:
    """One provider's model, with retries but no fallback."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        base_url: str = "",
        api_key: str | None = None,
        client: Any = None,
    ) -> None:
        self.name, self._settings, self._api_key, self._client = name, settings, api_key, client
        provider, _, model = name.partition(":")
        if provider == "google" and _wants_vertex(settings):
            provider = "vertex"
        self._vertex = provider == "vertex"
        self._host = host = HOSTS[provider]
        self._url = (
            str(client.base_url) if client else base_url or os.environ.get(host.url_variable) or host.url
        )
        module, kind = _CODECS[host.api]
        codec = getattr(import_module(f"tasuki.models.providers.{module}"), kind)
        self._codec: Codec = codec(name, dialect(provider, model, self._url), settings)

    @property
    def priced(self) -> bool:
        reported = self._codec.host.prices == "openrouter"
        return reported or self._settings.price is not None or prices.listing(self.name) is not None

    def preview(self, request: Request) -> dict[str, Any]:
        return msgspec.json.decode(self._codec.encode(request, self._codec.must_stream), type=dict[str, Any])

    async def complete(self, request: Request, listener: Listener) -> Reply:
        codec, attempts = self._codec, 0
        spent: Usage | None = None
        on_text = listener.text if listener.streaming else None
        stream = on_text is not None or codec.must_stream
        while True:
            reader = codec.reader(request, on_text)
            try:
                body = codec.encode(request, stream)
                response = Response(reader, len(body))
                await self._transport.post(codec.path(stream), body, response)
                reply = response.end()
            except Failure as caught:
                failure = caught  # raised anew below, so that no cause with a key in it is chained on
            else:
                if spent:
                    reply.usage += spent
                return reply
            spent, reason = add(spent, reader.spent()), self._describe(failure)
            if failure.stale_reasoning and codec.drop_reasoning(request):
                delay: float | None = 0.0
            else:
                attempts += 1
                delay = delay_after(failure, attempts, self._settings.retries)
            if delay is None:
                raise failure.as_error(reason, request.agent, spent)
            listener.retry(reason, self.name, delay)
            await asyncio.sleep(delay)

    async def aclose(self) -> None:
        if "_transport" in self.__dict__:
            await self._transport.aclose()

    def _describe(self, failure: Failure) -> str:
        """A failure in words that are safe to log. Providers and proxies do quote keys back."""
        message = str(failure)
        for secret in self._transport.secrets if "_transport" in self.__dict__ else ():
            if len(secret) >= 8:
                message = message.replace(secret, "[hidden]")
            elif len(secret) >= 4:  # too short to tell from a piece of a word
                message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "[hidden]", message)
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + "..."
        if failure.retry and failure.wait:
            message += f" The provider asks for a wait of {failure.wait:.3g} s."
        return f"{self.name}: {message}"

    @cached_property
    def _transport(self) -> Transport:
        if self._client is not None:
            from tasuki.models.http.sdk import SdkTransport

            return SdkTransport(self._client, self._settings)
        if self._vertex:
            from tasuki.models.http.vertex import VertexTransport

            return VertexTransport(self._url, self._api_key, self._settings)
        from tasuki.models.http.transport import HttpTransport

        if not self._url:
            raise Failure(f"It has no address. Set {self._host.url_variable}, or pass base_url.")
        headers = self._codec.headers | self._sign_in()
        return HttpTransport(self._url, headers, self._settings, default_path=self._host.url_path)

    def _sign_in(self) -> dict[str, str]:
        host, env = self._host, os.environ
        # A URL that names another known provider takes that provider's key first.
        variables = (*self._codec.host.key_variables, *host.key_variables)
        key = self._api_key if self._api_key is not None else next(filter(None, map(env.get, variables)), "")
        headers = {}
        if self._url.startswith(HOSTS["openai"].url):
            scope = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
            headers = {header: env[variable] for header, variable in scope.items() if env.get(variable)}
        if key := key.strip():
            return headers | {host.key_header: f"Bearer {key}" if host.key_header == "authorization" else key}
        if host.api == "anthropic" and self._api_key is None and (token := env.get("ANTHROPIC_AUTH_TOKEN")):
            return {"authorization": f"Bearer {token.strip()}"}
        signed = {host.key_header, "authorization"} & {name.lower() for name in self._settings.headers}
        if host.needs_key and self._url.rstrip("/") == host.url and not signed:
            raise Failure(f"There is no key. Set {variables[0]}, or pass api_key.", AuthenticationError)
        return headers
