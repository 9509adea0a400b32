"""semantic-router's half of routing.py, which runs this with the Python of semantic-router's environment.

It reads tasks and their embeddings from the folder that it is given, and writes its guesses there.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import numpy as np

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or a dependency fetches a price list on import

from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder

FOLDER = Path(sys.argv[1])
JOB = json.loads((FOLDER / "job.json").read_text())
VECTORS = dict(zip(JOB["texts"], np.load(FOLDER / "vectors.npy"), strict=True))


class Embedded(DenseEncoder):
    name: str = "embedded"

    def __call__(self, docs):
        return [VECTORS[text].tolist() for text in docs]

    async def acall(self, docs):
        return self(docs)


def index(examples):
    agents = sorted({agent for _, agent in examples})
    routes = [
        Route(name=name, utterances=[text for text, agent in examples if agent == name]) for name in agents
    ]
    return IndexedRouter(encoder=Embedded(), routes=routes, aggregation="max")


async def guess(examples, messages):
    """Calibration needs messages that are not indexed: it gets a fifth, and then all are indexed."""
    partial = index([example for place, example in enumerate(examples) if place % 5])
    await partial.afit(*zip(*examples[::5], strict=True))
    router = index(examples)
    router.calibrator = partial.calibrator
    return [(choice.name, choice.confidence) for choice in [await router.acall(text) for text in messages]]


(FOLDER / "guesses.json").write_text(json.dumps([asyncio.run(guess(*task)) for task in JOB["tasks"]]))
