import asyncio
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stores.journals import Pen, delete, echo_team, texts, write

from tasuki import Attachment
from tasuki.errors import StoreError, ThreadBusy
from tasuki.stores import LogEntry, open_store

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and signals")


@pytest.fixture
def location(tmp_path):
    return tmp_path / "threads.db"


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")}


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def python(code, *arguments, under=()):
    prelude = "import asyncio, os, sys\nfrom stores.journals import *\n"
    command = [*under, sys.executable, "-c", prelude + code, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True)


async def test_reading_creates_nothing(store, tmp_path):
    await store.read("t"), await store.info("t"), await store.threads(), await store.interrupt("t")
    assert files_in(tmp_path) == {}


@posix
@pytest.mark.parametrize("exists_empty", [False, True])
async def test_the_files_are_private_and_few(store, location, tmp_path, exists_empty):
    if exists_empty:
        location.touch(0o644)
    for thread in "abc":
        await write(store, thread, "x")
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    await store.aclose()
    assert sorted(os.listdir(tmp_path)) == ["threads.db", "threads.db-lock"]


async def test_the_file_alone_is_whole_after_an_exit_without_closing(location, tmp_path, spawn):
    holder = spawn("hold", location, "t")
    holder.tell()
    await holder.finish()
    assert await texts(open_store(shutil.copy(location, tmp_path / "a copy?#%.db")), "t") == ["held", "again"]


def crashed_after(path, script):
    python(
        "import sqlite3; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); os._exit(0)",
        path,
        script,
    )


def foreign(path, script="", run=sql):
    path.unlink()
    run(path, f"{script} CREATE TABLE threads (id); INSERT INTO threads VALUES (1);")


def scramble(path):
    data = path.read_bytes()
    path.write_bytes(data[:1024] + random.Random(1).randbytes(len(data) - 1024))


WAL = "PRAGMA journal_mode = WAL;"
SPOILERS = {
    "text": (lambda path: path.write_text("my notes\n" * 99), "not a Tasuki store"),
    "one byte": (lambda path: path.write_text("\n"), "not a Tasuki store"),
    "foreign": (foreign, "not a Tasuki store"),
    "foreign in WAL mode": (lambda path: foreign(path, WAL), "not a Tasuki store"),
    "foreign with a log": (lambda path: foreign(path, WAL, crashed_after), "not a Tasuki store"),
    "newer": (lambda path: sql(path, "PRAGMA user_version = 99"), "format 99.*Upgrade"),
    "newer in its log": (lambda path: crashed_after(path, "PRAGMA user_version = 99"), "format 99"),
    "cut short": (lambda path: os.truncate(path, 5000), "damaged"),
    "scrambled": (scramble, "damaged"),
}


@pytest.mark.parametrize(("spoil", "message"), SPOILERS.values(), ids=SPOILERS)
async def test_a_file_that_cannot_be_used_is_left_untouched(store, location, tmp_path, spoil, message):
    await write(store, "t", "x")
    await store.aclose()
    spoil(location)
    before = files_in(tmp_path)
    for attempt in store.threads(), store.read("t"), write(store, "t", "y"), write(store, "new", "y"):
        with pytest.raises(StoreError, match=message):
            await attempt
    await store.aclose()
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE chunks SET events = '{\"type\":' WHERE first = 2",
        "UPDATE chunks SET events = x'ff00' WHERE first = 2",
        "DELETE FROM chunks WHERE first = 2",
        "DELETE FROM chunks WHERE first = 3",
    ],
)
async def test_a_damaged_thread_is_refused_and_others_go_on(store, location, damage):
    for thread in "ttto":
        await write(store, thread, "x" * 3000)
    sql(location, damage)
    with pytest.raises(StoreError, match="damaged"):
        await store.read("t")
    assert await texts(store, "o") == ["x" * 3000]


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("no/such.db", "folder .* does not exist")]
)
async def test_a_path_that_cannot_be_a_file_is_explained(tmp_path, name, message):
    with pytest.raises(StoreError, match=message):
        await write(open_store(tmp_path / name), "t", "x")
    assert files_in(tmp_path) == {}


@posix
def test_a_read_only_folder_is_explained(location):
    location.parent.chmod(0o500)
    code = """
async def main():
    store = open_store(sys.argv[1])
    await store.threads()
    if os.getuid() == 0:  # Root may write anywhere.
        os.setuid(65534)
    await write(store, "t", "x")
asyncio.run(main())
"""
    with pytest.raises(subprocess.CalledProcessError) as caught:
        python(code, location)
    assert f"StoreError: The store {location} is read-only or private" in caught.value.stderr


