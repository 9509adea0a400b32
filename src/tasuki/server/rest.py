"""Threads and runs as REST."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from msgspec.structs import asdict
from sse_starlette import EventSourceResponse

from tasuki.errors import TeamError, UsageError
from tasuki.events import Status
from tasuki.nodes import Human
from tasuki.server import public_events as public
from tasuki.server import schemas
from tasuki.server.callers import OWNER, Caller
from tasuki.server.errors import HTTPError, forbidden, not_found
from tasuki.server.service import Service, count_reader
from tasuki.server.streaming import EVENT_STREAM, RunStream, sse, thread_header
from tasuki.server.subscriptions import RunSubscription
from tasuki.stores import ThreadInfo

router = APIRouter(prefix="/threads", tags=["threads"])

Thread = Annotated[str, Path(pattern=schemas.THREAD_ID)]

_FIRST_MESSAGE_POLL_SECONDS = 0.25

_ANY_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": {}}}}
# A model may have written the file, so it must never run as a page of this site.
_FILE_HEADERS = {
    "Cache-Control": "private, no-store",
    "Content-Security-Policy": "sandbox",
    "X-Content-Type-Options": "nosniff",
}


@router.post("", response_model=schemas.Outcome, responses=EVENT_STREAM)
async def start(request: Request, body: schemas.Send) -> Response:
    """Send the first message of a new thread, whose id the server chooses."""
    return await _send(request, None, body)


@router.post("/{thread}/messages", response_model=schemas.Outcome, responses=EVENT_STREAM)
async def send(request: Request, thread: Thread, body: schemas.Send) -> Response:
    """Send a message, making the thread if it is new. The run goes on if the connection is lost."""
    return await _send(request, thread, body)


@router.post("/{thread}/resume", response_model=schemas.Outcome, responses=EVENT_STREAM)
async def resume(request: Request, thread: Thread, body: schemas.Resume | None = None) -> Response:
    """Decide on pending calls and go on; or go on after a failure, a cancel or a crash."""
    service = Service(request)
    body = body or schemas.Resume()
    return await _respond(await service.resume(thread, body.decisions), body.stream)


@router.get(
    "/{thread}/events",
    response_class=Response,
    responses=EVENT_STREAM | {204: {}},
    dependencies=[Depends(count_reader)],
)
async def events(
    request: Request,
    thread: Thread,
    last_event_id: Annotated[str | None, Header()] = None,
    after: Annotated[str | None, Query(description="An event's id, in place of the header.")] = None,
    wait: Annotated[bool, Query(description="If nothing is running, wait until something is.")] = False,
    follow: Annotated[bool, Query(description="Stay open, for this run and all later ones.")] = False,
) -> Response:
    """Stream from an event, or else from the start of the latest run, up to the next `result`."""
    service = Service(request)
    event_id = last_event_id or after
    if follow and not event_id and await service.find(thread) is None:
        shown_id = service.caller.shown_id(service.caller.stored_id(thread))
        chunks = _all_runs_of_a_new_thread(service, thread)
    elif subscription := await service.follow(thread, event_id, wait or follow):
        shown_id = subscription.thread
        chunks = _all_runs(service, subscription) if follow else _events(subscription)
    else:
        return Response(status_code=204)
    return EventSourceResponse(
        chunks,
        headers=thread_header(shown_id),
        sep="\n",
        shutdown_grace_period=service.backend.grace_seconds,
    )


@router.get("")
async def list_threads(
    request: Request,
    status: Status | None = None,
    before: Annotated[float | None, Query(allow_inf_nan=False, description="For the next page.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> list[schemas.Summary]:
    """Your threads, last updated first. For an operator, `status=paused` or `held` is the inbox."""
    service = Service(request)
    mine = None if service.caller.operator else {OWNER: service.caller.id}
    found = await service.team.threads.list(status=status, metadata=mine, before=before, limit=limit)
    return [_summary(info, service.caller) for info in found if service.caller.can_access(info)]


@router.get("/{thread}")
async def show(request: Request, thread: Thread) -> schemas.Summary:
    service = Service(request)
    return _summary(await service.info(thread), service.caller)


@router.get("/{thread}/messages")
async def messages(
    request: Request,
    thread: Thread,
    limit: Annotated[int | None, Query(ge=1, description="Only the last so many.")] = None,
    before: Annotated[
        int | None, Query(ge=1, description="A message's `seq`, for the page before it.")
    ] = None,
) -> list[schemas.HistoryMessage]:
    """The conversation as its owner saw it, oldest first."""
    service = Service(request)
    return await service.messages(await service.info(thread), before, limit)


@router.get("/{thread}/pending")
async def pending(request: Request, thread: Thread) -> list[schemas.PendingCall]:
    """The calls that wait for a person."""
    service = Service(request)
    return await service.pending(await service.info(thread))


@router.get("/{thread}/jobs")
async def jobs(request: Request, thread: Thread) -> list[schemas.Job]:
    """The background jobs that have yet to finish."""
    service = Service(request)
    return await service.jobs(await service.info(thread))


@router.post("/{thread}/jobs/{job}/cancel")
async def cancel_job(request: Request, thread: Thread, job: Annotated[int, Path(ge=1)]) -> schemas.Cancelled:
    """Stop one job, or withdraw it if it waits for a person. The run and other jobs go on."""
    service = Service(request)
    info = await service.info(thread)
    return schemas.Cancelled(cancelled=await service.team.threads.cancel(info.id, job=job))


@router.get("/{thread}/files/{file}", response_class=Response, responses=_ANY_FILE)
async def download(request: Request, thread: Thread, file: Annotated[int, Path(ge=1)]) -> Response:
    """A file that a tool sent to the user."""
    sent = await Service(request).file(thread, file)
    disposition = f"attachment; filename*=UTF-8''{quote(sent.name, safe='')}"
    headers = {"Content-Type": sent.media_type, "Content-Disposition": disposition, **_FILE_HEADERS}
    return Response(sent.data, headers=headers)


@router.post("/{thread}/cancel")
async def cancel(
    request: Request,
    thread: Thread,
    jobs: Annotated[bool, Query(description="If false, background jobs go on.")] = True,
) -> schemas.Cancelled:
    """Stop the thread's run, which can be resumed, and its background jobs."""
    service = Service(request)
    info = await service.find(thread)  # a first run may not have stored anything yet
    stop = service.backend.turns.cancel if jobs else service.store.interrupt
    cancelled = await stop(service.caller.stored_id(thread))
    if not (info or cancelled):
        raise not_found()
    return schemas.Cancelled(cancelled=cancelled)


