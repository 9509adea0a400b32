"""A router at its default settings, learning from a model through a team."""

import json
import random
import subprocess
import sys
import threading
from functools import cache

import pytest

from tasuki import Agent, Handoff, Router, StoreError, Team, Usage, load_team, redact
from tasuki.completion import Reply
from tasuki.messages import ToolCall
from tasuki.routing import BaseRouter, checks, experience, learner, policy, trainer
from tasuki.routing.embedding import Embedder
from tasuki.stores import LogEntry, MemoryStore
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.usefixtures("router_runs")
DESKS = ("billing", "tech", "shipping")
LOG = "router/triage"
embed_once = cache(Embedder.embed_whole)


@pytest.fixture(autouse=True)
def quick_and_repeatable(monkeypatch):
    monkeypatch.setattr(checks, "_chance", random.Random(0))
    monkeypatch.setattr(learner, "GATHER_SECONDS", 0)
    monkeypatch.setattr(policy, "LOAD_SECONDS", 600)
    monkeypatch.setattr(Embedder, "embed_whole", embed_once)


class Desk:
    """A help desk whose model knows where each message belongs, and errs in the share `slips` of them."""

    def __init__(self, helpdesk):
        self.answers = {
            text: name
            for name, agent in helpdesk["agents"].items()
            for text in agent["examples"] + agent["asks"]
        }
        self.answers |= dict.fromkeys(helpdesk["off_topic"])
        self.chance = random.Random(1)
        self.slips = 0
        self.threads = 0

    def reply(self, request):
        if request.agent != "triage":
            return "Done."
        offered = [tool.name.removeprefix("transfer_to_") for tool in request.brief.tools]
        target = self.answers.get(request.messages[-1].content)
        if self.chance.random() < self.slips:
            target = self.chance.choice([name for name in offered if name != target])
        if target not in offered:
            return "I cannot help with that."
        usage = Usage(requests=1, input_tokens=1000, cost=0.01)
        return Reply(calls=[ToolCall("", f"transfer_to_{target}")], usage=usage)

    def team(self, router, desks=DESKS, instructions="", **options):
        edges = [desk if isinstance(desk, Handoff) else Agent(desk) for desk in desks]
        triage = Agent("triage", instructions, handoffs=edges, router=router)
        return Team(triage, model=ScriptedModel([self.reply], repeat=True, record=False), **options)

    async def send(self, team, router, count, *, stored=False):
        """Send random messages, and return how many the router decided and how many of those wrongly."""
        decided = []
        for number in range(count):
            text = self.chance.choice(list(self.answers))
            self.threads += 1
            result = await team.run(text, thread=str(self.threads) if stored else None)
            decided += [event.to != self.answers[text] for event in result.events if event.type == "routed"]
            if number % 10 == 9:
                await router.caught_up()
        return len(decided), sum(decided)


@pytest.fixture
def desk(helpdesk):
    return Desk(helpdesk)


@pytest.mark.parametrize("slips", [0, 0.05])
async def test_it_earns_its_decisions_with_no_examples_and_no_store(desk, slips):
    desk.slips = slips
    router = Router()
    team = desk.team(router)
    assert await desk.send(team, router, 20) == (0, 0)
    await desk.send(team, router, 600)
    decided, wrong = await desk.send(team, router, 200)
    assert decided >= 70
    assert wrong <= (0.025 + slips) * decided  # a repeated message can repeat the model's slip


async def test_it_never_trusts_itself_where_the_text_does_not_decide(desk):
    desk.slips = 0.3
    router = Router()
    assert await desk.send(desk.team(router), router, 600) == (0, 0)


async def test_it_backs_off_when_the_model_changes_its_mind(desk):
    router = Router()
    team = desk.team(router)
    await desk.send(team, router, 400)
    moved = {"billing": "tech", "tech": "shipping", "shipping": "billing"}
    desk.answers = {text: moved.get(name, name) for text, name in desk.answers.items()}
    await desk.send(team, router, 300)
    _, wrong = await desk.send(team, router, 200)
    assert wrong <= 2


@pytest.mark.parametrize(
    "change", [{"desks": (*DESKS, "account")}, {"desks": DESKS[:2]}, {"instructions": "Be kind."}]
)
async def test_a_changed_team_earns_trust_again_but_keeps_what_was_learned(desk, change):
    router = Router()
    await desk.send(desk.team(router), router, 400)
    changed = desk.team(router, **change)
    assert await desk.send(changed, router, 15) == (0, 0)
    decided, wrong = await desk.send(changed, router, 200)
    assert decided >= 30
    assert wrong <= 2


