"""The tools that come with any background tool. The engine answers their calls itself."""

from __future__ import annotations

from tasuki.engine import prompts
from tasuki.tools import Tool


def _list() -> None: ...
def _cancel(job: int) -> None: ...


LIST_JOBS = Tool(_list, name="list_background_jobs", description=prompts.LIST_JOBS_TOOL)
CANCEL_JOB = Tool(_cancel, name="cancel_background_job", description=prompts.CANCEL_JOB_TOOL)
JOB_TOOLS = (LIST_JOBS, CANCEL_JOB)
