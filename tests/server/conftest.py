"""Pages that run the official chat clients, in one Node process for all tests."""

import asyncio
import itertools
import json
import shutil
import subprocess
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from server.kit import as_, serving

HERE = Path(__file__).parent


class Node:
    def __init__(self, process):
        self.ids = itertools.count()
        self._process = process
        self._replies = {}

    def read(self):
        for line in self._process.stdout:
            reply = json.loads(line)
            self._replies.pop(reply["id"]).set_result(reply)

    async def ask(self, **request):
        request_id = next(self.ids)
        reply = self._replies[request_id] = Future()
        print(json.dumps({"id": request_id, **request}), file=self._process.stdin, flush=True)
        return await asyncio.wait_for(asyncio.wrap_future(reply), 60)


class Page:
    """Each method is a command of clients.mjs, and returns what the page then shows."""

    def __init__(self, node, http):
        self.http = http
        self._node = node
        self._id = next(node.ids)

    def __getattr__(self, command):
        return partial(self._carry_out, command)

    async def _carry_out(self, command, *args):
        reply = await self._node.ask(page=self._id, command=command, args=args)
        assert "crash" not in reply, reply["crash"]
        assert not reply["warnings"]
        assert "PRIVATE" not in str(reply)
        return SimpleNamespace(**{"error": None, "state": None, **reply})


@pytest.fixture(scope="session")
def node():
    if not (shutil.which("node") and (HERE / "node_modules" / "ai").is_dir()):
        pytest.skip("The chat clients are not installed. Run: npm ci --prefix tests/server")
    command = ["node", HERE / "clients.mjs"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        node = Node(process)
        reading = threading.Thread(target=node.read)
        reading.start()
        yield node
        process.kill()
        reading.join()


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def protocol(request):
    return request.param


@pytest.fixture
async def open_page(node, protocol):
    """Serve a team, and open a page on its thread "t". `sends` are the page's tools, context and state."""
    async with AsyncExitStack() as servers:

        async def open_page(team, who=None, sends=None, **options):
            page = Page(node, await servers.enter_async_context(serving(team, **options)))
            settings = {"url": str(page.http.base_url), "headers": as_(who) if who else {}, **(sends or {})}
            await page.open(protocol, settings)
            return page

        yield open_page
