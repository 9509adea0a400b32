"""One conversation as each member may see it.

Every reader goes through `visible`, `view`, `request` or `input`, and each of those starts from the member's
`Visibility`. A restriction is worked out from that same record, so it can only narrow what a member sees.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.history.authors import is_within, readable_by, without_reasoning
from tasuki.engine.history.render import View, render_digest
from tasuki.engine.history.selections import IndexSpace
from tasuki.engine.history.transcript import Transcript
from tasuki.engine.history.visibility import FilteredInput, FilterInput, Visibility, restarted
from tasuki.engine.value import NO_VALUE, Value, with_text
from tasuki.events import Member
from tasuki.inputs import paired
from tasuki.messages import Citation, Message

CallerChain = tuple[Member, ...]
"""The callers and tools that lead from the root conversation down to a delegate's."""


class Trim(NamedTuple):
    """An agent is sent `shown` in place of the first `replaces` messages that it may see.

    A cut that answers a provider's error is on trial until a reply comes. Till then, `trial` is its reason,
    `before` is the trim to go back to, and `refusals` counts the tries at getting past refused input.
    """

    shown: list[Message]
    replaces: int
    seq: int
    trial: str = ""
    before: Trim | None = None
    refusals: int = 0


class RemoteContext(NamedTuple):
    """The conversation that a remote agent keeps for `thread`, as of event `seq`.

    Attributes:
        task: Its task that has yet to end, if there is one.
        question: The id of what that task asks, if it waits for an answer in plain words.
        artifacts: The digests of those that have been read from that task.
        told: How many messages it has been sent, of the view that the event `since` started.
    """

    id: str
    task: str
    thread: str
    seq: int
    question: str = ""
    artifacts: tuple[str, ...] = ()
    since: int = 0
    told: int = 0

    def without_task(self) -> RemoteContext:
        return self._replace(task="", question="", artifacts=())


