"""A conversation goes to another process and back, through an approval, whichever is killed and when.

It tries every eighth point, or with TASUKI_TEST_KILL_STRIDE=1 all of them.
"""

import itertools
import json
import multiprocessing
import os
import signal
import socket
from multiprocessing.connection import wait

import pytest
from remote import two_services

STRIDE = int(os.environ.get("TASUKI_TEST_KILL_STRIDE", "8"))
TURNS = [["It is refunded.", ["triage", "billing"]], ["Sunny.", ["billing", "triage"]]]


@pytest.fixture(scope="module")
def processes():
    """Forks each process from one that has done the imports, which take seconds."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "uvicorn", "tasuki.testing", "tasuki.server.a2a", "tasuki.engine.steps.remote_turn"]
    )
    return context


def converse(processes, folder, victim, fatal_point):
    """Run both services, and start the victim again when it dies. Return True if it did."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        addresses = {"billing": listener, "front": f"http://127.0.0.1:{listener.getsockname()[1]}"}

        def start(role, point):
            process = processes.Process(target=two_services.run, args=(role, folder, addresses[role], point))
            process.start()
            return process

        running = {role: start(role, fatal_point if role == victim else 0) for role in addresses}
        try:
            wait([process.sentinel for process in running.values()], timeout=120)
            was_killed = running[victim].exitcode == -signal.SIGKILL
            if was_killed:
                running[victim] = start(victim, 0)
            running["front"].join(120)
            assert running["front"].exitcode == 0
        finally:
            for process in running.values():
                process.kill()
                process.join()
    return was_killed


@pytest.mark.parametrize("victim", ["front", "billing"])
def test_no_effect_is_repeated_and_no_turn_is_lost(processes, tmp_path, victim):
    for fatal_point in itertools.count(STRIDE, STRIDE):
        folder = tmp_path / str(fatal_point)
        folder.mkdir()
        was_killed = converse(processes, folder, victim, fatal_point)
        assert json.loads((folder / "turns").read_text()) == TURNS, fatal_point
        assert (folder / "ledger").read_text() == "A-1\n", fatal_point
        if not was_killed:
            break
    assert fatal_point > 15
