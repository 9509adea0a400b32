"""`tasuki resume`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from tasuki import Answer, Approve, Decision, Pending, Reject, UsageError
from tasuki.cli.asking import Person, answer_value
from tasuki.cli.conversation import Conversation
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument
from tasuki.cli.options import (
    EventsOption,
    LimitOption,
    QuietOption,
    ThreadArgument,
    WaitOption,
    json_object,
    limits_of,
    pairs,
)

_ALL = "all"


def resume(
    team: TeamArgument,
    thread: ThreadArgument,
    approve: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run this call; 'all' grants every approval.")
    ] = None,
    reject: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Refuse this call; 'all' refuses the rest.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for --reject. The model is told.")] = "",
    answer: Annotated[
        list[str] | None, typer.Option(metavar="ID=TEXT", help="Answer a question, or give a call's result.")
    ] = None,
    edit: Annotated[
        list[str] | None, typer.Option(metavar="ID=JSON", help="Run this call with some arguments changed.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides, for the record.")] = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    store: StoreOption = None,
    deps: DepsOption = None,
    wait: WaitOption = True,
    as_json: EventsOption = False,
    quiet: QuietOption = False,
) -> None:
    """Go on after a pause, a crash, a failure or a limit."""
    talk = Conversation(team, thread, model, store, deps, limits_of(limit), as_json, quiet, wait)
    person = Person(by)
    with talk.to_the_end():
        result = talk.latest()
        pending = {call.id: call for call in result.pending}
        chosen: list[tuple[str, Decision]] = [
            *((key, Approve()) for key in approve or ()),
            *((key, Reject(reason)) for key in reject or ()),
            *(
                (key, Answer(answer_value(pending.get(key), v)))
                for key, v in pairs(answer, "--answer").items()
            ),
            *((key, _edited(pending.get(key), v)) for key, v in pairs(edit, "--edit").items()),
        ]
        asks = person.is_present and not (chosen or as_json)
        if not (asks and result.status in ("paused", "done") and pending):
            decisions = _one_each(chosen, pending)
            result = talk.resume({key: dataclasses.replace(d, by=by) for key, d in decisions.items()})
        talk.finish(talk.settle(result, person) if asks else result)


def _edited(pending: Pending | None, changes: str) -> Approve:
    return Approve((pending.arguments if pending else {}) | json_object(changes, "The value of --edit"))


def _one_each(chosen: list[tuple[str, Decision]], pending: dict[str, Pending]) -> dict[str, Decision]:
    decisions: dict[str, Decision] = {}
    for key, decision in chosen:
        if decisions.setdefault(key, decision) != decision:
            raise UsageError(f"{key} is decided in two ways. Choose one.")
    if (rest := decisions.pop(_ALL, None)) is None:
        return decisions
    if rest != Approve() and not isinstance(rest, Reject):
        raise UsageError("Only --approve and --reject take 'all'. Give the call's id.")
    # A call that may already have run is repeated only when it is named.
    covered = [key for key, call in pending.items() if call.kind == "approval" or isinstance(rest, Reject)]
    return dict.fromkeys(covered, rest) | decisions
