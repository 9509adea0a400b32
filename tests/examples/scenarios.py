"""For each example, a script of what its model says, and what must come of it."""

import importlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from helpers import text_of

from tasuki import Team, load_team
from tasuki.testing import call, transfer

EXAMPLES = Path(__file__).parents[2] / "examples"
STARTERS = EXAMPLES.parent / "src" / "tasuki" / "teamfile" / "starters"
BY_A_PERSON = "[Result given by a person.]\n"


@dataclass
class Scenario:
    """`results` is what each tool or delegate returns. `message` defaults to the example's own suggestion."""

    script: dict
    path: list
    output: str | None
    results: dict = field(default_factory=dict)
    state: dict | None = None
    status: str = "done"
    message: str = ""


def example_files():
    """Every file that declares a team, by name. The other modules hold tools."""
    modules = [f for f in EXAMPLES.glob("*.py") if re.search(r"^team\b", f.read_text("utf-8"), re.MULTILINE)]
    return {file.name: file for file in [*modules, *EXAMPLES.glob("*.yaml"), *STARTERS.glob("*.yaml")]}


def load(name) -> tuple[Team, str]:
    """An example's team, and the message to send it."""
    file, message = example_files()[name], SCENARIOS[name].message
    if file.suffix == ".yaml":
        return load_team(file), message
    module = importlib.import_module(file.stem)
    return module.team, message or re.search(rf'tasuki run examples/{name} "(.+)"', module.__doc__)[1]


def rate(request):
    """Branches run in any order, so the rating follows from the review that was sent."""
    review = [message for message in request.messages if message.role == "user"][-1].content
    if "Lovely" in review:
        return {"stars": 5, "topic": "crust"}
    return {"stars": 1, "topic": "delivery"} if "Cold" in review else {"stars": 4, "topic": "price"}


def repeat_result(request):
    return request.messages[-1].content.removeprefix(BY_A_PERSON)


def redraft(request):
    assert "Too plain." in text_of(request)
    return "Sleep here, wake there."


HELP_PAGE = Scenario(
    {
        "coordinator": [call("list_pages"), transfer("researcher"), "The page is up."],
        "researcher": [call("look_up", status=429), transfer("writer")],
        "writer": [call("save_page", title="429", text="Wait, then try again."), transfer("coordinator")],
    },
    ["coordinator", "researcher", "writer", "coordinator"],
    "The page is up.",
    {
        "list_pages": "[]",
        "look_up": "429 Too Many Requests: "
        'The user has sent too many requests in a given amount of time ("rate limiting")',
        "save_page": "Saved '429', 4 words.",
    },
    {"pages": {"429": "Wait, then try again."}},
)
CARD = {"title": "襷", "text": "U+8977 takes 3 bytes."}

