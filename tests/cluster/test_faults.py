"""Worker processes that are killed, frozen and stopped."""

import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cluster.fleet import until
from cluster.test_turns import heard, send, turn
from opentelemetry.sdk.trace import TracerProvider

from tasuki import OpenTelemetry
from tasuki.cluster import Worker


async def test_accepted_messages_outlive_their_server_and_keep_their_order(cluster, team, fleet):
    first = await fleet.worker()
    names = [f"m{number}" for number in range(12)]
    for name in names:
        await cluster.submit(turn(f"stall {name}"))
    await cluster.drain(0)
    await fleet.at_gate("m0")
    first.kill()
    for name in names:
        fleet.open_gate(name)
    await asyncio.gather(fleet.worker(), fleet.worker())

    await until(lambda: not fleet.query("SELECT FROM tasuki_inbox"))
    answers = [event.output for event in await team.threads.events("t") if event.type == "run_ended"]
    assert answers == [f"Done {name}" for name in names]
    assert [name for _, _, name, _ in fleet.lines("ledger")] == names


async def test_a_frozen_workers_call_is_asked_about_and_it_cannot_write_again(client, team, fleet):
    await asyncio.gather(fleet.worker(), fleet.worker())
    sending = send(client, "ship a")
    frozen = await fleet.at_gate("a")
    frozen.send_signal(signal.SIGSTOP)
    assert [pending["kind"] for pending in (await sending).json()["pending"]] == ["unknown"]

    before = await team.threads.events("t")
    fleet.open_gate("a")
    frozen.send_signal(signal.SIGCONT)
    await until(lambda: (frozen.pid, "t", "run_ended") in [line[1:] for line in fleet.lines("runs")])
    for process in fleet.processes:
        if process is not frozen:
            process.kill()
    assert (await client.post("/threads/u/messages", json={"input": "charge b"})).json()["output"] == "Done b"
    assert await team.threads.events("t") == before
    assert [name for _, _, name, _ in fleet.lines("ledger")] == ["a", "b"]


async def test_sigterm_finishes_what_it_can_and_passes_on_the_rest(cluster, fleet):
    stopping = await fleet.worker("--drain", "4")
    quick, slow = [await cluster.submit(turn(f"stall {name}", name)) for name in ("quick", "slow")]
    await asyncio.gather(fleet.at_gate("quick"), fleet.at_gate("slow"))
    stopping.terminate()
    await asyncio.sleep(1)
    late = await cluster.submit(turn("charge late", "late"))
    fleet.open_gate("quick")
    assert (await heard(quick))[-1].output == "Done quick"
    assert await asyncio.to_thread(stopping.wait) == 0

    fleet.open_gate("slow")
    successor = await fleet.worker()
    assert [(await heard(feed))[-1].output for feed in (slow, late)] == ["Done slow", "Done late"]
    effects = sorted((name, pid) for _, pid, name, _ in fleet.lines("ledger"))
    assert effects == [("late", successor.pid), ("quick", stopping.pid), ("slow", stopping.pid)]


async def test_a_workers_spans_join_the_requests_trace(cluster, team):
    provider, stop, ready = TracerProvider(), asyncio.Event(), asyncio.Event()
    worker = Worker(team.override(observers=[OpenTelemetry(tracer_provider=provider)]), drain_seconds=0)
    working = asyncio.create_task(worker.run(stop, ready.set))
    await ready.wait()
    with provider.get_tracer("app").start_as_current_span("request") as request:
        feed = await cluster.submit(turn("charge a"))
    started = (await heard(feed))[0]
    stop.set()
    await working
    assert f"{request.context.trace_id:032x}" in started.trace


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
async def test_a_worker_talks_only_to_the_database(client, fleet):
    worker = await fleet.worker()
    await send(client, "charge a")
    process = Path("/proc", str(worker.pid))
    held = {link.readlink().name for link in (process / "fd").iterdir()}
    tables = [table for name in ("tcp", "tcp6", "udp", "udp6") if (table := process / "net" / name).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    # A socket that listens has no peer, and would show here as port 0.
    ports = {int(row[2].rpartition(":")[2], 16) for row in rows if f"socket:[{row[9]}]" in held}
    assert ports == {fleet.query("SELECT inet_server_port()")[0][0]}


def test_conversations_survive_a_kill_a_freeze_and_a_restart(postgres_url):
    script = Path(__file__).parents[2] / "scripts" / "cluster_test.py"
    command = [sys.executable, script, "--conversations", "0", "--clients", "12", "--seed", "7"]
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    report = json.loads(finished.stdout)
    assert report["problems"] == []
    assert report["faults"].keys() == {"kill", "freeze", "restart"}
    assert report["runs of killed workers"] + report["runs of frozen workers"] > 0
