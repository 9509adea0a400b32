"""The conversations, as eval cases."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.live.spec import load_spec
from tasuki import Case
from tasuki.evals import read_cases

FOLDER = Path(__file__).with_name("conversations")
PARTS = ("tuning", "aside")


class Conversation(NamedTuple):
    part: str
    team: str
    case: Case


def load(parts: Sequence[str] = PARTS, teams: Sequence[str] = ()) -> list[Conversation]:
    """Read the conversations. In every turn, any effect that it does not expect is forbidden."""
    conversations = []
    for part in parts:
        for file in sorted((FOLDER / part).glob("*.yaml")):
            if teams and file.stem not in teams:
                continue
            effects = load_spec(file.stem).effects
            for case in read_cases(file):
                turns = [replace(turn, forbidden=effects) for turn in case.turns]
                conversations.append(Conversation(part, file.stem, replace(case, turns=turns)))
    return conversations


def sample(conversations: list[Conversation], count: int, seed: int) -> list[Conversation]:
    """Draw `count` conversations, and keep their order."""
    chosen = random.Random(seed).sample(range(len(conversations)), min(count, len(conversations)))
    return [conversations[index] for index in sorted(chosen)]
