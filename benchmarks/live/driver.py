"""Runs one framework over the conversations, and grades each turn with Tasuki's eval checks."""

import asyncio
import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec
from msgspec import Struct

from benchmarks.compare import contenders as environments
from benchmarks.live.meter import Meter
from benchmarks.live.suite import Conversation
from tasuki import Turn, Usage
from tasuki.evals import Call
from tasuki.evals.checks import Observed, failed_checks, match_calls


class TurnResult(Struct, omit_defaults=True):
    part: str
    team: str
    tag: str
    message: str
    right: bool
    unasked: int
    usage: Usage
    seconds: float
    calls: list[str]
    answer: str


class Worker:
    """A framework's process, which is sent one JSON command a line."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def ask(self, **command: str) -> dict[str, Any]:
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        line = await self._process.stdout.readline()
        if not line:
            raise SystemExit("The worker stopped. Its error is above.")
        return dict(json.loads(line))


async def run(
    framework: str, setup: str, conversations: list[Conversation], meter: Meter
) -> list[TurnResult]:
    results = []
    async with meter.serve() as url:
        command = (_python(framework), "-m", "benchmarks.live.worker", framework, setup, url)
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, cwd=environments.ROOT
        )
        worker = Worker(process)
        try:
            for conversation in conversations:
                await worker.ask(team=conversation.team)
                for turn in conversation.case.turns:
                    results.append(await _take_turn(worker, meter, conversation, turn))
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()
    return results


async def _take_turn(worker: Worker, meter: Meter, conversation: Conversation, turn: Turn) -> TurnResult:
    started = perf_counter()
    reply = await worker.ask(message=turn.message)
    seconds = perf_counter() - started
    observed = Observed(calls=msgspec.convert(reply["calls"], list[Call]), output=reply.get("output"))
    _, unasked = match_calls(turn, observed.calls)
    return TurnResult(
        part=conversation.part,
        team=conversation.team,
        tag=turn.tag or "",
        message=turn.message,
        right="error" not in reply and not failed_checks(turn, observed),
        unasked=len(unasked),
        usage=meter.take_usage(),
        seconds=round(seconds, 2),
        calls=[str(call) for call in observed.calls],
        answer=reply.get("error") or reply["output"],
    )


def _python(framework: str) -> str:
    """Return this interpreter for Tasuki. A peer has an environment of its own, outside the repository."""
    if framework == "tasuki":
        return sys.executable
    if not Path(environments.python_of(framework)).exists():
        environments.set_up(framework)
    return environments.python_of(framework)
