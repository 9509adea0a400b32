"""The tool by which a served team returns a conversation to the service that handed it over."""

from __future__ import annotations

from tasuki.commands import Command
from tasuki.engine import prompts
from tasuki.events import END
from tasuki.tools import Tool


async def _hand_back() -> Command:
    return Command(goto=END)


HAND_BACK = Tool(_hand_back, name="hand_back", description=prompts.HAND_BACK_TOOL, idempotent=True)
