"""How often an embedding model sends a message in another language to the right one of four agents.

    python benchmarks/routing_languages.py MODEL...

The agents have 15 English examples each. The messages are model-written and model-translated.
"""

import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

from tasuki import Router
from tasuki.routing import Route

HERE = Path(__file__).parent
AGENTS = json.loads((HERE.parent / "tests/routing/helpdesk.json").read_text("utf-8"))["agents"]
MESSAGES = json.loads((HERE / "routing_languages.json").read_text("utf-8"))
ROUTES = tuple(
    Route(name, name, agent["description"], tuple(agent["examples"])) for name, agent in AGENTS.items()
)


async def measure(model):
    router = Router(model, precision=0)
    await router.choose(ROUTES, "Hello", ())
    english = {name: agent["asks"][:10] for name, agent in AGENTS.items()}
    for language, by_agent in {"English": english, **MESSAGES}.items():
        start = time.process_time()
        cases = [(text, agent) for agent, texts in by_agent.items() for text in texts]
        right = [(await router.choose(ROUTES, text, ())).route.target == agent for text, agent in cases]
        milliseconds = (time.process_time() - start) * 1000 / len(cases)
        print(f"{model}, {language}: {statistics.mean(right):.0%} right, {milliseconds:.1f} ms CPU")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        asyncio.run(measure(name))
