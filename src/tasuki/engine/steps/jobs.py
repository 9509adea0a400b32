"""An agent's side of its background jobs: starting one, listing them and cancelling one."""

from __future__ import annotations

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.engine import prompts
from tasuki.engine.budget import check_job
from tasuki.engine.compile.builtin_tools import CANCEL_JOB, LIST_JOBS
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.apply_jobs import owner_of, result_of_job
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.thread import Job
from tasuki.engine.steps.arguments import arguments_of
from tasuki.engine.steps.frames import is_run_by_code
from tasuki.engine.steps.permission import Effect
from tasuki.engine.steps.results import finish

_LONGEST_ARGUMENTS = 300


def can_start_job(cursor: FrameCursor, call: Call) -> bool:
    """Return False where a call runs in line: in a job, for code that awaits an answer, or on a stand-in."""
    is_new = not call.attempts and call.asked is None
    return is_new and not (cursor.thread.job or cursor.run.setup.stand_in or is_run_by_code(cursor.frame))


async def start_job(cursor: FrameCursor, call: Call, effect: Effect) -> None:
    """Start the call as a job, and tell the model. The job gets the guardrails' and a person's permission."""
    thread = cursor.thread
    twin = next((job for job in thread.jobs.values() if _is_repeat(cursor, call, effect, job)), None)
    if twin:
        finish(cursor, call, prompts.JOB_EXISTS.format(job=twin.id, status=_status(twin)))
        return
    check_job(cursor)
    number = thread.last_job + 1
    cursor.record(ev.JobStarted(job=number, call_id=call.id, tool=call.name, arguments=effect.arguments))
    await cursor.jobs.start(cursor.run.journal, thread.jobs[number], cursor.run.deps)
    report_start(cursor, call)


def report_start(cursor: FrameCursor, call: Call) -> None:
    """Give a job's call its first result. If the job never got to run, its real one serves."""
    job = cursor.thread.jobs[call.job]
    if job.finished and not job.call.attempts:
        finish(cursor, call, result_of_job(job).content, job.finished.outcome)
        cursor.record(ev.JobDelivered(job=job.id, quiet=True))
    else:
        finish(cursor, call, (prompts.JOB_WAITS if job.is_paused else prompts.JOB_STARTED).format(job=job.id))


async def answer_job_tool(cursor: FrameCursor, call: Call) -> None:
    asker = (cursor.frame.member, owner_of(cursor.frame))
    own = {job.id: job for job in cursor.thread.jobs.values() if (job.member, job.owner) == asker}
    listing = "\n".join(_describe(cursor, job) for job in own.values()) or prompts.NO_JOBS
    if call.name == LIST_JOBS.name:
        finish(cursor, call, listing)
        return
    try:
        arguments, _ = CANCEL_JOB.parse(arguments_of(call))
    except SchemaValidationError as error:
        finish(cursor, call, prompts.BAD_ARGUMENTS.format(error=error), "invalid")
        return
    if arguments["job"] in own:
        await _cancel(cursor, call, own[arguments["job"]])
    else:
        finish(cursor, call, prompts.NO_SUCH_JOB.format(job=arguments["job"], jobs=listing), "error")


async def _cancel(cursor: FrameCursor, call: Call, job: Job) -> None:
    if job.finished and not job.cancelled:
        finish(cursor, call, prompts.TOO_LATE_TO_CANCEL.format(job=job.id), "error")
        return
    if not job.cancelled:
        cursor.record(ev.JobCancelled(job=job.id, reason=prompts.AGENT_CANCELLED))
    if not job.finished:
        await cursor.jobs.close_cancelled(cursor.run.journal, job, cursor.run.deps)
    if job.call.attempts:  # the agent must learn what ran, which comes as the job's outcome
        finish(cursor, call, prompts.JOB_STOPPED_PART_WAY.format(job=job.id))
        return
    finish(cursor, call, prompts.JOB_WITHDRAWN.format(job=job.id))
    if job.asking.result and job.id in cursor.thread.jobs:  # or else that call is about to report it
        cursor.record(ev.JobDelivered(job=job.id, quiet=True))


def _is_repeat(cursor: FrameCursor, call: Call, effect: Effect, job: Job) -> bool:
    """Return True if an earlier reply made this very call, and its outcome has yet to be seen."""
    is_same = job.started.tool == call.name and job.started.arguments == effect.arguments
    return is_same and not job.cancelled and job.asking.id not in cursor.frame.step.calls


def _describe(cursor: FrameCursor, job: Job) -> str:
    """Give the arguments only while the agent can still see its call."""
    line = f"Job {job.id}, {_status(job)}: {job.started.tool}"
    visible = cursor.frame.history.visible(cursor.frame.member)
    calls = (call for message in visible for call in message.tool_calls if call.id == job.started.call_id)
    return " ".join([line, *(call.arguments[:_LONGEST_ARGUMENTS] for call in calls)])


def _status(job: Job) -> str:
    if job.is_open:
        return "waiting for a person" if job.is_paused else "running"
    return "cancelled" if job.cancelled else "finished"
