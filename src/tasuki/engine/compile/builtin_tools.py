"""The tools that the engine gives to agents by itself."""

from __future__ import annotations

from tasuki.commands import Command
from tasuki.engine import prompts
from tasuki.events import END
from tasuki.tools import Tool


def _list() -> None: ...


def _cancel(job: int) -> None: ...


async def _hand_back() -> Command:
    return Command(goto=END)


LIST_JOBS = Tool(_list, name="list_background_jobs", description=prompts.LIST_JOBS_TOOL)
CANCEL_JOB = Tool(_cancel, name="cancel_background_job", description=prompts.CANCEL_JOB_TOOL)
JOB_TOOLS = (LIST_JOBS, CANCEL_JOB)
"""They come with any background tool. `steps/jobs.py` answers their calls."""

HAND_BACK = Tool(_hand_back, name="hand_back", description=prompts.HAND_BACK_TOOL, idempotent=True)
"""With this, a served team returns a conversation to the service that handed it over."""
