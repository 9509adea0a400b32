"""How often the support example routes real customers' messages right, on the embedded model.

python benchmarks/support_routing.py FOLDER

FOLDER holds test.csv of Banking77 (Casanueva et al., 2020; PolyAI, CC BY 4.0). Each message is a whole run,
once with triage's router and once without it.
"""

import argparse
import asyncio
import csv
import random
import sys
import tempfile
import time
from pathlib import Path

from tasuki import Agent, Team
from tasuki.models.local import DEFAULT_MODEL

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import support

# Which specialist owns each of the 77 intents is model-labelled. The first rule that matches decides.
RULES = [
    ("account", ("top_up", "topping_up", "balance", "verify", "apple_pay", "supported_cards")),
    ("payments", ("payment", "transfer", "exchange", "refund", "charge", "beneficiary", "currency", "money")),
    ("cards", ("card", "pin", "atm", "cash", "contactless")),
    ("account", ("age_limit", "country", "personal", "phone", "passcode", "terminate")),
]


def specialist(intent: str) -> str:
    return next(agent for agent, words in RULES if any(word in intent.lower() for word in words))


async def measure(label: str, triage: Agent, model: str, rows: list[dict[str, str]]) -> None:
    team, right, routed, routed_right = Team(triage, model=model), 0, 0, 0
    start = time.perf_counter()
    for row in rows:
        result = await team.run(row["text"])
        correct = result.path[1] == specialist(row["category"])
        by_router = "triage" not in result.usage.by_agent
        right, routed, routed_right = (
            right + correct,
            routed + by_router,
            routed_right + (correct and by_router),
        )
    print(
        f"{label}: {right} of {len(rows)} right ({right / len(rows):.0%}); the router decided {routed}, "
        f"{routed_right} of them right; {(time.perf_counter() - start) / len(rows):.1f} s a message",
        flush=True,
    )


async def compare(triage: Agent, model: str, rows: list[dict[str, str]]) -> None:
    await measure("With the router", triage, model, rows)
    await measure("The model alone", triage.replace(router=False), model, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default=f"local:{DEFAULT_MODEL}")
    args = parser.parse_args()
    with (args.folder / "test.csv").open(encoding="utf-8", newline="") as file:
        rows = random.Random(args.seed).sample(list(csv.DictReader(file)), args.count)
    with tempfile.TemporaryDirectory() as scratch:
        support.LEDGER = Path(scratch) / "bank.db"
        asyncio.run(compare(support.triage, args.model, rows))


if __name__ == "__main__":
    main()
