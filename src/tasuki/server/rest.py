"""Threads and runs as REST."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from msgspec.structs import asdict
from sse_starlette import EventSourceResponse

from tasuki.errors import TeamError, UsageError
from tasuki.events import Status
from tasuki.nodes import Human
from tasuki.server import schemas
from tasuki.server.callers import OWNER, Caller
from tasuki.server.errors import forbidden, not_found
from tasuki.server.public_events import public_view, waiting
from tasuki.server.resumable import StreamEvent
from tasuki.server.service import parties
from tasuki.server.streaming import EVENT_STREAM, RunStream
from tasuki.server.subscriptions import RunSubscription, sse
from tasuki.stores import ThreadInfo

router = APIRouter(prefix="/threads", tags=["threads"])

Thread = Annotated[str, Path(pattern=schemas.THREAD_ID)]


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
    """Decide on what is pending and go on; or go on after a failure, a cancel or a crash."""
    service, caller = parties(request)
    body = body or schemas.Resume()
    return await _respond(await service.resume(caller, thread, body.decisions), body.stream)


async def _count_reader(request: Request) -> AsyncIterator[None]:
    """FastAPI finishes this once the response has ended, however it does."""
    service, caller = parties(request)
    service.readers.take(caller.id)
    try:
        yield
    finally:
        service.readers.give_back(caller.id)


@router.get(
    "/{thread}/events",
    response_class=Response,
    responses=EVENT_STREAM | {204: {}},
    dependencies=[Depends(_count_reader)],
)
async def events(
    request: Request,
    thread: Thread,
    last_event_id: Annotated[str | None, Header()] = None,
    after: Annotated[str | None, Query(description="An event's id, in place of the header.")] = None,
    wait: Annotated[bool, Query(description="If nothing is running, wait until something is.")] = False,
) -> Response:
    """Stream from an event, or else from the start of the latest run, up to the next `result`."""
    service, caller = parties(request)
    watch = await service.follow(caller, thread, last_event_id or after, wait)
    if watch is None:
        return Response(status_code=204)
    return EventSourceResponse(
        _events(watch), headers=watch.headers, sep="\n", shutdown_grace_period=service.grace_seconds
    )


@router.get("")
async def list_threads(
    request: Request,
    status: Status | None = None,
    before: Annotated[float | None, Query(allow_inf_nan=False, description="For the next page.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> list[schemas.Summary]:
    """Your threads, last updated first. For an operator, `status=paused` or `held` is the inbox."""
    service, caller = parties(request)
    mine = None if caller.operator else {OWNER: caller.id}
    found = await service.team.threads.list(status=status, metadata=mine, before=before, limit=limit)
    return [_summary(info, caller) for info in found if caller.reaches(info)]


@router.get("/{thread}")
async def show(request: Request, thread: Thread) -> schemas.Summary:
    service, caller = parties(request)
    return _summary(await service.info(caller, thread), caller)


@router.get("/{thread}/messages")
async def messages(
    request: Request,
    thread: Thread,
    limit: Annotated[int | None, Query(ge=1, description="Only the last so many.")] = None,
    before: Annotated[
        int | None, Query(ge=1, description="A message's `seq`, for the page before it.")
    ] = None,
) -> list[schemas.Said]:
    """The conversation as its owner saw it, oldest first."""
    service, caller = parties(request)
    return await service.messages(await service.info(caller, thread), before, limit)


@router.get("/{thread}/pending")
async def pending(request: Request, thread: Thread) -> list[schemas.Waiting]:
    """The calls that wait for a person."""
    service, caller = parties(request)
    result = await service.team.threads.result((await service.info(caller, thread)).id)
    return [waiting(one, caller) for one in result.pending]


@router.post("/{thread}/cancel")
async def cancel(request: Request, thread: Thread) -> schemas.Cancelled:
    """Stop the thread's run. It can be resumed."""
    service, caller = parties(request)
    info = await service.find(caller, thread)  # a first run may not have stored anything yet
    cancelled = await service.turns.cancel(caller.stored_id(thread))
    if not (info or cancelled):
        raise not_found()
    return schemas.Cancelled(cancelled=cancelled)


@router.post("/{thread}/posts", status_code=204)
async def post(request: Request, thread: Thread, body: schemas.Post) -> None:
    """Write into a thread as a person. Operators only."""
    service, caller = parties(request)
    if not caller.operator:
        raise forbidden("post")
    await service.team.post(thread, body.text, author=body.author or caller.id)


@router.post("/{thread}/transfer", status_code=204)
async def transfer(request: Request, thread: Thread, body: schemas.Transfer) -> None:
    """Give a thread to an agent or a person, stopping its run. Operators only."""
    service, caller = parties(request)
    if not caller.operator:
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
    service, caller = parties(request)
    copy = await service.fork(caller, thread, body.at if body else None)
    return _summary(await service.team.threads.info(copy), caller)


@router.delete("/{thread}", status_code=204)
async def delete(request: Request, thread: Thread) -> None:
    """Erase a thread for good, stopping its run first."""
    service, caller = parties(request)
    await service.team.threads.delete((await service.info(caller, thread)).id)


def _summary(info: ThreadInfo, caller: Caller) -> schemas.Summary:
    return schemas.Summary.model_validate(asdict(info) | {"id": caller.shown_id(info.id)})


async def _send(request: Request, thread: str | None, body: schemas.Send) -> Response:
    service, caller = parties(request)
    given = body.input
    if any(map(_is_message, given if isinstance(given, list) else [given])):
        raise UsageError("The input is always the user's. Send its text, not a message with a role.")
    if isinstance(given, list):
        given = [{"role": "user", "content": given}]
    watch = await service.send(caller, thread, given, body.metadata, body.request_id)
    return await _respond(watch, body.stream)


def _is_message(given: object) -> bool:
    return isinstance(given, dict) and "role" in given and bool(given.keys() & {"content", "tool_calls"})


async def _respond(watch: RunSubscription, stream: bool) -> Response:
    if stream:
        return RunStream(_events(watch), watch.headers)
    outcome = await watch.finish()
    return Response(outcome.model_dump_json(), headers=watch.headers, media_type="application/json")


async def _events(watch: RunSubscription) -> AsyncGenerator[bytes, None]:
    def render(event: StreamEvent) -> bytes:
        shown = public_view(event)
        return sse(shown, watch.narrator.place) if shown else b""

    async for chunk in watch.chunks(render):
        yield chunk
    if watch.ending or watch.failure or watch.is_mid_run:
        yield sse((await watch.outcome()).model_dump(), watch.narrator.place)
