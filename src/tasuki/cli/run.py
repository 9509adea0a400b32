"""`tasuki run`."""

from __future__ import annotations

from typing import Annotated

import typer

from tasuki import Attachment, UsageError
from tasuki.cli.conversation import Conversation, new_thread_id
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument
from tasuki.cli.options import (
    EventsOption,
    LimitOption,
    MetadataOption,
    QuietOption,
    ThreadOption,
    WaitOption,
    json_object,
    limits_of,
    metadata_of,
    read_text,
)


def run(
    team: TeamArgument,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="The text, or - for standard input.")],
    attach: Annotated[
        list[str] | None,
        typer.Option("--attach", "-a", metavar="FILE|URL", help="Add a file for the model to read."),
    ] = None,
    thread: ThreadOption = None,
    state: Annotated[str | None, typer.Option(metavar="JSON", help="Values for the shared state.")] = None,
    metadata: MetadataOption = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    store: StoreOption = None,
    deps: DepsOption = None,
    wait: WaitOption = True,
    as_json: EventsOption = False,
    quiet: QuietOption = False,
) -> None:
    """Send a team one message, and show the run as it happens."""
    text = read_text(message) if message == "-" else message
    attachments = [_attachment(place) for place in attach or ()]
    if not (text.strip() or attachments):
        raise UsageError("The message is empty.")
    values = None if state is None else json_object(state, "--state")
    thread = new_thread_id() if thread is None else thread
    talk = Conversation(team, thread, model, store, deps, limits_of(limit), as_json, quiet, wait)
    given = [*attachments, text] if attachments else talk.typed(text)
    with talk.to_the_end():
        talk.finish(talk.send(given, state=values, metadata=metadata_of(metadata)))


def _attachment(place: str) -> Attachment:
    if place.startswith(("http://", "https://")):
        return Attachment.from_url(place)
    try:
        return Attachment.from_file(place)
    except OSError as error:
        raise UsageError(f"Cannot read {place}: {error.strerror}.") from error
