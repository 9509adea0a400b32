"""Labelled messages, from files and from what models decided in stored threads."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tasuki._utils.tables import Column, read_table
from tasuki.errors import StoreError, UsageError
from tasuki.events import Answered, HandedOff, ModelReplied, Posted, RunStarted, StoredEvent
from tasuki.routing.followups import needs_conversation
from tasuki.stores import Store, open_store

log = logging.getLogger("tasuki")

MAX_THREADS = 20_000

_COLUMNS = (
    Column("message", ("text", "input", "utterance", "sentence", "query", "question", "example")),
    Column("agent", ("expected agent", "target", "route", "label", "intent", "category")),
    Column("model labelled", ("model labeled",), required=False),
)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Example(Struct, frozen=True):
    """A message and the agent that should take it. A `model_labelled` one yields to any that is not."""

    message: str
    agent: str
    model_labelled: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.message, str) and isinstance(self.agent, str)):
            raise UsageError(f"An example takes a message as text and an agent's name. This one is {self!r}.")


def examples_from_file(path: str | os.PathLike[str]) -> list[Example]:
    """Read a CSV, TSV or JSON Lines file with the columns `message`, `agent` and maybe `model_labelled`."""
    examples = []
    for row in read_table(path, _COLUMNS):
        mark = _TRUTH.get(str(row.cells.get("model labelled", False)).casefold())
        if mark is None:
            raise row.error("'model_labelled' must be true or false.")
        examples.append(Example(row.text("message"), row.text("agent"), mark))
    return examples


async def examples_from_threads(store: str | os.PathLike[str] | Store) -> list[Example]:
    """What models decided in the newest `MAX_THREADS` threads of a store, marked as model-labelled."""
    opened = open_store(store)
    try:
        return [
            example
            for thread in await opened.threads(limit=MAX_THREADS)
            for example in _decisions(await _readable(opened, thread.id))
        ]
    finally:
        if opened is not store:
            await opened.aclose()


async def _readable(store: Store, thread: str) -> Sequence[StoredEvent]:
    """One damaged thread must not fail the fit, and with it every other thread's messages."""
    try:
        return await store.read(thread)
    except StoreError as error:
        await store.threads(limit=1)  # which raises if it is the whole store that has failed
        log.warning("The router does not learn from the thread %r. %s", thread, error)
        return ()


def _decisions(journal: Sequence[StoredEvent]) -> Iterator[Example]:
    events = [event for event in journal if event.frame == 0]
    starts = [(place, event) for place, event in enumerate(events) if isinstance(event, RunStarted)]
    stops = [place for place, _ in starts[1:]] + [len(events)]
    for (start, started), stop in zip(starts, stops, strict=False):
        if not started.messages:
            continue
        *imported, message = started.messages
        if message.role != "user" or message.agent or message.attachments or not message.content.strip():
            continue
        if (start > 0 or imported) and needs_conversation(message.content):
            continue
        if target := _direct_target(events[start:stop]):
            yield Example(message.content, target, model_labelled=True)


def _direct_target(run: Sequence[StoredEvent]) -> str | None:
    """Where a model's first reply sent the user's message, unless that agent sent it straight back."""
    match [event for event in run if isinstance(event, ModelReplied | HandedOff | Answered | Posted)]:
        case [ModelReplied(), HandedOff(trigger="model") as handoff, *later]:
            outcome = next((event for event in later if isinstance(event, HandedOff | Answered)), None)
            returned = isinstance(outcome, HandedOff) and outcome.to == handoff.agent
            return None if outcome is None or returned else handoff.to
    return None