async def test_a_hidden_edge_teaches_nothing_against_it(desk):
    router = Router()
    is_open = True
    team = desk.team(router, [Handoff(Agent("billing"), when=lambda ctx: is_open), *DESKS[1:]])
    await desk.send(team, router, 400)
    is_open = False
    for _ in range(50):
        assert (await team.run("Can I get a refund?")).agent == "triage"
    await router.caught_up()
    is_open = True
    results = [await team.run("Can I get a refund?") for _ in range(3)]
    assert min(result.usage.requests for result in results) == 1


async def test_a_reply_that_does_other_work_too_is_never_spared():
    def log_ticket() -> str:
        """Open a ticket."""
        return "Opened."

    router = Router()
    model = ScriptedModel(
        {"triage": [[call("log_ticket"), transfer("tech")]], "tech": ["Done."]}, repeat=True
    )
    team = Team(Agent("triage", tools=[log_ticket], handoffs=[Agent("tech")], router=router), model=model)
    for _ in range(60):
        assert (await team.run("The app crashes")).usage.requests == 2
        await router.caught_up()


async def test_it_learns_what_a_follow_up_looks_like(helpdesk):
    chance = random.Random(0)
    subjects = {name: helpdesk["agents"][name]["examples"] for name in DESKS}
    follow_ups = ["はい", "ja, bitte", "the second one", "thanks", "it was order 17"]
    owner = "triage"
    model = ScriptedModel(
        [lambda request: "Done." if request.agent == owner else transfer(owner)], repeat=True
    )
    router = Router()
    agents = [Agent(name, handoffs=[other for other in DESKS if other != name]) for name in DESKS]
    team = Team(Agent("triage", handoffs=agents), model=model, router=router)
    routed = {"changes": [], "follow-ups": []}
    for thread in range(150):
        for owner in chance.sample(DESKS, 2):
            for kind, text in (
                ("changes", chance.choice(subjects[owner])),
                ("follow-ups", chance.choice(follow_ups)),
            ):
                result = await team.run(text, thread=str(thread))
                assert result.agent == owner
                if result.path[0] != "triage" and thread >= 120:
                    routed[kind].append(any(event.type == "routed" for event in result.events))
        await router.caught_up()
    assert sum(routed["changes"]) >= 0.8 * len(routed["changes"])
    assert not any(routed["follow-ups"])


async def test_a_router_that_wraps_another_lets_it_learn(desk):
    inner = Router()

    class Wrapper(BaseRouter):
        async def choose(self, routes, message, earlier):
            return await inner.choose(routes, message.lower(), earlier)

    decided, _ = await desk.send(desk.team(Wrapper()), inner, 400)
    assert decided > 50


async def test_turns_go_on_while_learning_is_stuck(desk, monkeypatch):
    release = threading.Event()
    learn = trainer.Trainer.learn
    monkeypatch.setattr(trainer.Trainer, "learn", lambda *arguments: release.wait() and learn(*arguments))
    router = Router()
    team = desk.team(router)
    try:
        for text in list(desk.answers) * 3:
            assert (await team.run(text)).status == "done"
    finally:
        release.set()
    await router.caught_up()
    decided, _ = await desk.send(team, router, 30)
    assert decided >= 10


async def test_a_full_classifier_drops_the_oldest_and_goes_on(desk, monkeypatch):
    monkeypatch.setattr(trainer, "MAX_ROWS", 400)
    router = Router()
    team = desk.team(router)
    await desk.send(team, router, 300)
    for number in range(250):
        await team.run(f"{number * 7919} zq{number}")
    await router.caught_up()
    [held] = router._policies.values()
    assert len(held.learner.snapshot.fit.rows) <= 400


