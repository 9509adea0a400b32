"""The router by itself, trusting its examples, on the real embedding model."""

import asyncio
import random
import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from tasuki._utils.hub import hub_path
from tasuki.errors import MissingExtra, TasukiError, TeamError, UsageError
from tasuki.routing import Example, Route, Router, classifier, examples_from_file
from tasuki.routing.embedding import Embedder, unit
from tasuki.routing.workers import DEFAULT_MODEL

pytestmark = pytest.mark.usefixtures("router_runs")
REFUND = "I'd like a refund for my last payment"
trusting = partial(Router, trust_examples=True)


@pytest.fixture
def routes(helpdesk):
    def routes(edges=3, examples=15):
        return tuple(
            Route(f"transfer_to_{name}", name, agent["description"], tuple(agent["examples"][:examples]))
            for name, agent in list(helpdesk["agents"].items())[:edges]
        )

    return routes


@pytest.fixture
def embedded(monkeypatch):
    """How many texts were embedded in each bulk job."""
    sizes = []
    embed_all = Embedder.embed_all

    def spy(embedder, texts):
        sizes.append(len(texts))
        return embed_all(embedder, texts)

    monkeypatch.setattr(Embedder, "embed_all", spy)
    return sizes


async def target(router, routes, message, earlier=()):
    choice = await router.choose(routes, message, earlier)
    return choice and choice.route.target


async def share_decided(router, routes, helpdesk):
    """Asks every message, including those for agents with no route, and allows no mistake."""
    decided = 0
    cases = [(text, name) for name, agent in helpdesk["agents"].items() for text in agent["asks"]]
    for text, name in cases + [(text, None) for text in helpdesk["off_topic"]]:
        chosen = await target(router, routes, text)
        assert chosen in (name, None), text
        decided += chosen is not None
    return decided / (12 * len(routes))


@pytest.mark.parametrize("edges", [1, 2, 3, 4])
async def test_fewer_examples_mean_fewer_decisions_not_wrong_ones(routes, helpdesk, edges):
    none, few, enough = [await share_decided(trusting(), routes(edges, n), helpdesk) for n in (0, 5, 15)]
    assert none <= few < enough
    assert enough >= 0.7


async def test_precision_sets_how_much_is_decided(routes, helpdesk):
    strict, loose = [await share_decided(trusting(precision=p), routes(4), helpdesk) for p in (0.999, 0.95)]
    assert strict < loose
    assert await target(Router(precision=0), routes(3, 0), REFUND) == "billing"


async def test_labels_that_cannot_be_learnt_decide_almost_nothing(routes, helpdesk):
    texts = [text for route in routes(4) for text in route.examples]
    random.Random(0).shuffle(texts)
    muddled = tuple(Route(name, name, "", tuple(texts[place::3])) for place, name in enumerate("abc"))
    router, asks = trusting(), [text for agent in helpdesk["agents"].values() for text in agent["asks"]]
    assert sum([await target(router, muddled, text) is not None for text in asks]) <= len(asks) / 10


async def test_copies_of_an_example_add_no_confidence(routes):
    copied = tuple(
        Route(
            r.name, r.target, r.description, r.examples + tuple(f"{text.upper()}!" for text in r.examples) * 9
        )
        for r in routes(3, 5)
    )
    once, often = [await Router(precision=0).choose(given, REFUND, ()) for given in (routes(3, 5), copied)]
    assert once.confidence == often.confidence


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (Example("can I get a refund", "tech"), None),
        (Example("can I get a refund", "tech", model_labelled=True), "billing"),
    ],
)
async def test_a_conflict_defers_unless_only_a_model_disagrees(routes, example, expected):
    assert await target(trusting(examples=[example]), routes(), example.message) == expected


async def test_examples_for_nobody_teach_it_to_defer(routes):
    message = "My employer hasn't given me a payslip"
    assert await target(trusting(precision=0.9), routes(), message) == "billing"
    router = trusting(precision=0.9, examples=[Example("Where is the payslip from my employer?", "none")])
    assert await target(router, routes(), message) is None


