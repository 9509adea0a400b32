"""Labelled messages, from files and from what models decided in stored threads."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct

from tasuki._utils.tables import Column, read_table
from tasuki.errors import StoreError, UsageError
from tasuki.events import Answered, HandedOff, ModelReplied, Posted, RunStarted, StoredEvent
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


class SuspectExample(Struct, frozen=True):
    """An example that is labelled `agent`, although similar messages go to `likelier`."""

    message: str
    agent: str
    likelier: str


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
    """Return where models sent the opening message of each of a store's newest `MAX_THREADS` threads.

    Later messages are left out: they may lean on the conversation, or have been hidden from the agent.
    """
    opened = open_store(store)
    try:
        threads = await opened.threads(limit=MAX_THREADS)
        examples = [_opening_decision(await read_if_sound(opened, thread.id)) for thread in threads]
        return [example for example in examples if example]
    finally:
        if opened is not store:
            await opened.aclose()


async def read_if_sound(store: Store, thread: str) -> Sequence[StoredEvent]:
    """Return a thread's events, or none if it is damaged, so that the other threads still count."""
    try:
        return await store.read(thread)
    except StoreError as error:
        await store.threads(limit=1)  # which raises if it is the whole store that has failed
        log.warning("The router passes over the thread %r. %s", thread, error)
        return ()


def _opening_decision(journal: Sequence[StoredEvent]) -> Example | None:
    events = [event for event in journal if event.frame == 0]
    if not events or not isinstance(events[0], RunStarted) or len(events[0].messages) != 1:
        return None
    [message] = events[0].messages
    if message.role != "user" or message.agent or message.attachments or not message.content.strip():
        return None
    target = _direct_target(list(takewhile(lambda event: not isinstance(event, RunStarted), events[1:])))
    return Example(message.content, target, model_labelled=True) if target else None


def _direct_target(run: Sequence[StoredEvent]) -> str | None:
    """Return where a model's first reply sent the user's message, unless that agent sent it straight back."""
    match [event for event in run if isinstance(event, ModelReplied | HandedOff | Answered | Posted)]:
        case [ModelReplied(), HandedOff(trigger="model") as handoff, *later]:
            outcome = next((event for event in later if isinstance(event, HandedOff | Answered)), None)
            returned = isinstance(outcome, HandedOff) and outcome.to == handoff.agent
            return None if outcome is None or returned else handoff.to
    return None