SCENARIOS = {
    "hand_wired.py": HELP_PAGE,
    "as_a_swarm.py": HELP_PAGE,
    "handoff_note.py": Scenario(
        {
            "sales": [[call("quote", seats=12), transfer("support")]],
            "support": [call("check_address", address="10.0.8.1", allowed="10.0.4.0/22"), repeat_result],
        },
        ["sales", "support"],
        "10.0.8.1 is outside the range, which runs from 10.0.4.0 to 10.0.7.255.",
        {"quote": "12 seats at $8 each: $96 a month."},
    ),
    "context_modes.py": Scenario(
        {
            "triage": [
                [
                    call("cashier", task="Price three nights from 2031-05-02."),
                    call("concierge", task="Where to eat?"),
                    call("secretary", task="Recap."),
                ],
                "It is $410. Try the harbour.",
            ],
            "cashier": [call("price_stay", arrival="2031-05-02", nights=3), repeat_result],
            "concierge": ["The harbour."],
            "secretary": ["Three nights and a dinner."],
        },
        ["triage"],
        "It is $410. Try the harbour.",
        {"cashier": "$410", "concierge": "The harbour.", "secretary": "Three nights and a dinner."},
    ),
    "forced_chain.py": Scenario(
        {
            "research": [
                call("identify", characters="襷"),
                call("final_answer", subject="襷", facts=["U+8977", "3 bytes"]),
            ],
            "draft": [CARD | {"text": "U+8977 takes 2 bytes."}],
            "review": [CARD],
            "publish": [call("pin_card"), repeat_result],
        },
        ["research", "draft", "review", "publish"],
        "Pinned '襷'.",
        {"identify": '["U+8977 CJK UNIFIED IDEOGRAPH-8977, 3 bytes"]'},
        {"card": CARD},
    ),
    "hub_and_spoke.py": Scenario(
        {
            "host": [
                [
                    call(name, task="Risotto for 6.")
                    for name in ("plan_shopping", "plan_timing", "pick_drink")
                ],
                "480 g of rice, start at 18:50, pour Soave.",
            ],
            "shopper": [call("scale", grams={"rice": 320}, serves=4, guests=6), repeat_result],
            "timekeeper": [call("start_time", ready_at="19:30", minutes=40), repeat_result],
            "sommelier": ["Soave."],
        },
        ["host"],
        "480 g of rice, start at 18:50, pour Soave.",
        {"plan_shopping": '{"rice":480}', "plan_timing": "18:50", "pick_drink": "Soave."},
    ),
    "handler_pipeline.py": Scenario(
        {
            "reader": [call("find_readings", text="68F, 77F, 59F and 86F")],
            "converter": [call("to_celsius", readings=[68, 77, 59, 86])],
            "reporter": [call("summarise", readings=[20, 25, 15, 30])],
        },
        ["reader", "converter", "reporter"],
        "Low 15 °C, mean 22.5 °C, high 30 °C.",
        {"find_readings": "[68.0,77.0,59.0,86.0]", "to_celsius": "[20.0,25.0,15.0,30.0]"},
    ),
    "hierarchy.py": Scenario(
        {
            "architect": [call("foreman", task="Paint and tile 4 x 3 x 2.5 m."), repeat_result],
            "foreman": [
                [call("painter", task="4 x 3 x 2.5"), call("tiler", task="4 x 3")],
                "3 tins, 48 tiles.",
            ],
            "painter": [call("count_tins", length=4, width=3, height=2.5), repeat_result],
            "tiler": [call("count_tiles", length=4, width=3), repeat_result],
        },
        ["architect"],
        "3 tins, 48 tiles.",
        {"painter": "3", "tiler": "48"},
    ),
    "writer_and_judge.py": Scenario(
        {
            "writer": ["A train at night.", redraft],
            "judge": [{"good_enough": False, "advice": "Too plain."}, {"good_enough": True, "advice": ""}],
        },
        ["writer", "keep_draft", "judge", "decide"] * 2,
        "Sleep here, wake there.",
        state={"drafts": []},
    ),
    "map_reduce.py": Scenario(
        {"rater": [rate] * 3}, ["rater", "rater", "rater", "tally"], "3.3 stars from 3. Work on: delivery."
    ),
    "ask_a_person.py": Scenario(
        {"desk": [call("list_fines"), call("waive_fine", book="Middlemarch"), transfer("librarian")]},
        ["desk", "librarian"],
        None,
        {"waive_fine": "Waived $18 on Middlemarch."},
        {"fines": {"Kokoro": 2}},
        status="held",
    ),
    "support.py": Scenario(
        {"payments": [call("recent_payments"), call("refund", merchant="Corner Cafe"), repeat_result]},
        ["triage", "payments"],
        "Refunded $4.50 from Corner Cafe.",
        message="Please refund my last payment to Corner Cafe.",
    ),
    "helpdesk.yaml": Scenario(
        {
            "triage": [transfer("billing", order="A-17")],
            "billing": [
                [call("look_up_order", order="A-17"), call("policy", task="A-17 was charged twice.")],
                call("refund", order="A-17"),
                repeat_result,
            ],
            "policy": [{"allowed": True, "reason": "It was charged twice."}],
            "reviewer": ["Your $40 is on its way back."],
        },
        ["triage", "billing", "reviewer"],
        "Your $40 is on its way back.",
        {"refund": "Refunded $40."},
        message="Order A-17 was charged twice.",
    ),
    "research.yaml": Scenario(
        {
            "manager": [transfer("researcher")],
            "researcher": [["The Moon pulls on the sea.", transfer("writer")]],
            "writer": ["Tides follow the Moon."],
        },
        ["manager", "researcher", "writer"],
        "Tides follow the Moon.",
        message="Why are there tides?",
    ),
    "classify.yaml": Scenario(
        {
            "manager": [call("classifier", task="Charged twice."), transfer("specialist")],
            "classifier": [{"intent": "billing", "urgent": True}],
            "specialist": ["Which order was it?"],
        },
        ["manager", "specialist"],
        "Which order was it?",
        {"classifier": '{"intent":"billing","urgent":true}'},
        message="I was charged twice.",
    ),
    "summarize.yaml": Scenario(
        {
            "manager": [transfer("specialist")],
            "specialist": [call("summarizer", task="Air scatters short waves most, so..."), repeat_result],
            "summarizer": ["Air scatters blue light."],
        },
        ["manager", "specialist"],
        "Air scatters blue light.",
        message="Why is the sky blue?",
    ),
}