@pytest.mark.parametrize(
    "message",
    ["", " \n", "???", "🙂", "a\ud800\x00", f"{REFUND}. " * 20, f"{REFUND}. " * 100_000],
    ids=range(7),
)
async def test_empty_odd_and_long_messages_are_deferred(routes, message):
    assert await target(trusting(), routes(), message) is None


async def test_examples_alone_earn_no_decision_by_default(routes):
    router = Router()
    assert await target(router, routes(), REFUND) is None
    await router.caught_up()
    assert await target(router, routes(), REFUND) is None


async def test_mislabelled_examples_are_reported_and_do_not_switch_it_off(helpdesk, routes, caplog):
    rows = [Example(text, route.target) for route in routes(4) for text in route.examples]
    wrong = {"I want my money back": "tech", "Where can I download my invoice?": "shipping"}
    router = trusting(examples=[Example(row.message, wrong.get(row.message, row.agent)) for row in rows])
    assert await share_decided(router, routes(4, 0), helpdesk) >= 0.6
    suspects = {
        suspect.message: (suspect.agent, suspect.likelier) for suspect in await router.suspect_examples()
    }
    assert suspects.items() >= {message: (agent, "billing") for message, agent in wrong.items()}.items()
    assert len(suspects) <= 4
    assert "may be mislabelled" in caplog.text


async def test_examples_from_a_file(routes, tmp_path, caplog):
    rows = [f'"{text}";{route.target.title()}' for route in routes() for text in route.examples]
    (tmp_path / "examples.csv").write_text("\n".join(["Text;Label", *rows, "My box is late;shiping"]))
    assert await target(trusting(examples=tmp_path / "examples.csv"), routes(3, 0), REFUND) == "billing"
    assert "'shiping'" in caplog.text
    assert "Did you mean 'shipping'?" in caplog.text


def test_a_file_can_mark_what_a_model_labelled(tmp_path):
    (tmp_path / "examples.jsonl").write_text('{"message": "a", "agent": "b", "model_labelled": true}')
    assert examples_from_file(tmp_path / "examples.jsonl") == [Example("a", "b", model_labelled=True)]


async def test_two_edges_to_one_agent_need_examples_by_edge():
    twins = (Route("refunds", "billing", "Refunds"), Route("invoices", "billing", "Invoices"))
    with pytest.raises(TeamError, match="'refunds' or 'invoices'"):
        await trusting(examples=[Example(REFUND, "billing")]).choose(twins, REFUND, ())
    choice = await Router(precision=0, examples=[Example(REFUND, "invoices")]).choose(twins, REFUND, ())
    assert choice.route.name == "invoices"


@pytest.mark.parametrize(
    "options", [{"precision": 98}, {"precision": "high"}, {"examples": ["Hello"]}, {"trust_examples": "no"}]
)
def test_bad_options_fail_at_once(options):
    with pytest.raises(TeamError, match=next(iter(options))):
        Router(**options)


@pytest.mark.parametrize("parts", [(float("nan"), "billing"), ("Refund me", None)])
def test_an_example_that_is_not_text_fails_at_once(parts):
    with pytest.raises(UsageError, match="a message as text and an agent's name"):
        Example(*parts)


async def test_first_calls_share_one_fit_that_outlives_a_cancelled_one(routes, embedded, cold_cache):
    router = trusting()
    calls = [asyncio.create_task(target(router, routes(), REFUND)) for _ in range(40)]
    await asyncio.sleep(0)
    calls[0].cancel()
    other_loop = asyncio.to_thread(asyncio.run, target(router, routes(), REFUND))
    assert set(await asyncio.gather(other_loop, *calls[1:])) == {"billing"}
    assert embedded.count(3 + 45) == 1


async def test_embeddings_are_cached_until_the_examples_change(routes, embedded, cold_cache):
    first = await trusting().choose(routes(), REFUND, ())
    embedded.clear()
    assert await trusting(precision=0.9).choose(routes(), REFUND, ()) == first
    await trusting().choose(routes(3, 14), REFUND, ())
    assert embedded == [3 + 42]


