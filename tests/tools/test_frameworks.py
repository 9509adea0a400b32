"""Django, Streamlit and process pools work as their users expect.

Loading a framework changes where callbacks run, so each program has a process of its own.
"""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest
from pydantic import BaseModel

from tasuki import Agent, Approve, MCPServer, Team, tool
from tasuki.testing import ScriptedModel, call

DJANGO = """
import asyncio, threading

import django
from django.conf import settings
from django.core.management import call_command

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "app.db"}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
)
django.setup()
call_command("migrate", verbosity=0)

from django.contrib.auth.models import Group, User
from django.db import connections, transaction
from django.utils.translation import gettext_lazy

from tasuki import Agent, Handoff, Team, tool
from tasuki.testing import ScriptedModel, call

Group.objects.create(name="editors")


def known(_):
    return Group.objects.exists()


def results(*tools, run=Team.run_sync, **options):
    model = ScriptedModel([[call(each.name) for each in tools], "ok"])
    edge = Handoff("b", when=known)
    agent = Agent("a", lambda ctx: Group.objects.first().name, tools=tools, handoffs=[edge])
    run(Team(agent, Agent("b"), model=model), "go", **options)
    assert model.shown("a").instructions == "editors"
    return [message.content for message in model.shown("a").messages if message.role == "tool"]


@tool(approval=lambda arguments: not known(None))
def groups():
    return {gettext_lazy("Groups"): Group.objects.order_by("id")}


@tool
async def lazy():
    return Group.objects.values_list("name", flat=True)


expected = ['{"Groups":[{"id":1,"name":"editors"}]}', '["editors"]']
counts = []
assert results(groups, lazy, on_event=lambda event: counts.append(Group.objects.count())) == expected
assert set(counts) == {1}
assert results(groups, lazy, run=lambda team, text: asyncio.run(team.run(text))) == expected

[user] = results(tool(lambda: User.objects.create(username="ann", password="hash"), name="user"))
assert '"username":"ann"' in user and "hash" not in user

used = []
results(tool(lambda: used.append(connections["default"]) or Group.objects.count(), name="count"))
assert used[0].connection is None, "a worker thread left its connection open"

with transaction.atomic():
    Group.objects.create(name="uncommitted")
    add = tool(lambda: Group.objects.create(name="added").name, name="add")
    assert results(add, tool(lambda: Group.objects.count(), name="count")) == ["added", "3"]

    gate = threading.Event()
    slow = tool(lambda: gate.wait(0.5), name="slow")
    late = tool(lambda: Group.objects.create(name="late"), name="late", timeout=0.01)
    assert "Not run" in results(slow, late)[1]
    assert not Group.objects.filter(name="late").exists()
    transaction.set_rollback(True)
assert Group.objects.count() == 1
"""

STREAMLIT = """
from streamlit.testing.v1 import AppTest


def app():
    import streamlit as st
    from tasuki import Agent, Team, tool
    from tasuki.testing import ScriptedModel, call

    tools = [tool(lambda: st.session_state["plan"], name=name, timeout=60) for name in "xy"]
    model = ScriptedModel([[call("x"), call("y")], "ok"])
    team = Team(Agent("a", lambda ctx: st.session_state["plan"], tools=tools), model=model)
    team.run_sync("go", on_event=lambda event: event.type == "tool_finished" and st.write(event.content))
    st.write(model.shown("a").instructions)


for plan in ("gold", "free"):
    session = AppTest.from_function(app, default_timeout=100)
    session.session_state["plan"] = plan
    assert [element.value for element in session.run().markdown] == [plan] * 3
"""


@pytest.mark.parametrize("program", [DJANGO, STREAMLIT], ids=["django", "streamlit"])
def test_a_frameworks_state_is_there_for_tools_and_callbacks(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    done = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_on_event_runs_on_the_thread_that_called_run_sync_and_in_step_with_tools():
    log = []
    note = tool(lambda: log.append("the tool"), name="note")
    team = Team(Agent("a", tools=[note]), model=ScriptedModel([call("note"), "ok"]))
    threads = set()
    team.run_sync(
        "go", on_event=lambda event: (threads.add(threading.current_thread()), log.append(event.type))
    )
    assert threads == {threading.current_thread()}
    assert log[log.index("tool_started") + 1] == "the tool"
    assert log[-1] == "result"


class TimeLimit(Exception):
    """What Celery raises from a signal handler."""


def test_a_run_stops_when_its_caller_is_interrupted():
    def time_is_up(*_):
        raise TimeLimit

    gate = threading.Event()
    main = threading.get_ident()
    slow = tool(lambda: signal.pthread_kill(main, signal.SIGUSR1) or gate.wait(), name="slow")
    team = Team(Agent("a", tools=[slow]), model=ScriptedModel([call("slow"), "ok"]))
    earlier = signal.signal(signal.SIGUSR1, time_is_up)
    try:
        with pytest.raises(TimeLimit):
            team.run_sync("go", thread="t")
        assert team.run_sync("again", thread="t", on_busy="reject").output == "ok"
    finally:
        gate.set()
        signal.signal(signal.SIGUSR1, earlier)


class Answer(BaseModel):
    text: str


@tool(approval=True)
def hours() -> str:
    return "9 to 5"


def shop(**options):
    model = ScriptedModel([call("hours"), Answer(text="ok")], repeat=True)
    return Team(Agent("a", tools=[hours], output=Answer), model=model, state=Answer, **options)


def test_a_result_can_be_pickled_paused_or_done():
    team = shop()
    paused = team.run_sync("go", state=Answer(text="s"))
    assert pickle.loads(pickle.dumps(paused)).pending == paused.pending
    done = team.resume_sync(paused.thread, {paused.pending[0].id: Approve()})
    copied = pickle.loads(pickle.dumps(done))
    assert (copied.output, copied.state) == (Answer(text="ok"), Answer(text="s"))
    assert (copied.messages, copied.usage, copied.events) == (done.messages, done.usage, done.events)


def test_a_copy_of_a_team_runs_and_has_its_threads():
    team = shop()
    paused = team.run_sync("go", state=Answer(text="s"))
    assert copy.deepcopy(team).resume_sync(paused.thread, {paused.pending[0].id: Approve()}).status == "done"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_team_that_has_run_works_in_a_process_pool(tmp_path):
    with shop(store=tmp_path / "t.db") as team:
        paused = team.run_sync("go", state=Answer(text="s"))
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            done = pool.submit(team.resume_sync, paused.thread, {paused.pending[0].id: Approve()}).result()
    assert done.output == Answer(text="ok")


def test_a_team_with_an_mcp_server_can_be_pickled():
    team = Team(Agent("a", tools=[MCPServer("python", ["server.py"], prefix="crm")]))
    assert pickle.loads(pickle.dumps(team)).tools_of("a")[0].prefix == "crm_"
