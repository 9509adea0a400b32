"""Starts the mock, and has the contenders take turns, each in a fresh process."""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from . import script
from .contenders import AIOHTTP, CONTENDERS, HOME, ROOT, is_peer, python_of

# These share a process, lightest first. The others measure a whole process.
TOGETHER = ("w2", "w1", "w4", "w3")
# A peer takes up to a minute over each of these, which is long enough to need no second pass.
LONG = ("w5", "w6")
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "ENABLE_INSTRUMENTATION": "false",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}

Samples = dict[str, dict[str, dict[str, list[float]]]]
"""Each pass's value, by contender, variant and figure."""


@dataclass(frozen=True)
class Job:
    name: str
    variant: str
    workloads: Sequence[str]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.variant, *self.workloads)))


@contextlib.contextmanager
def mock_server() -> Iterator[str]:
    """The port of a running mock."""
    command = [sys.executable, "-m", "benchmarks.compare.mock"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as mock:
        try:
            yield mock.stdout.readline().strip()
        finally:
            mock.terminate()


def jobs(names: Sequence[str], workloads: Sequence[str], passes: int) -> Iterator[Job]:
    for number in range(passes):
        for name in names:
            # The peers' long jobs are spread over the passes, like everyone else's.
            is_due = not is_peer(name) or names.index(name) % passes == number
            for variant, offered in CONTENDERS[name].variants.items():
                chosen = [w for w in workloads if w in offered.split() and (is_due or w not in LONG)]
                groups = [[w for w in TOGETHER if w in chosen], *([w] for w in chosen if w not in TOGETHER)]
                yield from (Job(name, variant, group) for group in groups if group)


def perform(job: Job, python: str, port: str, scale: float) -> dict[str, float]:
    url = f"http://127.0.0.1:{port}/v1"
    # Nothing is inherited, so no real key, proxy or address can reach a contender.
    env = NO_TELEMETRY | {"OPENAI_API_KEY": "mock", "OPENAI_BASE_URL": url, "BENCH_VARIANT": job.variant}
    if job.variant == "aiohttp":
        env["PYTHONPATH"] = str(AIOHTTP)
    command = [python, "-m", "benchmarks.compare.worker", job.name, port, str(scale), *job.workloads]
    if CONTENDERS[job.name].python is None:
        words = json.dumps({name: value for name, value in vars(script).items() if name.isupper()})
        program = HOME / job.name / f"{job.name}.mjs"
        command = [shutil.which("node"), program, port, str(scale), words, *job.workloads]
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, timeout=600, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def measure(todo: Sequence[Job], scale: float, *, here: bool) -> tuple[Samples, list[str]]:
    """The samples, and the jobs that failed. With `here`, the contenders run in this environment."""
    samples: Samples = {}
    failed = []
    with mock_server() as port:
        for number, job in enumerate(todo, 1):
            print(f"{time.strftime('%X')} [{number}/{len(todo)}] {job}", file=sys.stderr, flush=True)
            found = samples.setdefault(job.name, {}).setdefault(job.variant, {})
            try:
                figures = perform(job, sys.executable if here else python_of(job.name), port, scale)
            except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
                print((error.stderr or b"")[-2000:].decode(errors="replace"), file=sys.stderr)
                if not is_peer(job.name):
                    raise
                failed.append(str(job))
            else:
                for figure, value in figures.items():
                    found.setdefault(figure, []).append(float(f"{value:.4g}"))
    return samples, failed