async def test_what_it_learned_survives_a_restart_and_reaches_other_workers(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(experience, "READ_SECONDS", 0)
    first, second, restarted = Router(), Router(), Router()
    async with (
        desk.team(first, store=tmp_path / "t.db") as one,
        desk.team(second, store=tmp_path / "t.db") as two,
    ):
        await two.run("Hello")
        await desk.send(one, first, 400, stored=True)
        await two.run("Hello")
        await second.caught_up()
        assert (await desk.send(two, second, 20))[0] >= 8
    async with desk.team(restarted, store=tmp_path / "t.db") as team:
        assert (await desk.send(team, restarted, 9))[0] >= 3


async def test_a_run_without_a_thread_stores_nothing(desk, tmp_path):
    router = Router()
    async with desk.team(router, store=tmp_path / "t.db") as team:
        await desk.send(team, router, 30)
    assert list(tmp_path.iterdir()) == []


async def test_a_deleted_thread_is_unlearned(desk, tmp_path):
    router = Router()
    async with desk.team(router, store=tmp_path / "t.db") as team:
        await team.run("My secret is xylophone", thread="secret")
        await desk.send(team, router, 400, stored=True)
        for thread in await team.threads.list(limit=None):
            await team.threads.delete(thread.id)
        router.refresh()
        await team.run("Hello")
        await router.caught_up()
        assert await desk.send(team, router, 15) == (0, 0)
    assert not any(b"xylophone" in file.read_bytes() for file in tmp_path.iterdir())


async def test_it_learns_only_what_its_agent_may_see():
    billing = Handoff(Agent("billing", handoffs=["triage"]), context=redact(r"\d{4}"))
    model = ScriptedModel([transfer("billing"), "Which card?", "Thanks."])
    team = Team(Agent("triage", handoffs=[billing]), model=model, router=True)
    await team.run("A refund", thread="t")
    await team.run("Card 4242", thread="t")
    learned = [json.loads(entry.data) for entry in await team.threads.store.read_log(LOG)]
    assert [(each["agent"], each["message"], each["label"]) for each in learned] == [
        ("triage", "A refund", "billing"),
        ("billing", "Card ***", ""),
    ]


async def test_a_damaged_or_failing_log_fails_no_turn(desk, caplog):
    class FullDisk(MemoryStore):
        async def append_log(self, name, entries):
            raise StoreError("The disk is full.")

    store = FullDisk()
    await MemoryStore.append_log(store, LOG, [LogEntry(b"{"), LogEntry(b'{"type": "observation.9"}')])
    router = Router()
    decided, _ = await desk.send(desk.team(router, store=store), router, 400, stored=True)
    assert decided > 50
    assert "The disk is full." in caplog.text


TEAM_FILE = """
version: 1
entry: triage
store: t.db
router: {examples: examples.csv}
agents:
  triage: {handoffs: [billing, tech, shipping]}
  billing: {}
  tech: {}
  shipping: {}
"""


async def test_the_command_reports_decisions_checks_savings_and_suspects(desk, helpdesk, tmp_path):
    rows = [f'"{text}",{name}' for name in DESKS for text in helpdesk["agents"][name]["examples"]]
    (tmp_path / "examples.csv").write_text(
        "\n".join(["message,agent", *rows, "Please refund my payment,tech"])
    )
    (tmp_path / "team.yaml").write_text(TEAM_FILE)
    async with load_team(tmp_path / "team.yaml", model=ScriptedModel([desk.reply], repeat=True)) as team:
        decided, _ = await desk.send(team, team.routing()[0].router, 400, stored=True)

    def run(*options):
        command = [sys.executable, "-m", "tasuki", "router", "team.yaml", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    report = json.loads(run("--json"))
    [triage] = report["agents"]
    assert (triage["messages"], triage["decided"], report["calls_saved"]) == (400, decided, decided)
    assert report["cost_saved"] == pytest.approx(decided * 0.01)
    assert report["precision"]["passed"] == triage["checked"] > 0
    assert {"message": "Please refund my payment", "agent": "tech", "likelier": "billing"} in report[
        "suspects"
    ]
    assert f"Saved: {decided} model calls, about $" in run()


async def test_a_store_of_examples_that_is_down_is_tried_again(desk, monkeypatch):
    class Flaky(MemoryStore):
        is_down = True

        async def threads(self, **filters):
            if self.is_down:
                raise StoreError("The database is down.")
            return []

    monkeypatch.setattr(learner, "RETRY_SECONDS", 0)
    monkeypatch.setattr(learner, "_EXIT_SECONDS", 0.01)
    store = Flaky()
    router = Router(threads=store)
    team = desk.team(router)
    assert await desk.send(team, router, 5) == (0, 0)
    with pytest.raises(StoreError):
        await router.caught_up()
    store.is_down = False
    assert (await desk.send(team, router, 400))[0] > 30
