"""A model behind an HTTP API: a codec, a transport, and the attempts that join them."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Coroutine
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.startup import gc_paused
from tasuki.completion import Listener, Reply, Request
from tasuki.errors import AuthenticationError, ModelError
from tasuki.models import prices
from tasuki.models.hosts import HOSTS
from tasuki.models.http import retries
from tasuki.models.http.errors import Failure
from tasuki.models.http.idle_timeout import IdleTimeout
from tasuki.models.http.response import Response, Transport
from tasuki.models.http.throttle import Backoff, RateCap, Semaphore, shared_backoff
from tasuki.models.providers import locate
from tasuki.models.providers.adaptation import adapted
from tasuki.models.providers.codec import Codec
from tasuki.models.providers.reader import Continuation, Reader
from tasuki.models.settings import Settings
from tasuki.usage import Usage

_LONGEST_MESSAGE = 2000
_BYTES_PER_TOKEN = 4
_REFUSALS_PER_RETRY = 10  # bounds a call that is turned away while others are served
_MOST_ADAPTATIONS = 6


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
        self.name = name
        self.settings = settings
        self._api_key = api_key
        self._client = client
        self._host, self._url, self.codec = locate(name, settings, base_url, client)
        self._vertex = self._host.name == "vertex"
        self.slots = Semaphore(settings.max_concurrency) if settings.max_concurrency else None
        self.rate_cap: RateCap | None = None
        if settings.requests_per_minute or settings.tokens_per_minute:
            self.rate_cap = RateCap(settings.requests_per_minute, settings.tokens_per_minute)

    @property
    def priced(self) -> bool:
        if self.settings.price or self.codec.host.name == "openrouter":  # it reports each call's cost
            return True
        return any(prices.listing(name) for name in (self.settings.like, self.name))

    def preview(self, request: Request) -> dict[str, Any]:
        return msgspec.json.decode(self.codec.encode(request, self.codec.must_stream), type=dict[str, Any])

    def complete(self, request: Request, listener: Listener) -> Coroutine[Any, Any, Reply]:
        return _Call(self, request, listener, self.codec, self.settings.retries).run()

    async def aclose(self) -> None:
        if "transport" in self.__dict__:
            await self.transport.aclose()

    def request_headers(self, codec: Codec, request: Request) -> dict[str, str]:
        return codec.request_headers(request.brief)

    def describe(self, failure: Failure) -> str:
        """Return a failure in words that are safe to log. Providers and proxies do quote keys back."""
        message = str(failure)
        for secret in self.transport.secrets if "transport" in self.__dict__ else ():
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
    def backoff(self) -> Backoff:
        account = id(self._client) if self._client else hash(tuple(self.transport.secrets))
        return shared_backoff((self._url, self.codec.model, self.settings.project, account))

    @cached_property
    def transport(self) -> Transport:
        if self._client is not None:
            from tasuki.models.http.sdk import SdkTransport

            return SdkTransport(self._client, self.settings)
        if self._vertex:
            from tasuki.models.http.vertex import VertexTransport

            return VertexTransport(self._url, self._api_key, self.settings)
        with gc_paused():
            from tasuki.models.http.transport import HttpTransport

        if not self._url:
            raise Failure(f"It has no address. Set {self._host.url_variable}, or pass base_url.")
        headers = self.codec.headers | self._sign_in() | self._openai_scope()
        return HttpTransport(self._url, headers, self.settings, default_path=self._host.url_path)

    def _sign_in(self) -> dict[str, str]:
        host = self._host
        # A URL that names another known provider takes that provider's key first.
        variables = (*self.codec.host.key_variables, *host.key_variables)
        key = self._api_key
        if key is None:
            key = next(filter(None, map(os.environ.get, variables)), "")
        key = key.strip()
        if key:
            return {host.key_header: f"Bearer {key}" if host.key_header == "authorization" else key}
        token = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        if token and host.api == "anthropic" and self._api_key is None:
            return {"authorization": f"Bearer {token}"}
        is_signed = {host.key_header, "authorization"} & {name.lower() for name in self.settings.headers}
        if host.needs_key and self._url.rstrip("/") == host.url and not is_signed:
            raise Failure(f"There is no key. Set {variables[0]}, or pass api_key.", AuthenticationError)
        return {}

    def _openai_scope(self) -> dict[str, str]:
        if not self._url.startswith(HOSTS["openai"].url):
            return {}
        scope = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
        return {header: os.environ[name] for header, name in scope.items() if os.environ.get(name)}


class _Call(Struct):
    """The attempts to answer one request."""

    _model: RemoteModel
    _request: Request
    _listener: Listener
    _codec: Codec
    _retries: int
    _first_round: int | None = None  # of the shared back-off
    _shared_delay: float = 0.0
    _failures: int = 0
    _refusals: int = 0
    _adaptations: int = 0
    _spent: Usage | None = None
    _stream: bool = False  # whether the current attempt does

    async def run(self) -> Reply:
        while True:
            outcome = await self._attempt()
            if isinstance(outcome, Reply):
                return outcome
            # It is raised here, outside any `except`, so that no cause with a key in it is chained on.
            reason = self._model.describe(outcome)
            delay = self._plan_retry(outcome)
            if delay is None:
                raise outcome.as_error(reason, self._request.agent, self._spent)
            self._listener.retry(reason, self._model.name, delay)
            if not retries.is_rate_limit(outcome):  # that wait is in the shared queue
                await asyncio.sleep(delay)

    async def _attempt(self) -> Reply | Failure:
        self._stream = self._listener.streaming or self._codec.must_stream
        if self._listener.streaming:
            reader = self._codec.reader(self._request, self._listener.text, self._listener)
        else:
            reader = self._codec.reader(self._request)
        try:
            await self._exchange(reader, None)
            while more := reader.continuation():
                await self._exchange(reader, more)
            reply = reader.reply()
        except Failure as failure:
            self._spent = retries.add_usage(self._spent, reader.spent())
            return failure
        if self._adaptations:
            self._model.codec = self._codec
        if self._spent:
            reply.usage = self._add_spent(reply.usage)
        return reply

    def _exchange(self, reader: Reader, more: Continuation | None) -> Awaitable[None]:
        """Wait until a request may be sent, send it, and read its response."""
        body = self._codec.encode(self._request, self._stream, more)
        backoff = self._model.backoff
        if self._first_round is None:
            self._first_round = backoff.round
        if self._model.slots:
            return self._send_in_turn(self._model.slots, body, reader, backoff)
        return self._send(body, reader, backoff)

    async def _send_in_turn(self, slots: Semaphore, body: bytes, reader: Reader, backoff: Backoff) -> None:
        async with slots:
            await self._send(body, reader, backoff)

    async def _send(self, body: bytes, reader: Reader, backoff: Backoff) -> None:
        """Send a request after any back-off and within the caps, and tell the back-off how it went."""
        # Without retries, a call neither waits nor is failed for the sake of others.
        if self._retries and backoff.active:
            await backoff.wait(self._first_round or 0, self._retries)
        rate_cap = self._model.rate_cap
        reservation = await rate_cap.reserve(len(body) // _BYTES_PER_TOKEN) if rate_cap else None
        sent_in = backoff.start()
        served = False
        try:
            await self._post(body, reader)
            served = True
        except Failure as failure:
            if retries.is_rate_limit(failure) and retries.is_retryable(failure):
                self._shared_delay = backoff.refuse(sent_in, failure)
            raise
        finally:
            backoff.finish(sent_in, served=served)
            if rate_cap and reservation:
                usage = reader.current_usage()
                if usage or not served:
                    rate_cap.correct(reservation, usage.total_tokens if usage else 0)

    async def _post(self, body: bytes, reader: Reader) -> None:
        model = self._model
        seconds = model.settings.timeout
        headers = model.request_headers(self._codec, self._request)
        try:
            with IdleTimeout(seconds) as timeout:
                response = Response(reader, len(body), timeout)
                await model.transport.post(self._codec.path(self._stream), body, headers, response)
        except TimeoutError:
            raise Failure(
                f"The call timed out: no part of a reply came for {seconds:g} s.", retry=True
            ) from None
        response.end()

    def _plan_retry(self, failure: Failure) -> float | None:
        """Return the seconds until the next attempt, or None to give up."""
        if failure.kind is ModelError and self._repair(failure):
            return 0.0
        if not retries.is_retryable(failure):
            return None
        if retries.is_rate_limit(failure):
            self._refusals += 1
            is_closed = self._model.backoff.exhausted(self._first_round or 0, self._retries)
            gives_up = is_closed or self._refusals > self._retries * _REFUSALS_PER_RETRY
            return None if gives_up else self._shared_delay
        self._failures += 1
        if self._failures > self._retries:
            return None
        return retries.backoff_delay(self._failures) if failure.wait is None else failure.wait

    def _repair(self, failure: Failure) -> bool:
        """Change the request, if the provider refused a part of it that the user did not ask for."""
        if failure.stale_reasoning:
            return self._codec.drop_reasoning(self._request)
        if self._adaptations == _MOST_ADAPTATIONS:
            return False
        codec = adapted(self._codec, self._request, failure, stream=self._stream)
        if codec is None:
            return False
        self._codec = codec
        self._adaptations += 1
        return True

    def _add_spent(self, usage: Usage) -> Usage:
        name = self._model.name
        total = retries.add_usage(retries.priced_now(self._spent, name), retries.priced_now(usage, name))
        return total or usage
