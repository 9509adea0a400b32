"""Runs the command line in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["pytest", "uvicorn", "aiohttp", "genai_prices.data", "tasuki.cli", "tasuki.studio", "tasuki.evals"]
)


def start(folder, environment, arguments):
    """Return the process, and its standard output."""
    reading, writing = _context.Pipe(duplex=False)
    process = _context.Process(target=_main, args=(folder, environment, arguments, writing))
    with reading, writing:
        process.start()
        return process, open(os.dup(reading.fileno()))


def _main(folder, environment, arguments, output):
    from tasuki.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout = open(output.fileno(), "w")  # noqa: SIM115
    sys.argv = ["tasuki", *arguments]
    main()
