"""A stateless model server on loopback, which prints its port and speaks all four APIs.

    POST [/delay/MS]/...    a reply in the API that the end of the path names, streamed if asked
    GET  /stats             how many requests, and how many bytes, it has been sent

The replies are written by the test kit's writers. It reads only a request's tools and its last message, so
that it stays much faster than any contender.
"""

import asyncio
import functools
import itertools
import re
from typing import Any

import msgspec
from msgspec.json import encode

from tasuki import Usage
from tasuki.testing import Reply, call
from tasuki.testing.replies import WRITERS

from . import script

USAGE = Usage(requests=1, input_tokens=50, output_tokens=10)
ARGUMENTS = {"invoice_id": "A1", "member_id": "billing", "agent_name": "billing"}
RESULT = re.compile(rb'"(tool_call_id|function_call_output|tool_result|functionResponse)"')
TRANSFER = re.compile("billing|delegate_task_to_member|(handoff|transfer)_to_agent", re.IGNORECASE)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\n%s\r\n\r\n"

stats = {"requests": 0, "bytes": 0}
numbers = itertools.count()


class Request(msgspec.Struct):
    model: str = ""
    messages: list[msgspec.Raw] = []
    input: list[msgspec.Raw] = []
    contents: list[msgspec.Raw] = []
    tools: list[dict[str, Any]] | None = None
    stream: bool | None = False

    def required_arguments(self) -> dict[str, list[str]]:
        """Of each tool on offer, by its name."""
        specs = [s for t in self.tools or () for s in t.get("functionDeclarations") or [t.get("function", t)]]
        keys = ("parameters", "input_schema", "parametersJsonSchema")
        return {
            s["name"]: [a for key in keys for a in (s.get(key) or {}).get("required") or ()] for s in specs
        }


def decide(request: Request) -> Reply:
    """Triage hands off; billing looks the invoice up, and then answers."""
    tools = request.required_arguments()
    last = bytes((request.messages or request.input or request.contents)[-1])
    if "lookup_invoice" in tools:
        name = None if script.INVOICE_MARK.encode() in last else "lookup_invoice"
    else:
        name = None if RESULT.search(last) else next(filter(TRANSFER.search, tools), None)
    if name is None:
        return Reply(script.ANSWER if "lookup_invoice" in tools else "ok", usage=USAGE)
    return Reply("", [call(name, **{a: ARGUMENTS.get(a, script.QUESTION) for a in tools[name]})], USAGE)


def as_json(value: Any) -> bytes:
    body = encode(value)
    return HEAD % (b"application/json", b"content-length: %d" % len(body)) + body


def written(path: str, model: str, stream: bool | None, reply: Reply) -> bytes:
    kind = next(kind for kind in WRITERS.values() if re.search(kind.route, path))
    asked = {"model": model, "stream": stream, "stream_options": {"include_usage": True}, "messages": []}
    writer = kind("127.0.0.1", path, asked, next(numbers), reply)
    if not writer.streamed:
        return as_json(writer.whole())
    chunks = [b"%x\r\n%s\r\n" % (len(frame), frame.encode()) for frame in [*writer.frames(), ""]]
    return HEAD % (b"text/event-stream", b"transfer-encoding: chunked") + b"".join(chunks)


@functools.cache
def long_text(path: str, model: str) -> bytes:
    return written(path, model, True, Reply(" tok" * script.DELTAS, usage=USAGE))


def respond(path: str, body: bytes) -> bytes:
    stats["requests"] += 1
    stats["bytes"] += len(body)
    request = msgspec.json.decode(body, type=Request)
    if not request.tools and script.WRITER.encode() in body:
        return long_text(path, request.model)
    return written(path, request.model, request.stream, decide(request))


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            path = head.split(" ", 2)[1]
            if path == "/stats":
                writer.write(as_json(stats))
                continue
            length = re.search(r"content-length: *(\d+)", head, re.IGNORECASE)[1]
            response = respond(path, await reader.readexactly(int(length)))
            if delay := re.match(r"/delay/(\d+)", path):
                await asyncio.sleep(int(delay[1]) / 1000)
            writer.write(response)
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096, limit=1 << 22)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