class History:
    """A transcript, with each member's restrictions. A nested team shares its outer team's.

    Attributes:
        id: The frame that it belongs to.
        job: The background job that it is in, if any. Each job numbers its frames apart.
        is_fresh: No agent has yet acted on the user's current message.
        memories: The conversations of `remember=True` delegates. One dict serves the whole thread.
    """

    def __init__(self, frame: int, transcript: Transcript | None = None) -> None:
        self.id = frame
        self.job = 0
        self.transcript = transcript or Transcript([])
        self.is_fresh = False
        self.unrestricted = Visibility(shown=[], start=0)
        self.restricted: dict[Member, Visibility] = {}
        self.trims: dict[Member, Trim] = {}
        self.callers: CallerChain = ()
        self.memories: dict[CallerChain, History] = {}
        self.shared: dict[Member, list[Message]] = {}  # what each caller's tool last gave its delegate
        self.checked: dict[Member, tuple[int, int]] = {}  # each nested team's `since` and count, when checked
        self.remotes: dict[Member, RemoteContext] = {}
        self._views: dict[Member, View] = {}

    def __len__(self) -> int:
        return len(self.transcript.messages)

    def add(self, message: Message) -> None:
        self.transcript.add(message)

    def add_results(self, results: Sequence[Message]) -> None:
        self.transcript.add_results(results)

    def add_input(self, messages: Sequence[Message]) -> None:
        self.transcript.add_input(messages)
        self.is_fresh = bool(messages) and messages[-1] is self.transcript.request

    def everything(self, start: int = 0, stop: int | None = None) -> list[Message]:
        """Return the messages with no restriction, for the thread's owner. No member may be given these."""
        return self.transcript.messages[start:stop]

    def held_back(self) -> list[Message]:
        """Return the posts that will join `everything` once the open calls have their results."""
        return self.transcript.held or []

    def last_result(self) -> Message:
        return next(message for message in reversed(self.transcript.messages) if message.role == "tool")

    def citations_of(self, answer: object) -> tuple[Citation, ...]:
        """Return the last message's citations, if `answer` is its text."""
        messages = self.transcript.messages
        return messages[-1].citations if messages and messages[-1].content == answer else ()

    def memory_of(self, caller: Member, tool: str) -> History:
        """Return the earlier calls of the delegate behind a caller's tool."""
        return self.memories.setdefault((*self.callers, (*caller, tool)), History(0))

    def cut_since(self, seq: int) -> tuple[Member, ...]:
        """Return the members from whom an edge has hidden the conversation since that event."""
        return tuple(member for member, visibility in self.restricted.items() if visibility.cut_at > seq)

    def is_cut_since(self, member: Member, seq: int) -> bool:
        return any(is_within(member, group) for group in self.cut_since(seq))

    def visibility(self, member: Member) -> Visibility:
        """Return the member's own record, else that of the nearest restricted team that it is in."""
        while member and self.restricted:
            if member in self.restricted:
                return self.restricted[member]
            member = member[:-1]
        return self.unrestricted

    def filters(self, member: Member) -> tuple[ev.FilterRef, ...]:
        """Return the filters that apply to the member, oldest first."""
        return self.visibility(member).filters

    def visible(self, member: Member, *, undo_trial: bool = False) -> list[Message]:
        """Return the conversation as the member sees it, before other agents' turns are quoted."""
        trim = self.trim_of(member)
        if undo_trial and trim and trim.trial:
            trim = trim.before
        opening, count = self._opening(member, trim)
        later = self.visibility(member).messages(self.transcript.messages, count)
        return readable_by(opening + later, member)

    def recent(self, member: Member, count: int) -> list[Message]:
        """Return the last messages that the member may see, at most `count`, without copying the rest."""
        visibility = self.visibility(member)
        offset = max(visibility.count(self.transcript.messages) - count, 0)
        return readable_by(visibility.messages(self.transcript.messages, offset), member)

    def view(self, member: Member, digest: str) -> View:
        """Return the messages to send to an agent's model, under the prompt named by `digest`."""
        visibility = self.visibility(member)
        trim = self.trim_of(member) if self.trims else None
        since = trim.seq if trim else visibility.since
        view = self._views.get(member)
        if view is None or view.since != since:
            opening, count = self._opening(member, trim)
            view = self._views[member] = View(messages=[], since=since, rendered=count)
            if opening:
                view.extend(paired(opening, (None, member[-1])), member)
        new = visibility.messages(self.transcript.messages, view.rendered)
        view.extend(new, member)
        view.rendered += len(new)
        prefix = f"{digest}:{self.id}:{since}"
        if self.job:
            prefix += f":job{self.job}"
        if len(member) > 1:
            prefix += f":{'/'.join(member[:-1])}"
        if prefix != view.prefix:
            view.prefix = prefix
            view.memo = {}
        return view

    def request(self, member: Member) -> Message | None:
        """Return the user's current message as the member may see it, or None if that is hidden from it."""
        visibility = self.visibility(member)
        if visibility.filters:
            visibility.admit_exempt(self.transcript.messages)
        current = self.transcript.request
        if self.transcript.request_index >= visibility.start:
            return None if visibility.filters else current
        # A task that the member wrote itself has joined its view without passing the filters.
        is_own = visibility.filters and current and visibility.is_exempt(current)
        return current if is_own and current in visibility.shown else visibility.request

    def input(self, member: Member, value: Value) -> Value:
        """Return a frame's input as the member may see it."""
        visibility = self.visibility(member)
        if visibility is self.unrestricted:
            return value
        if not self.is_meant_for(member, value):
            return self._request_as_input(member, value)
        if not self._must_filter(member, value):
            return value
        if visibility.input is None or visibility.input.seq != value.seq:
            return NO_VALUE
        return replace(value, data=visibility.input.data)

    def is_meant_for(self, member: Member, value: Value) -> bool:
        """Return True unless the value is the user's message, or a restricted member may not see it.

        That is so if it is from before the restriction, or is left over from another member's turn.
        """
        is_recent = value.seq >= self.visibility(member).inputs_from
        return is_recent and not value.is_request and is_within(member, value.reader)

    def has_unfiltered_input(self, member: Member, value: Value) -> bool:
        """Return True if the member's filters have yet to see this input."""
        filtered = self.visibility(member).input
        return self._must_filter(member, value) and (filtered is None or filtered.seq != value.seq)

    def has_unfiltered_messages(self, member: Member) -> bool:
        """Return True if the member's filters have yet to see some message."""
        visibility = self.visibility(member)
        visibility.admit_exempt(self.transcript.messages)
        return visibility.start < len(self)

    def index_space(self, member: Member, earlier: Sequence[Message] = ()) -> IndexSpace:
        """Return the lists that a stored selection for this member refers to."""
        visibility = self.visibility(member)
        if visibility.filters:
            visibility.admit_exempt(self.transcript.messages)
        return IndexSpace(earlier=earlier, shown=visibility.shown, transcript=self.transcript.messages)

    def select(
        self, member: Member, messages: Sequence[Message], earlier: Sequence[Message] = ()
    ) -> ev.Selection:
        if not messages:
            return ()
        return self.index_space(member, earlier).select(messages, self.transcript.positions())

    def take_edge(self, changes: Sequence[ev.ViewChange], seq: int, input_seq: int) -> None:
        """Apply the changes that a restricted edge makes."""
        self.change_views(changes, seq, input_seq)
        for change in changes:
            self.restricted[change.member].edge_at = seq

    def hide_blocked(self, changes: Sequence[ev.ViewChange], seq: int) -> None:
        """Apply the changes that hide some of the user's messages. They hide no payload or output."""
        before = [self.visibility(change.member) for change in changes]
        self.change_views(changes, seq, input_seq=0)
        for change, old in zip(changes, before, strict=True):
            self.restricted[change.member].inputs_from = old.inputs_from

    def change_views(self, changes: Sequence[ev.ViewChange], seq: int, input_seq: int) -> None:
        """Apply the changes of one event. `input_seq` identifies the input that they may have filtered.

        When a nested team's view starts again, so must those of its restricted members. Any that the
        changes leave out is left with nothing, which is always safe.
        """
        expanded = [self._expand(change) for change in changes]
        named = {change.member for change in changes}
        for change, messages in zip(changes, expanded, strict=True):
            if change.mode == "append":
                self._append(change, messages, seq)
            else:
                self._restart(change, messages, seq)
                self.empty_views_within(change.member, named, seq)
            if change.has_input:
                self.restricted[change.member].input = FilteredInput(seq=input_seq, data=change.input)

    def restrict(self, visibility: Visibility) -> None:
        """Replace a member's record.

        Its delegates forget their earlier calls, which may hold what is hidden. So do those that it called
        while it was a delegate itself.
        """
        self.restricted[visibility.member] = visibility
        depth = len(self.callers)
        below = [chain for chain in self.memories if len(chain) > depth and chain[:depth] == self.callers]
        for chain in below:
            if any(is_within(caller, visibility.member) for caller in chain[depth:]):
                del self.memories[chain]

    def empty_views_within(self, team: Member, but: Collection[Member], seq: int) -> None:
        """Empty the views of a team's restricted members, now that the team's own has started again."""
        for member, visibility in list(self.restricted.items()):
            if is_within(member, team) and member not in but:
                filters = tuple(dict.fromkeys((*visibility.filters, *self.filters(team))))
                self.restrict(restarted(member, [], start=len(self), seq=seq, filters=filters))

    def trim_of(self, member: Member) -> Trim | None:
        """Return the agent's trim, unless a restriction has since started its view again."""
        trim = self.trims.get(member)
        return trim if trim and trim.seq > self.visibility(member).since else None

    def select_trim(self, member: Member, messages: Sequence[Message]) -> ev.Selection:
        trim = self.trim_of(member)
        return self.select(member, messages, trim.shown if trim else ())

    def trim(self, member: Member, event: ev.Trimmed) -> None:
        last = self.trim_of(member)
        before = last.before if last and last.trial else last
        if event.reason == "undone":
            self.trims.pop(member, None)
            if before:
                self.trims[member] = before
            return
        is_trial = event.reason != "window"
        self.trims[member] = Trim(
            shown=self.index_space(member, last.shown if last else ()).expand(event.shown),
            replaces=self.visibility(member).count(self.transcript.messages),
            seq=event.seq,
            trial=event.reason if is_trial else "",
            before=before if is_trial else None,
            refusals=(last.refusals if last else 0) + (event.reason == "refused") if is_trial else 0,
        )

    def confirm_trim(self, member: Member) -> None:
        """Keep a trim that was on trial, now that the provider has replied."""
        trim = self.trims.get(member)
        if trim and trim.trial:
            self.trims[member] = trim._replace(trial="", before=None, refusals=0)

    def unchecked_requests(self, team: Member) -> list[Message]:
        """Return the user's messages that a nested team may see, and its guardrails have yet to check."""
        visibility = self.visibility(team)
        since, count = self.checked.get(team, (-1, 0))
        messages = visibility.messages(self.transcript.messages, count if since == visibility.since else 0)
        if since != visibility.since:  # a member's summary or filter may have kept more than the team's
            known = set(messages)
            inner = [each for member, each in self.restricted.items() if is_within(member, team)]
            messages += dict.fromkeys(m for each in inner for m in each.shown if m not in known)
        request = self.request(team)
        return [m for m in messages if m is request or (m.role == "user" and m.agent is None)]

    def mark_checked(self, team: Member) -> None:
        visibility = self.visibility(team)
        self.checked[team] = (visibility.since, visibility.count(self.transcript.messages))

    def _opening(self, member: Member, trim: Trim | None) -> tuple[list[Message], int]:
        """Return the start of the member's view, and how many of its messages that stands for."""
        if trim:
            return trim.shown, trim.replaces
        visibility = self.visibility(member)
        opening = visibility.shown[visibility.digest : visibility.opening]
        if visibility.digest:
            opening.insert(0, render_digest(visibility.shown[: visibility.digest]))
        return opening, visibility.opening

    def _must_filter(self, member: Member, value: Value) -> bool:
        visibility = self.visibility(member)
        if value.data is None or not self.is_meant_for(member, value):
            return False
        return not all(is_within(value.author, ref.target) for ref in visibility.filters)

    def _request_as_input(self, member: Member, value: Value) -> Value:
        request = self.request(member)
        if request is None:
            return NO_VALUE
        data = with_text(value.data, request.content) if value.is_request else request.content
        return Value(data=data, is_request=True)

    def _expand(self, change: ev.ViewChange) -> list[Message]:
        if change.mode == "append":
            return IndexSpace((), (), self.transcript.messages).expand(change.messages)
        return without_reasoning(self.index_space(change.member).expand(change.messages))

    def _append(self, change: ev.ViewChange, messages: list[Message], seq: int) -> None:
        visibility = self.restricted[change.member]
        visibility.admit_exempt(self.transcript.messages)
        if self.transcript.request_index >= visibility.start:
            visibility.request = _request_of(change, messages)
        for message in messages:
            is_foreign_reasoning = message.native and not visibility.is_exempt(message)
            visibility.shown.append(message.replace(native=None) if is_foreign_reasoning else message)
        visibility.start = len(self)
        visibility.done = ()
        visibility.filtered_at = seq

    def _restart(self, change: ev.ViewChange, messages: list[Message], seq: int) -> None:
        before = self.visibility(change.member)
        visibility = restarted(change.member, messages, start=len(self), seq=seq, filters=change.filters)
        visibility.digest = change.digest
        if change.mode != "restart":
            visibility.cut_at = before.cut_at
        visibility.request = _request_of(change, messages)
        if change.mode == "filter" and not before.filters:
            visibility.filter_input = FilterInput(earlier=before.shown, start=before.start)
        elif change.mode == "narrow" and before.filter_input:
            visibility.filter_input = before.filter_input
            visibility.filter_input.passed_from = 0
        self.restrict(visibility)


def _request_of(change: ev.ViewChange, messages: Sequence[Message]) -> Message | None:
    return messages[change.request - 1] if change.request else None
