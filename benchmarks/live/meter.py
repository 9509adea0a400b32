"""A proxy between a framework and llama.cpp, which counts what is sent."""

import asyncio
import hashlib
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

from tasuki import Usage

MAX_CALLS = 12
"""The most model calls in one turn. Some frameworks would let a model go round for ever."""


class Meter:
    """Serves Chat Completions from a new llama.cpp server, whose prompt cache starts empty.

    With `replies`, each reply is kept in that folder under its request's bytes, and is not generated again.
    """

    def __init__(self, model: str, threads: int, replies: Path | None) -> None:
        self._model = model
        self._threads = threads
        self._replies = replies
        self._server: asyncio.subprocess.Process | None = None
        self._address = ""
        self._starting = asyncio.Lock()
        self._usage = Usage()

    def take_usage(self) -> Usage:
        """Return the usage since the last call, and start a new turn."""
        usage = self._usage
        self._usage = Usage()
        return usage

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()
            if self._server:
                self._server.kill()
                await self._server.wait()

    async def _complete(self, request: web.Request) -> web.Response:
        if self._usage.requests >= MAX_CALLS:
            return web.json_response({"error": {"message": "Too many model calls in one turn."}}, status=400)
        body = await request.json()
        is_streamed = body.pop("stream", False)
        body.pop("stream_options", None)
        reply = await self._reply(json.dumps(body).encode())
        if "usage" not in reply:
            return web.json_response(reply, status=400)
        tokens = reply["usage"]
        self._usage += Usage(
            requests=1,
            input_tokens=tokens["prompt_tokens"],
            output_tokens=tokens["completion_tokens"],
            cached_tokens=tokens["prompt_tokens_details"]["cached_tokens"],
        )
        return _as_stream(reply) if is_streamed else web.json_response(reply)

    async def _reply(self, body: bytes) -> dict[str, Any]:
        key = hashlib.sha256(self._model.encode() + body).hexdigest()
        file = self._replies / f"{key}.json" if self._replies else None
        if file and file.exists():
            return dict(json.loads(file.read_bytes()))
        reply = await self._generate(body)
        for choice in reply.get("choices", ()):
            for index, call in enumerate(choice["message"].get("tool_calls") or ()):
                call["id"] = f"call_{key[:12]}{index}"  # random ids would make every later request new
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(reply))
        return reply

    async def _generate(self, body: bytes) -> dict[str, Any]:
        await self.start_server()
        timeout = aiohttp.ClientTimeout(total=None)
        async with aiohttp.request(
            "POST", f"{self._address}/v1/chat/completions", data=body, timeout=timeout
        ) as response:
            return dict(await response.json())

    async def start_server(self) -> None:
        async with self._starting:
            if self._server:
                return
            command = (sys.executable, "-m", "benchmarks.live.llama", self._model, str(self._threads))
            pipe = asyncio.subprocess.PIPE
            self._server = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
            self._address = (await self._server.stdout.readline()).decode().strip()
            if not self._address:
                raise SystemExit(f"llama.cpp could not serve {self._model}.")


def _as_stream(reply: dict[str, Any]) -> web.Response:
    """Send a whole reply as one chunk, so that a framework that streams is measured like the rest."""
    [choice] = reply["choices"]
    choice["delta"] = choice.pop("message")
    for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
        call["index"] = index
    chunk = json.dumps(reply | {"object": "chat.completion.chunk"})
    return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
