"""Plays conversations in one framework, in that framework's own environment.

python -m benchmarks.live.worker FRAMEWORK SETUP URL

Each line of input is {"team": ...} to start a conversation, or {"message": ...}. Each gets one line in reply.
"""

import asyncio
import dataclasses
import functools
import importlib
import json
import sys
from typing import Any

from benchmarks.live.spec import Function, TeamSpec, load_spec


def with_log(spec: TeamSpec, log: list[dict[str, Any]]) -> TeamSpec:
    """Return the team with tools that add each call to `log`, so that every framework is observed alike."""

    def logged(function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(*values: Any, **arguments: Any) -> str:
            named = dict(zip(function.__code__.co_varnames, values, strict=False)) | arguments
            log.append({"tool": function.__name__, "arguments": named})
            return function(**named)

        return wrapper

    agents = [
        dataclasses.replace(agent, reads=[*map(logged, agent.reads)], effects=[*map(logged, agent.effects)])
        for agent in spec.agents
    ]
    return dataclasses.replace(spec, agents=agents)


async def main(framework: str, setup: str, url: str) -> None:
    contender = importlib.import_module(f"benchmarks.live.contenders.{framework}")
    log: list[dict[str, Any]] = []
    for line in sys.stdin:
        command = json.loads(line)
        reply: dict[str, Any] = {"calls": log}
        log.clear()
        if "team" in command:
            send = contender.start(with_log(load_spec(command["team"]), log), url, setup)
        else:
            try:
                reply["output"] = await send(command["message"])
            except Exception as error:
                reply["error"] = f"{type(error).__name__}: {error}"[:200]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
