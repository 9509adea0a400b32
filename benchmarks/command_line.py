"""What the command line adds to a run: python benchmarks/command_line.py

Each figure is CPU time, the best of three, beside the same work without the command line's part.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable
from time import process_time
from typing import Any

from tasuki import Agent, Case, Team, evaluate
from tasuki.cli.transcript import Transcript
from tasuki.events import TextDelta
from tasuki.testing import ScriptedModel, transfer


def cpu(work: Callable[[], Any]) -> float:
    def once() -> float:
        started = process_time() + sum(os.times()[2:4])
        work()
        return process_time() + sum(os.times()[2:4]) - started

    return min(once() for _ in range(3))


def compare(name: str, count: int, ours: Callable[[], Any], floor: str, bare: Callable[[], Any]) -> None:
    took, least = cpu(ours), cpu(bare)
    print(f"{name:<24} {took / count * 1e6:>10,.1f} µs each, {took / least:.2f} times {floor}")


def start_up() -> None:
    def python(*arguments: str) -> Callable[[], Any]:
        return lambda: subprocess.check_output([sys.executable, *arguments])

    compare(
        "tasuki --help", 1, python("-m", "tasuki", "--help"), "import tasuki", python("-c", "import tasuki")
    )


def deltas(count: int) -> None:
    events = [TextDelta("word\n" if n % 12 == 0 else "word ", agent="writer") for n in range(count)]
    with open(os.devnull, "w") as out:
        transcript = Transcript(out)
        compare(
            f"{count:,} deltas",
            count,
            lambda: [transcript.show(event) for event in events],
            "print(flush=True)",
            lambda: [print(event.text, end="", file=out, flush=True) for event in events],
        )


def evaluation(count: int) -> None:
    names = [f"agent_{n}" for n in range(77)]
    script = {"triage": [transfer(name) for name in names]} | {name: ["Done."] for name in names}
    triage = Agent("triage", handoffs=[Agent(name) for name in names])
    team = Team(triage, model=ScriptedModel(script, repeat=True, record=False))
    cases = [Case(f"message {n}", names[n * 7 % 77]) for n in range(count)]

    async def runs_alone() -> None:
        for case in cases:
            await team.run(case.message)

    compare(
        f"{count:,} cases, with HTML",
        count,
        lambda: asyncio.run(evaluate(team, cases)).to_html(),
        "the runs alone",
        lambda: asyncio.run(runs_alone()),
    )


if __name__ == "__main__":
    start_up()
    for size in (1_000, 200_000):
        deltas(size)
    for size in (100, 10_000):
        evaluation(size)
