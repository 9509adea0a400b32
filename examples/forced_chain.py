"""Research, draft, review, publish. `then` fixes the order, and each step hands the next typed data.

tasuki run examples/forced_chain.py "A fact card about the character 襷."
"""

import unicodedata
from dataclasses import dataclass

from pydantic import BaseModel, Field

from tasuki import Agent, Context, Team


class Facts(BaseModel):
    subject: str
    facts: list[str]


class Card(BaseModel):
    title: str
    text: str = Field(max_length=280)


@dataclass
class Board:
    card: Card | None = None


def identify(characters: str) -> list[str]:
    """Give the code point, Unicode name and UTF-8 size of each character."""
    return [f"U+{ord(c):04X} {unicodedata.name(c, 'unnamed')}, {len(c.encode())} bytes" for c in characters]


def pin_card(ctx: Context[None, Board]) -> str:
    """Pin the reviewed card to the board."""
    card: Card = ctx.input  # as the reviewer left it, so the publisher cannot change a word
    ctx.state.card = card
    return f"Pinned {card.title!r}."


publish = Agent("publish", "Pin the card, and say so.", input=Card, tools=[pin_card], must_call=["pin_card"])
review = Agent("review", "Correct the card against the facts.", input=Card, output=Card, then=publish)
draft = Agent("draft", "Write a card from the facts.", input=Facts, output=Card, then=review)
research = Agent("research", "Gather facts on the characters.", tools=[identify], output=Facts, then=draft)

team = Team(research, state=Board)
