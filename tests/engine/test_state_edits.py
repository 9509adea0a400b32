"""Any edit to a large state is stored as its difference, and reads back the same."""

import copy
import random

import pytest
from helpers import of_type

from tasuki import Agent, Context, Team, Threads
from tasuki.testing import ScriptedModel, call

EDITS = {
    "tick and add": lambda s: (s["items"][-1].update(done=True), s["items"].append({"text": "new"})),
    "edit the middle": lambda s: s["items"][250].update(text="changed"),
    "insert first": lambda s: s["items"].insert(0, {"text": "new"}),
    "queue": lambda s: s["items"].append(s["items"].pop(0) | {"done": True}),
    "remove two": lambda s: (s["items"].pop(400), s["items"].pop(7)),
    "swap": lambda s: s["items"].insert(300, s["items"].pop(3)),
    "one number": lambda s: s["grid"][20].__setitem__(30, 1),
    "shift numbers": lambda s: s["numbers"].insert(0, s["numbers"].pop()),
    "two places in a text": lambda s: s.update(
        text=s["text"].replace("word 7 ", "x ").replace("word 900 ", "")
    ),
    "prepend to a text": lambda s: s.update(text="New. " + s["text"]),
    "text without spaces": lambda s: s.update(blob=s["blob"][:777] + "!" + s["blob"][777:]),
}


def large_state():
    return {
        "items": [{"text": f"item {n} " + "x" * 100, "done": False} for n in range(500)],
        "grid": [[0] * 100 for _ in range(100)],
        "numbers": list(range(5000)),
        "text": "".join(f"word {n} " for n in range(3000)),
        "blob": random.Random(0).randbytes(10_000).hex(),
    }


async def edited(state, *edits):
    """Run the edits as the calls of one reply. Return the run, and its state as another process reads it."""

    async def edit(index: int, ctx: Context) -> None:
        edits[index](ctx.state)

    model = ScriptedModel([[call("edit", index=index) for index in range(len(edits))], "ok"])
    team = Team(Agent("a", tools=[edit]), model=model)
    result = await team.run("Go.", thread="t", state=state)
    elsewhere = Threads()
    await elsewhere.import_(await team.threads.export("t"))
    return result, (await elsewhere.result("t")).state


@pytest.mark.parametrize("name", EDITS)
async def test_a_small_edit_is_stored_small(name):
    expected = large_state()
    EDITS[name](expected)
    result, state = await edited(large_state(), EDITS[name])
    assert state == expected
    assert len(repr(of_type(result.events, "state_changed"))) < 1200


async def test_parallel_edits_to_different_items_both_hold_unless_the_items_move():
    _, state = await edited(large_state(), EDITS["tick and add"], EDITS["edit the middle"])
    assert (state["items"][499]["done"], state["items"][250]["text"], len(state["items"])) == (
        True,
        "changed",
        501,
    )
    result, state = await edited(large_state(), EDITS["insert first"], EDITS["edit the middle"])
    assert "changed" not in [item["text"] for item in state["items"]]
    assert "'items'" in of_type(result.events, "state_changed")[0].refused


def random_value(rng, depth=0):
    kind = rng.choice(["scalar", "text", "list", "dict"] if depth < 3 else ["scalar", "text"])
    if kind == "text":
        return "".join(rng.choices(["a ", "b.", "\n", "é", "long" * 12], k=rng.choice([2, 90])))
    if kind == "scalar":
        return rng.choice([0, 1, True, False, 1.0, None])
    items = [random_value(rng, depth + 1) for _ in range(rng.randint(0, 6))]
    return items * rng.randint(1, 3) if kind == "list" else {str(n): item for n, item in enumerate(items)}


def mutated(rng, value):
    if rng.random() < 0.05:
        return random_value(rng, 2)
    if isinstance(value, dict):
        return {key: mutated(rng, item) for key, item in value.items() if rng.random() < 0.95}
    if not isinstance(value, list | str):
        return value
    value = [mutated(rng, item) for item in value] if isinstance(value, list) else value
    start, stop = sorted(rng.randint(0, len(value)) for _ in range(2))
    return rng.choice(
        [value, value[:start] + value[stop:], value[stop:] + value[:stop], value + value[:start]]
    )


@pytest.mark.parametrize("seed", range(100))
async def test_any_edit_reads_back_exactly(seed):
    rng = random.Random(seed)
    before = {str(n): random_value(rng) for n in range(4)}
    after = {key: mutated(rng, value) for key, value in copy.deepcopy(before).items()}
    _, state = await edited(before, lambda state: state.update(after))
    assert repr(state) == repr(after)
