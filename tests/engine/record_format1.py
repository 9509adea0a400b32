"""Records `fixtures/format-1.jsonl.xz`. Run it with the source of commit 3ddcab4 first on PYTHONPATH."""

import asyncio
import contextlib
import json
import lzma
import zlib
from pathlib import Path

import msgspec
from engine.planted_teams import World

from tasuki import TeamError

FIXTURE = Path(__file__).parent / "fixtures" / "format-1.jsonl.xz"


def checksum(request):
    sent = [request.brief, request.messages, request.require_tool, request.prefix]
    return zlib.crc32(msgspec.json.encode(sent))


async def record(seed):
    world = World(seed, extended=False)
    team = world.build()
    for turn in range(5):
        if turn and world.rng.random() < 0.2:
            await world.hand_back(team, "t")
        await world.turn(team, "t")
    replies = [event.seq for event in await team.threads.events("t") if event.type == "model_replied"]
    sent = {seq: checksum(await team.threads.request("t", seq)) for seq in replies}
    assert sorted(sent.values()) == sorted(map(checksum, world.model.requests))
    result = (await team.threads.result("t")).to_json()
    messages = sorted(message.content for message in await team.threads.messages("t"))
    return {
        "seed": seed,
        "edges": list(world.rules),
        "export": await team.threads.export("t"),
        "sent": sent,
        "result": {name: result[name] for name in ("status", "agent", "path", "output", "pending")},
        "messages": zlib.crc32(json.dumps(messages).encode()),
    }


async def main(seeds, path):
    lines = []
    for seed in seeds:
        with contextlib.suppress(TeamError):  # edges into a join that disagree, found only in a run
            lines.append(json.dumps(await record(seed)))
    path.write_bytes(lzma.compress("\n".join(lines).encode()))


if __name__ == "__main__":
    asyncio.run(main(range(60), FIXTURE))
