"""llama.cpp inside this process, behind an async interface."""

from __future__ import annotations

import asyncio
import os
import secrets
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import msgspec

from tasuki.errors import MissingExtra, ModelError
from tasuki.models.local.files import gguf_path
from tasuki.models.providers.wire import Json, dumps

_loader = ThreadPoolExecutor(1, "tasuki-load")  # one thread, so that no file is loaded twice
_loaded: dict[Path, Runtime] = {}


async def load(name: str, context_window: int, threads: int | None) -> Runtime:
    """Return the process's one copy of the model `name`, loading it on first use."""
    return await asyncio.wrap_future(_loader.submit(_load, name, context_window, threads))


def _load(name: str, context_window: int, threads: int | None) -> Runtime:
    llama = _import_llama()  # before a download that would be of no use without it
    path = gguf_path(name).resolve()
    if path not in _loaded:
        _loaded[path] = Runtime(llama, path, context_window, threads)
    runtime = _loaded[path]
    if runtime.settings != (context_window, threads):
        raise ModelError(
            f"{name!r} is already loaded with context_window={runtime.settings[0]} and "
            f"threads={runtime.settings[1]}. Give every model that shares it the same two settings."
        )
    return runtime


def _import_llama() -> Any:
    # OpenMP's threads spin as they wait for each other, which on a busy machine starves the one that they
    # wait for. It reads this variable once, as it loads.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    try:
        import xllamacpp  # type: ignore[import-untyped]
    except ImportError as error:
        raise MissingExtra("The embedded model", "local") from error
    return xllamacpp


class Runtime:
    """A loaded model. Calls take turns on its one thread."""

    def __init__(self, llama: Any, path: Path, context_window: int, threads: int | None) -> None:
        self.settings = (context_window, threads)
        key = secrets.token_urlsafe()
        params = llama.CommonParams()
        params.model.path = str(path)
        params.api_keys = [key]  # it always listens on a loopback port, which any local user can reach
        params.ui = False
        params.endpoint_slots = False
        params.warmup = False
        params.verbosity = -1
        params.n_ctx = context_window
        params.n_batch = 256  # a long prompt can be abandoned only between batches
        params.cache_ram_mib = 1024  # for the prompts of agents that are waiting their turn
        if threads:
            params.cpuparams.n_threads = threads
            params.cpuparams_batch.n_threads = threads
        try:
            self._server = llama.Server(params)
        except RuntimeError as error:
            raise ModelError(
                f"llama.cpp could not load {path}. Check that it is a whole GGUF file of a chat model, "
                "and that it fits in memory."
            ) from error
        self._worker = ThreadPoolExecutor(1, "tasuki-generate")
        self.supports_tools: bool = self._get("/props", key)["chat_template_caps"]["supports_tool_calls"]

    def _get(self, route: str, key: str) -> Any:
        # Not urllib, which would send the key to a proxy if one is set.
        with closing(HTTPConnection(self._server.listening_address.removeprefix("http://"))) as connection:
            connection.request("GET", route, headers={"Authorization": f"Bearer {key}"})
            return msgspec.json.decode(connection.getresponse().read())

    async def chat(self, body: Json) -> AsyncGenerator[bytes]:
        """Yield the chunks of a streamed Chat Completions reply. Closing the stream stops the generation."""
        loop = asyncio.get_running_loop()
        chunks: asyncio.Queue[bytes | None] = asyncio.Queue()
        abandoned = threading.Event()

        def on_chunk(chunk: bytes) -> bool:
            try:
                loop.call_soon_threadsafe(chunks.put_nowait, chunk)
            except RuntimeError:  # the loop has closed
                return True
            return abandoned.is_set()

        # Progress chunks give `on_chunk` a chance to stop it while it still reads the prompt.
        streamed = dumps(body | {"return_progress": True})
        job = loop.run_in_executor(self._worker, self._server.handle_chat_completions, streamed, on_chunk)
        job.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (chunk := await chunks.get()) is not None:
                yield chunk
            await job
        except RuntimeError as error:
            raise ModelError(f"llama.cpp failed: {error}") from error
        finally:
            abandoned.set()
            job.cancel()
