"""Change the engine's effects, history and events in one place at a time, and list what no test notices.

    python scripts/mutation_test.py [--seconds 8] [--only FILE]

Each change is made in a forked process, which runs the tests that reach its line. FILE holds lines that an
earlier run printed, to try those again.
"""

import argparse
import gc
import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, NamedTuple

import pytest
from _pytest.runner import runtestprotocol
from mutants import Mutant, mutants_of

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "src"
MODULES = [
    *(f"engine/steps/{name}.py" for name in ("effects", "permission", "recovery", "repeats", "restarts")),
    "engine/journal/writer.py",
    "engine/history/*.py",
    "engine/stream.py",
    "events/*.py",
]
TESTS = [
    *("engine", "background", "parity", "testing", "stores/test_teams.py", "stores/test_sqlite.py"),
    *("evals/test_replay.py", "test_mcp_questions.py", "test_spans.py"),
    *(f"remote/test_{name}.py" for name in ("edges", "tasks", "teams")),
    *(f"test_{name}.py" for name in ("middleware", "partial_output", "rewrites", "team", "threads", "tools")),
]
SECONDS_TO_HANG = 5  # beyond what the test took before

Line = tuple[str, int]


class Trace(NamedTuple):
    test: int
    seconds: float
    lines: frozenset[Line]


class Search:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, mutants: list[Mutant], seconds: float) -> None:
        self.mutants = mutants
        self.seconds = seconds
        self.files = {str(mutant.path) for mutant in mutants}
        self.tests: list[pytest.Item] = []
        self.reaching: dict[Line, list[Trace]] = defaultdict(list)
        self.functions: dict[tuple[str, str, int], FunctionType] = {}

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.tests = session.items
        self.functions = {
            (each.__code__.co_filename, each.__code__.co_qualname, each.__code__.co_firstlineno): each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename in self.files
        }
        gc.freeze()  # or each fork would copy the whole heap
        for trace in in_workers(trace_test, len(self.tests)):
            for line in trace.lines:
                self.reaching[line].append(trace)
        missed = 0
        for mutant, is_caught in zip(self.mutants, in_workers(try_mutant, len(self.mutants)), strict=True):
            if not is_caught:
                missed += 1
                print(f"{mutant}  # line {mutant.line}", flush=True)
        print(f"The tests caught {len(self.mutants) - missed} of {len(self.mutants)} changes.")
        return True


search: Search
lines_run: set[Line] = set()  # by the current test, on any thread
catchers: dict[tuple[Path, str], set[int]] = defaultdict(set)  # the tests that caught a change in a function


def in_workers(job: Any, count: int) -> Iterator[Any]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        yield from pool.map(job, range(count), chunksize=4)


def passes(test: int) -> bool:
    return not any(report.failed for report in runtestprotocol(search.tests[test], log=False))


def note_line(frame: FrameType, *_: object) -> Any:
    if frame.f_code.co_filename not in search.files:
        return None
    lines_run.add((frame.f_code.co_filename, frame.f_lineno))
    return note_line


def trace_test(test: int) -> Trace:
    lines_run.clear()
    started = time.monotonic()
    threading.settrace(note_line)
    sys.settrace(note_line)
    has_passed = passes(test)
    sys.settrace(None)
    if not has_passed:
        print(f"Left out, as it fails with no change: {search.tests[test].nodeid}", file=sys.stderr)
    return Trace(test, time.monotonic() - started, frozenset(lines_run if has_passed else ()))


def tests_for(mutant: Mutant) -> list[Trace]:
    """Return the tests that reach a change, quickest first, but favour those that caught one nearby."""
    nearby = catchers[mutant.path, mutant.function]
    reaching = search.reaching[str(mutant.path), mutant.line]
    return sorted(reaching, key=lambda trace: trace.seconds / (100 if trace.test in nearby else 1))


def try_mutant(index: int) -> bool:
    mutant = search.mutants[index]
    context = multiprocessing.get_context("fork")
    current = context.RawValue("i")
    process = context.Process(target=run_changed, args=(mutant, tests_for(mutant), current))
    process.start()
    process.join()
    if process.exitcode:
        catchers[mutant.path, mutant.function].add(current.value)
    return bool(process.exitcode)


def run_changed(mutant: Mutant, traces: list[Trace], current: Any) -> None:
    """Make the change, and exit with an error as soon as a test fails or hangs."""
    for code in mutant.compiled():
        if function := search.functions.get((code.co_filename, code.co_qualname, code.co_firstlineno)):
            function.__code__ = code
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    stop_at = time.monotonic() + search.seconds
    for trace in traces:
        current.value = trace.test
        signal.alarm(int(trace.seconds) + SECONDS_TO_HANG)
        if not passes(trace.test):
            os._exit(1)
        if time.monotonic() > stop_at:
            break
    os._exit(0)


def chosen_mutants(only: Path | None) -> list[Mutant]:
    paths = [path for pattern in MODULES for path in sorted((SOURCE / "tasuki").glob(pattern))]
    for path in paths:
        importlib.import_module(
            ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        )
    mutants = [mutant for path in paths for mutant in mutants_of(path)]
    if only is None:
        return mutants
    names = {line.rpartition("  # line")[0] for line in only.read_text().splitlines()}
    return [mutant for mutant in mutants if str(mutant) in names]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=8, help="how long to test each change")
    parser.add_argument("--only", type=Path)
    arguments = parser.parse_args()
    logging.lastResort = None
    search = Search(chosen_mutants(arguments.only), arguments.seconds)
    options = ["-qq", "--tb=no", "--capture=sys", "--timeout=0", "--disable-warnings"]
    pytest.main([*options, *(str(ROOT / "tests" / name) for name in TESTS)], plugins=[search])