@posix
async def test_a_file_deleted_during_a_run_stops_it(store, tmp_path):
    async with await Pen.take(store, "t") as pen:
        await pen.write("one")
        for file in tmp_path.iterdir():
            file.unlink()
        with pytest.raises(StoreError):
            await pen.write("two")
    await write(store, "t", "new")
    assert await texts(store, "t") == ["new"]


async def test_a_locked_file_holds_up_only_writes(store, location):
    await write(store, "t", "one")
    with closing(sqlite3.connect(location)) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(write(store, "t", "two"))
        await asyncio.sleep(0.2)
        async with await Pen.take(store, "other"):
            assert await texts(store, "t") == ["one"]
        assert not writing.done()
    await writing
    assert await texts(store, "t") == ["one", "two"]


async def test_a_file_that_stays_locked_is_reported(store, location, monkeypatch):
    await write(store, "t", "one")
    monkeypatch.setattr("tasuki.stores.sqlite.workers.LOCK_TIMEOUT", 0.1)
    with closing(sqlite3.connect(location)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked by another program"):
            await write(store, "t", "two")


@posix
async def test_a_frozen_holder_keeps_its_thread(store, location, spawn):
    holder = spawn("hold", location, "t")
    assert await holder.hear() == "holding"
    holder.popen.send_signal(signal.SIGSTOP)
    await write(store, "other", "x")
    with pytest.raises(ThreadBusy):
        await Pen.take(store, "t", "reject")
    holder.popen.send_signal(signal.SIGCONT)
    holder.tell()
    assert await holder.hear() == "wrote"


async def test_no_byte_of_a_deleted_thread_is_left(store, tmp_path):
    chance, threads = random.Random(0), [f"secret{n:02}" for n in range(40)]
    for _ in range(500):
        thread = chance.choice(threads)
        text, note = (thread * chance.randrange(1, chance.choice([8, 60, 600])) for _ in range(2))
        await write(store, thread, text, metadata={"note": note})
        await store.append_log("log", [LogEntry(note.encode(), thread)])
    chance.shuffle(threads)
    while threads:
        await delete(store, threads.pop())
        found = set(re.findall(rb"secret\d\d", b"".join(files_in(tmp_path).values())))
        assert found == {thread.encode() for thread in threads}


async def test_older_events_are_compressed_and_erased_with_their_attachments(store, location):
    photo = Attachment("image/png", b"a secret picture " * 500)
    async with echo_team(store) as team:
        await team.run(["Look.", photo], thread="t")
        for number in range(150):
            await team.run(f"Message {number}", thread="t")
        await write(store, "other", "x")
        plain_size = len(await team.threads.export("t"))
    assert location.stat().st_size < plain_size * 0.7
    assert b"a secret picture" in location.read_bytes()
    await delete(store, "t")
    await store.aclose()
    left = location.read_bytes()
    assert b"a secret picture" not in left
    assert b" " * 100 + b"\x78\x01" not in left  # the start of a compressed chunk


async def test_deleting_waits_for_a_reader_of_the_old_pages_while_others_write(store, location):
    await write(store, "t", "secret")
    with closing(sqlite3.connect(location)) as other:
        other.executescript("BEGIN; SELECT * FROM threads")
        deleting = asyncio.create_task(delete(store, "t"))
        await asyncio.sleep(0.1)
        await write(store, "other", "x")
        assert not deleting.done()
    await deleting
    assert b"secret" not in b"".join(files_in(location.parent).values())


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_only_durable_appends_sync(location):
    code = """
async def main():
    pen = await Pen.take(open_store(sys.argv[1]), "t")
    await pen.write("first")
    for n in range(200):
        os.write(2, b"<%d>" % (n % 5 == 0))
        await pen.write("x", durable=n % 5 == 0)
    os.write(2, b"<2>")
asyncio.run(main())
"""
    trace = python(code, location, under=["strace", "-f", "-e", "trace=fsync,fdatasync"]).stderr
    steps = re.findall(r"<([01])>(.*?)(?=<\d>)", trace, re.DOTALL)
    assert ["sync(" in calls for _, calls in steps] == [n % 5 == 0 for n in range(200)]
