"""No framework: a bare loop on aiohttp and msgspec, which checks and records nothing."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import aiohttp
import msgspec
from msgspec.json import decode, encode

from .. import script

HEADERS = {"authorization": f"Bearer {script.KEY}", "content-type": "application/json"}


def tool(name: str, description: str, *arguments: str) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {a: {"type": "string"} for a in arguments},
        "required": arguments,
    }
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


AGENTS = {
    "triage": (
        script.TRIAGE,
        [tool(f"transfer_to_{n}", f"Hand off to {n}.") for n in ("billing", "support")],
    ),
    "billing": (script.BILLING, [tool("lookup_invoice", "Look up an invoice by id.", "invoice_id")]),
    "support": (script.SUPPORT, []),
}


def poster(url: str) -> Any:
    connector = aiohttp.TCPConnector(limit=1000)
    session = aiohttp.ClientSession(headers=HEADERS, connector=connector, raise_for_status=True)
    return partial(session.post, f"{url}/chat/completions")


async def handoff(url: str) -> script.Run:
    post = poster(url)

    async def run(history: list[Any]) -> str:
        prompt, tools = AGENTS["triage"]
        messages = [{}, *history, {"role": "user", "content": script.QUESTION}]
        while True:
            messages[0] = {"role": "system", "content": prompt}
            async with post(
                data=encode({"model": script.MODEL, "messages": messages, "tools": tools})
            ) as reply:
                message = decode(await reply.read())["choices"][0]["message"]
            messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                name, result = call["function"]["name"], "transferred"
                if name.startswith("transfer_to_"):
                    prompt, tools = AGENTS[name.removeprefix("transfer_to_")]
                else:
                    result = await script.lookup_invoice(**decode(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return run


class Delta(msgspec.Struct):
    content: str | None = None


class Choice(msgspec.Struct):
    delta: Delta


class Chunk(msgspec.Struct):
    choices: list[Choice]


async def streamer(url: str) -> script.Stream:
    messages = [{"role": "system", "content": script.WRITER}, {"role": "user", "content": "Go."}]
    post, parse = poster(url), msgspec.json.Decoder(Chunk).decode

    async def texts() -> AsyncIterator[str]:
        rest = b""
        async with post(data=encode({"model": script.MODEL, "messages": messages, "stream": True})) as reply:
            async for data in reply.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    choices = line.startswith(b"data: {") and parse(line[6:]).choices
                    if choices and (text := choices[0].delta.content):
                        yield text

    async def stream() -> int:
        return len([1 async for _ in texts()])

    return stream
