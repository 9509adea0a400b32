"""Run whole conversations on a real model, in Tasuki and its peers.

python -m benchmarks.live                              everything: about 90 minutes on one core
python -m benchmarks.live tasuki --part tuning --wrong
python -m benchmarks.live --load results.json          print the tables of an earlier run
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

import msgspec

from benchmarks.live import driver, suite, tables
from benchmarks.live.contenders import SETUPS
from benchmarks.live.meter import Meter
from benchmarks.live.spec import load_spec
from tasuki.models.local import DEFAULT_MODEL


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contenders", nargs="*", metavar="FRAMEWORK[:SETUP]", help=f"of {SETUPS}")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="what follows 'local:'")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--part", choices=suite.PARTS, help="only this part of the conversations")
    parser.add_argument("--team", action="append", default=[], help="only this team; may be repeated")
    parser.add_argument("--sample", type=int, metavar="N", help="only N conversations, drawn with --seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--replies", type=Path, help="a folder of replies to reuse; times then mean nothing")
    parser.add_argument("--load", type=Path, help="start from saved results, and run only what is named")
    parser.add_argument("--save", type=Path, help="write every turn's result as JSON")
    parser.add_argument("--wrong", action="store_true", help="list the wrong turns")
    return parser.parse_args()


def setups_named(names: list[str]) -> list[tuple[str, str]]:
    known = [(framework, setup) for framework, setups in SETUPS.items() for setup in setups]
    chosen = []
    for name in names:
        matching = [pair for pair in known if name in (pair[0], ":".join(pair))]
        if not matching:
            raise SystemExit(f"There is no contender {name!r}. Choose from {SETUPS}.")
        chosen += matching
    return chosen


async def measure(arguments: argparse.Namespace) -> tables.Results:
    conversations = suite.load([arguments.part] if arguments.part else suite.PARTS, arguments.team)
    if arguments.sample:
        conversations = suite.sample(conversations, arguments.sample, arguments.seed)
    if not conversations:
        raise SystemExit("No conversation has that team and part.")
    results = msgspec.json.decode(arguments.load.read_bytes(), type=tables.Results) if arguments.load else {}
    for framework, setup in setups_named(arguments.contenders or ([] if arguments.load else list(SETUPS))):
        print(f"Running {framework}:{setup}...", file=sys.stderr)
        meter = Meter(arguments.model, arguments.threads, arguments.replies)
        if not arguments.replies:
            await meter.start_server()  # so that loading the model is not timed
        results[f"{framework}:{setup}"] = await driver.run(framework, setup, conversations, meter)
        if arguments.save:
            arguments.save.write_bytes(msgspec.json.encode(results))
    return results


def main() -> None:
    arguments = parse_arguments()
    results = asyncio.run(measure(arguments))
    print(tables.totals(results))
    for group_of in (lambda turn: turn.part, lambda turn: load_spec(turn.team).shape, lambda turn: turn.tag):
        print(f"\n{tables.breakdown(results, group_of)}")
    for name, turns in results.items() if arguments.wrong else ():
        for turn in turns:
            if not turn.right:
                print(f"{name}, {turn.team}: {turn.message!r} -> {turn.calls} {turn.answer!r}")


if __name__ == "__main__":
    main()