async def test_a_damaged_cache_is_filled_again(routes, cold_cache, embedded):
    first = await trusting().choose(routes(), REFUND, ())
    file = min(cold_cache.iterdir(), key=lambda file: file.stat().st_size)
    whole = file.read_bytes()
    for damaged in b"", whole[:5000], whole[:5000] + bytes(100) + whole[5100:]:
        file.write_bytes(damaged)
        assert await trusting().choose(routes(), REFUND, ()) == first
    assert embedded.count(3 + 45) == 4


async def test_it_works_without_a_writable_cache(routes, cold_cache, caplog):
    cold_cache.parent.write_text("a file is in the way")
    assert await target(trusting(), routes(), REFUND) == "billing"
    assert "TASUKI_CACHE_DIR" in caplog.text


async def test_a_model_in_a_folder_is_tried_again_after_a_failure(routes, tmp_path):
    router = trusting(tmp_path / "model")
    with pytest.raises(TeamError, match=r"tokenizer\.json"):
        await router.choose(routes(), REFUND, ())
    (tmp_path / "model").mkdir()
    for name in "onnx/model_quantized.onnx", "tokenizer.json":
        source = hub_path(DEFAULT_MODEL, name, extra="router")
        (tmp_path / "model" / source.name).symlink_to(source)
    assert await target(router, routes(), REFUND) == "billing"


async def test_a_missing_extra_is_named(routes, monkeypatch):
    monkeypatch.delitem(sys.modules, "tasuki.routing.embedding")
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(MissingExtra, match="router"):
        await trusting().choose(routes(), REFUND, ())


def test_a_failed_download_says_what_to_do():
    with pytest.raises(TasukiError, match="Check its name"):
        hub_path("not/a/repository", "model.onnx", extra="router")


def test_nothing_heavy_loads_early_and_a_cached_model_needs_no_network():
    for name in "onnx/model_quantized.onnx", "tokenizer.json":
        hub_path(DEFAULT_MODEL, name, extra="router")
    script = """
import asyncio, sys
from tasuki.routing import Route, Router
router, requests = Router(precision=0), []
assert not {"numpy", "onnxruntime", "tokenizers", "threadpoolctl", "huggingface_hub"} & set(sys.modules)
sys.addaudithook(lambda event, _: event == "socket.getaddrinfo" and requests.append(event))
assert asyncio.run(router.choose((Route("a", "a", "Refunds"),), "refund me", ()))
assert not requests
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_program_can_end_while_the_router_learns():
    script = """
import asyncio
from tasuki.routing import Route, Router
examples = tuple(f"question number {number} " * 20 for number in range(12_000))  # minutes of work
asyncio.run(Router().choose((Route("a", "a", "Refunds", examples),), "refund me", ()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("seed", range(3))
def test_learning_in_pieces_equals_one_exact_fit(monkeypatch, seed):
    monkeypatch.setattr(classifier, "_PANEL", 16)
    chance = np.random.default_rng(seed)
    rows = unit(chance.normal(size=(50, 8)).astype(np.float32))
    labels = list(chance.choice(["", "a", "b"], size=50))
    learner = classifier.Classifier(8)
    for start, stop in pairwise([0, *sorted(chance.integers(50, size=4)), 50]):
        learner.add(rows[start:stop], labels[start:stop])
    targets = np.eye(3)[learner.fit.labels]
    kernel = classifier.kernel(rows @ rows.T) + classifier.RIDGE * np.eye(50)
    assert learner.fit.weights == pytest.approx(np.linalg.solve(kernel, targets), abs=1e-3)
    for row, held_out in enumerate(learner.held_out()):
        rest = np.arange(50) != row
        expected = kernel[row, rest] @ np.linalg.solve(kernel[rest][:, rest], targets[rest])
        assert held_out == pytest.approx(expected, abs=1e-3)