@router.post("/{thread}/posts", status_code=204)
async def post(request: Request, thread: Thread, body: schemas.Post) -> None:
    """Write into a thread as a person. Operators only."""
    service = Service(request)
    if not service.caller.operator:
        raise forbidden("post")
    await service.team.post(thread, body.text, author=body.author or service.caller.id)


@router.post("/{thread}/transfer", status_code=204)
async def transfer(request: Request, thread: Thread, body: schemas.Transfer) -> None:
    """Give a thread to an agent or a person, stopping its run. Operators only."""
    service = Service(request)
    if not service.caller.operator:
        raise forbidden("transfer a thread")
    try:
        is_stranger = body.person and body.to not in service.team.members
        target = Human(body.to) if is_stranger else body.to
        await service.team.transfer(thread, target, note=body.note, context=body.context, via=body.via)
    except TeamError as error:
        raise UsageError(str(error)) from None


@router.post("/{thread}/fork", status_code=201)
async def fork(request: Request, thread: Thread, body: schemas.Fork | None = None) -> schemas.Summary:
    """Copy a thread, which keeps its owner. Only an operator may cut inside a run."""
    service = Service(request)
    copy = await service.fork(thread, body.at if body else None)
    return _summary(await service.team.threads.info(copy), service.caller)


@router.delete("/{thread}", status_code=204)
async def delete(request: Request, thread: Thread) -> None:
    """Erase a thread for good, stopping its run first."""
    service = Service(request)
    await service.team.threads.delete((await service.info(thread)).id)


def _summary(info: ThreadInfo, caller: Caller) -> schemas.Summary:
    return schemas.Summary.model_validate(asdict(info) | {"id": caller.shown_id(info.id)})


async def _send(request: Request, thread: str | None, body: schemas.Send) -> Response:
    service = Service(request)
    given = body.input
    if any(map(_is_message, given if isinstance(given, list) else [given])):
        raise UsageError("The input is always the user's. Send its text, not a message with a role.")
    if isinstance(given, list):
        given = [{"role": "user", "content": given}]
    subscription = await service.send(
        thread, given, metadata=body.metadata, request_id=body.request_id, on_busy=body.on_busy
    )
    return await _respond(subscription, body.stream)


def _is_message(given: object) -> bool:
    return isinstance(given, dict) and "role" in given and bool(given.keys() & {"content", "tool_calls"})


async def _respond(subscription: RunSubscription, stream: bool) -> Response:
    headers = thread_header(subscription.thread)
    if stream:
        return RunStream(_events(subscription), headers)
    outcome = await subscription.finish()
    return Response(outcome.model_dump_json(), headers=headers, media_type="application/json")


async def _events(subscription: RunSubscription) -> AsyncGenerator[bytes, None]:
    def render(event: public.Event) -> bytes:
        if type(event) is public.TextDelta:  # its outlook is only for protocols that cannot take text back
            event = public.TextDelta(agent=event.agent, text=event.text)
        return sse(event, subscription.stream.event_id)

    async for chunk in subscription.chunks(render):
        yield chunk
    if subscription.ending or subscription.failure or subscription.is_mid_run:
        outcome = await subscription.outcome()
        yield sse(outcome.model_dump(), subscription.stream.event_id)
    else:  # the last events may have been private ones, which a client must not ask for again
        yield b"id: %b\n\n" % subscription.stream.event_id.encode()


async def _all_runs_of_a_new_thread(service: Service, thread: str) -> AsyncGenerator[bytes, None]:
    """Wait for its first message. A page opens its stream before that, and a browser gives up on a 404."""
    with suppress(HTTPError):
        while await service.find(thread) is None:
            if service.backend.turns.draining:
                return
            await asyncio.sleep(_FIRST_MESSAGE_POLL_SECONDS)
        if first := await service.follow(thread, "0", wait=True):
            async with aclosing(_all_runs(service, first)) as chunks:
                async for chunk in chunks:
                    yield chunk


async def _all_runs(service: Service, first: RunSubscription) -> AsyncGenerator[bytes, None]:
    """Stream one run after another, until the server stops or the thread is deleted."""
    subscription: RunSubscription | None = first
    with suppress(HTTPError):
        while subscription:
            async with aclosing(_events(subscription)) as chunks:
                async for chunk in chunks:
                    yield chunk
            if not subscription.ending:
                return
            subscription = await service.follow(subscription.thread, subscription.stream.event_id, wait=True)
