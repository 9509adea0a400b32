"""Running context filters.

A filter stands: once an edge has brought it to a member, it is called again whenever there is something new.
It always gets the whole conversation, with each message numbered. Of what it returns, only the new messages
are added to the view. So the view keeps its cached prefix, and a dropped message never comes back.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki._utils.callbacks import call_user_function
from tasuki._utils.schema import to_text
from tasuki.engine.history.authors import is_written_by, last_request, number_of
from tasuki.engine.history.history import History
from tasuki.engine.history.selections import IndexSpace
from tasuki.engine.history.visibility import Visibility
from tasuki.engine.value import with_text
from tasuki.errors import CallbackError, UsageError
from tasuki.filters import Filter, Redact
from tasuki.inputs import as_messages, paired
from tasuki.messages import Message


class ActiveFilter(NamedTuple):
    """A filter on record, with the function that it stands for."""

    ref: ev.FilterRef
    function: Filter


class FilterPass(NamedTuple):
    """One call of a member's filters.

    In `given` and `kept`, the new messages are from position `first_new`.
    """

    given: list[Message]
    kept: list[Message]
    first_new: int


async def filter_new_messages(
    history: History, member: ev.Member, filters: Sequence[ActiveFilter], input: Any = None
) -> ev.ViewChange:
    """Return the change that adds what is new to a filtered member's view, and filters its `input`."""
    visibility = history.visibility(member)
    done = await run_on_conversation(history, visibility, filters)
    return await append_change(history, visibility, filters, done, input)


async def filter_text(
    history: History, member: ev.Member, filters: Sequence[ActiveFilter], message: Message
) -> str | None:
    """Return the text of a message that is handed to the member, after its filters. None if they drop it."""
    visibility = history.visibility(member)
    context = []
    if visibility.filter_input and not _is_stateless(filters):
        context = visibility.filter_input.messages(history.transcript.messages, visibility.member)
    return await filter_one(filters, message, context)


async def filter_one(filters: Sequence[ActiveFilter], message: Message, context: list[Message]) -> str | None:
    """Return the text of `message` after the filters, which are given it at the end of `context`."""
    position = context[-1].position + 1 if context else 1
    kept = await run_filters(filters, [*context, message.replace(position=position)], position + 1)
    # Of the messages that they made anew, only one that the context alone does not yield can be this one.
    has_made_up = context and any(not each.position for each in kept)
    from_context = await run_filters(filters, context, position) if has_made_up else ()
    for new in reversed(_new_messages(kept, position, from_context)):
        if new.role == message.role:
            return new.content
    # A filter that keeps messages by their place, such as the first alone, has not judged this one's text.
    return await filter_one(filters, message, []) if context else None


async def run_on_conversation(
    history: History, visibility: Visibility, filters: Sequence[ActiveFilter], *, always: bool = False
) -> FilterPass:
    """Call a member's filters, if anything is new to it or `always`."""
    assert visibility.filter_input is not None
    transcript = history.transcript.messages
    visibility.admit_exempt(transcript)
    first_new = visibility.filter_input.position_of(visibility.start)
    if visibility.start == len(transcript) and not always:
        return FilterPass(given=[], kept=[], first_new=first_new)
    first = first_new if _is_stateless(filters) else 1
    given = visibility.filter_input.messages(transcript, visibility.member, first)
    return FilterPass(given=given, kept=await run_filters(filters, given, first_new), first_new=first_new)


async def run_filters(filters: Sequence[ActiveFilter], given: list[Message], first_new: int) -> list[Message]:
    """Call each filter on what the last one kept. None can change the new turns of its own target."""
    latest = given[bisect_left(given, first_new, key=attrgetter("position")) :]
    for active in filters:
        own = [m for m in latest if m.position >= first_new and is_written_by(m, active.ref.target)]
        given = await _call(active, given)
        if own:
            given = _with_own_turns(given, own)
        latest = given  # a filter may have put them in any order
    return given


async def append_change(
    history: History, visibility: Visibility, filters: Sequence[ActiveFilter], done: FilterPass, input: Any
) -> ev.ViewChange:
    passed = passed_messages(history, visibility, done)
    selection = IndexSpace((), (), history.transcript.messages).select(passed, history.transcript.positions())
    request = number_of(kept_request(done, history.transcript.request), passed)
    if input is not None and not done.given:  # nothing was new, so the filters have yet to be called
        done = await run_on_conversation(history, visibility, filters, always=True)
    return ev.ViewChange(
        member=visibility.member,
        mode="append",
        messages=selection,
        request=request,
        input=await filter_input(filters, done, input),
        has_input=input is not None,
    )


def passed_messages(history: History, visibility: Visibility, done: FilterPass) -> list[Message]:
    """Return what to add to a view: the new messages that were kept, in order among the member's own."""
    source = visibility.filter_input
    assert source is not None
    kept = [message for message in done.kept if not visibility.is_exempt(message)]
    passed = _new_messages(kept, done.first_new, visibility.shown[source.passed_from :] if kept else ())
    for index, message in enumerate(history.everything(visibility.start), visibility.start):
        if visibility.is_exempt(message):
            passed.append(message.replace(position=source.position_of(index)))
    had = {source.position_of(index) for span in visibility.done for index in span}
    passed = sorted(
        (message for message in passed if message.position not in had), key=attrgetter("position")
    )
    return paired(without_positions(passed), (None,))


