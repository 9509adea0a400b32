"""Sending through a client of the openai or anthropic SDK, which knows how to sign in to a cloud."""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import msgspec

from tasuki.errors import AuthenticationError
from tasuki.models.http.errors import Failure, from_event, secrets_among
from tasuki.models.http.response import Response
from tasuki.models.providers.wire import dumps
from tasuki.models.settings import Settings

_CREDENTIALS = ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token")


class SdkTransport:
    """The client signs and sends. Bodies, retries and replies stay ours."""

    def __init__(self, client: Any, settings: Settings) -> None:
        self._client = client
        self._headers = {name.lower(): value for name, value in settings.headers.items()}
        packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
        self._sdk: Any = sys.modules["anthropic" if "anthropic" in packages else "openai"]
        self._blocking = not inspect.iscoroutinefunction(client.post)
        self._options: dict[str, Any] = {"max_retries": 0, "follow_redirects": False}
        if settings.timeout != Settings().timeout:
            self._options["timeout"] = settings.timeout
        self._sent: list[str] = []

    @property
    def secrets(self) -> list[str]:
        held = [getattr(self._client, name, None) for name in _CREDENTIALS]
        return [
            *self._sent,
            *secrets_among(self._headers.items()),
            *(key for key in held if isinstance(key, str)),
        ]

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], response: Response) -> None:
        try:
            stream = await self._call(
                self._client.post,
                path,
                body=msgspec.json.decode(body),  # a cloud's client moves the model's name to the URL
                cast_to=object,
                options={**self._options, "headers": {**self._headers, **headers}},
                stream=True,
                stream_cls=(self._sdk.Stream if self._blocking else self._sdk.AsyncStream)[object],
            )
        except self._sdk.APIStatusError as error:
            self._start(error.response, response)
            response.feed(dumps(error.body) if error.body is not None else error.message.encode())
            return
        except self._sdk.APIConnectionError as error:
            raise Failure(f"{error} {error.__cause__ or ''}".strip(), retry=True) from None
        except Exception as error:  # whatever the cloud's own sign-in library raises
            raise Failure(f"The client could not sign in: {error}", AuthenticationError) from None
        try:
            await self._read(stream, response)
        finally:
            await self._call(stream.close)

    async def aclose(self) -> None:
        """The client is its owner's to close."""

    def _start(self, answer: Any, response: Response) -> None:
        self._sent = secrets_among(answer.request.headers.items())
        response.start(answer.status_code, answer.headers)

    async def _read(self, stream: Any, response: Response) -> None:
        answer = stream.response
        self._start(answer, response)
        # Bedrock frames its events in binary, which only its client can undo.
        framed = "amazon.eventstream" in answer.headers.get("content-type", "")
        if framed:
            response.start(answer.status_code, {"content-type": "text/event-stream"})
            source = stream
        else:
            source = answer.iter_bytes() if self._blocking else answer.aiter_bytes()
        while (chunk := await self._next(source)) is not None:
            response.feed(b"data: %s\n\n" % dumps(chunk) if framed else chunk)

    async def _next(self, source: Iterator[Any] | AsyncIterator[Any]) -> Any:
        try:
            return await self._call(next if self._blocking else anext, source, None)
        except self._sdk.APIStatusError as error:
            raise from_event(error.body) from None
        except Exception as error:  # from whichever HTTP library the client was given
            raise Failure(f"The connection failed: {type(error).__name__} {error}", retry=True) from None

    async def _call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if self._blocking:
            return await asyncio.to_thread(function, *args, **kwargs)
        return await function(*args, **kwargs)