def kept_request(done: FilterPass, *versions: Message | None) -> Message | None:
    """Return what the filters made of the current request, which they were given as one of `versions`."""
    texts = [_text_of(version) for version in versions if version]
    index = next((i for i in reversed(range(len(done.given))) if _text_of(done.given[i]) in texts), None)
    if index is None:
        return None
    if any(message.position for message in done.kept):
        kept = next((m for m in done.kept if m.position == done.given[index].position), None)
    elif len(done.kept) == len(done.given):  # they made every message anew
        kept = done.kept[index]
    elif index == len(done.given) - 1:
        kept = last_request(done.kept)
    else:  # only its unchanged text can tell which it is
        kept = next((m for m in reversed(done.kept) if _text_of(m) == _text_of(done.given[index])), None)
    return kept.replace(position=0) if kept else None


async def filter_input(filters: Sequence[ActiveFilter], done: FilterPass, input: Any) -> Any:
    """Return a payload or an output after the filters. Usually they have just seen it, as a message."""
    if input is None:
        return None
    text = to_text(input)
    carrier = next((message for message in reversed(done.given) if message.content == text), None)
    kept = next((m.content for m in reversed(done.kept) if carrier and m.position == carrier.position), None)
    if kept is None:
        kept = await filter_one(filters, Message("user", text), done.given)
    return None if kept is None else with_text(input, kept)


def has_dropped_old_messages(visibility: Visibility, done: FilterPass) -> bool:
    """Return True if the filters no longer keep something that the member has seen, as "the last five" do."""
    assert visibility.filter_input is not None
    positions = {message.position for message in done.kept}
    made_anew = {_text_of(message) for message in done.kept if not message.position}
    for message in done.given:
        is_reply = message.role == "assistant" and not message.tool_calls
        is_dropped = is_reply and message.position not in positions and _text_of(message) not in made_anew
        if is_dropped and visibility.is_exempt(message):
            return True
    kept = Counter(map(_text_of, done.kept))
    passed = visibility.shown[visibility.filter_input.passed_from :]
    return bool(Counter(_text_of(m) for m in passed if not visibility.is_exempt(m)) - kept)


def with_positions(messages: Sequence[Message]) -> list[Message]:
    return [message.replace(position=position) for position, message in enumerate(messages, 1)]


def without_positions(messages: Sequence[Message]) -> list[Message]:
    return [message.replace(position=0) for message in messages]


def _is_stateless(filters: Sequence[ActiveFilter]) -> bool:
    """Return True if the filters judge each message by itself, so that they need only the new ones."""
    return all(type(active.function) is Redact for active in filters)


async def _call(active: ActiveFilter, given: list[Message]) -> list[Message]:
    role = f"The context filter of the handoff to {active.ref.target[-1]!r}"
    returned = await call_user_function(role, active.function, given.copy())
    try:
        kept = as_messages(list(returned))
    except (TypeError, UsageError) as error:
        raise CallbackError(f"{role} must return a list of messages") from error
    return _without_unanswered_calls(kept, given)


def _without_unanswered_calls(kept: list[Message], given: list[Message]) -> list[Message]:
    """Drop each call whose result was dropped. Its arguments tell much of what the result did."""
    answered = {message.call_id for message in kept if message.role == "tool"}
    unanswered = {call.id for message in kept for call in message.tool_calls} - answered
    dropped: set[str] = set()
    for message in reversed(given):
        if len(dropped) == len(unanswered):  # so it reads back no further than the filter kept
            break
        if message.role == "tool" and message.call_id in unanswered:
            dropped.add(message.call_id)
    if not dropped:
        return kept
    messages = []
    for message in kept:
        calls = tuple(call for call in message.tool_calls if call.id not in dropped)
        if len(calls) == len(message.tool_calls):
            messages.append(message)
        elif calls or message.content.strip() or message.attachments:
            messages.append(message.replace(tool_calls=calls, native=None))
    return messages


def _with_own_turns(kept: list[Message], own: list[Message]) -> list[Message]:
    """Put `own` back among `kept` by position, in place of whatever the filter made of them."""
    positions = {message.position for message in own}
    waiting = own[::-1]
    merged = []
    for message in kept:
        while waiting and waiting[-1].position <= message.position:
            merged.append(waiting.pop())
        if message.position not in positions:
            merged.append(message)
    return merged + waiting[::-1]


def _new_messages(kept: list[Message], first_new: int, passed: Sequence[Message]) -> list[Message]:
    """Return those from position `first_new` on, and those that the filter made up and has not yet `passed`.

    One that it made up takes the position of the message before it.
    """
    has_made_up = any(not message.position for message in kept)
    seen = Counter(map(_text_of, passed if has_made_up else ()))
    new = []
    position = first_new
    for message in kept:
        if message.position >= first_new:
            position = message.position
            new.append(message)
        elif message.position or seen[_text_of(message)] > 0:
            seen[_text_of(message)] -= 1
        else:
            new.append(message.replace(position=position))
    return new


def _text_of(message: Message) -> tuple[str, str]:
    return message.role, message.content
