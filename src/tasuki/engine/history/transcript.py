"""What has been said in a frame, and how much of it each agent may see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tasuki.engine.history.render import View, render
from tasuki.engine.history.selections import Record
from tasuki.events import Selection, Sharing
from tasuki.inputs import paired
from tasuki.messages import Message

if TYPE_CHECKING:
    from tasuki.engine.journal.frame import Frame


class Sight(NamedTuple):
    """An agent sees `shown`, then the transcript from `start`. `since` is the event that made it so."""

    shown: list[Message]
    start: int
    since: int
    edge: int = 0  # the handoff that last restricted the agent, which a trim does not
    filtered: Sight | None = None  # what its last filter left

    def shifted(self, by: int, after: int) -> Sight:
        """The same sight, once what was said `after` that event stands `by` places later."""
        if self.since <= after:
            return self
        return self._replace(
            start=self.start + by, filtered=self.filtered and self.filtered.shifted(by, after)
        )


class Conversation:
    """An append-only transcript, in which every message keeps its author."""

    # Made on first use and then extended, so that a filter or a trim pays only for what is new.
    _places: dict[Message, int] | None = None
    _placed = 0
    _spoken: list[Message] | None = None
    _spoken_upto = 0

    # Of a restricted nested team: the outer sight that it grows from, and how much of the outer it has.
    _source = _heard = 0

    def __init__(self, frame: int, inherited: list[Message]) -> None:
        self.id, self.transcript = frame, inherited.copy()
        self._opening = Sight(inherited, len(inherited), 0)  # of an agent whom no edge has restricted
        self.request: Message | None = None  # the user's current message, or a delegate's task
        self.fresh = False  # no agent has yet acted on `request`
        self.greeted: set[str] = set()  # agents at which a user's message has started
        self.teams: dict[str, Frame] = {}  # each nested team's last frame
        self._sights: dict[str, Sight] = {}
        self._views: dict[str, View] = {}
        self._held: list[Message] | None = None

    def branch(self, frame: int) -> Conversation:
        copy = Conversation(frame, [])
        copy.transcript, copy.request = self.transcript.copy(), self.request
        copy._opening, copy._sights = self._opening, self._sights.copy()
        return copy

    def join(self, branch: Conversation, base: int, sent_to: str) -> None:
        """Take up a branch's turns and what its edges hid. What a `Send` hid was for that one item."""
        shift = len(self.transcript) - base
        self.transcript += branch.transcript[base:]
        for agent, sight in branch._sights.items():
            if sight.edge > branch.id and agent != sent_to:
                self._sights[agent] = sight.shifted(shift, branch.id)
                self._views.pop(agent, None)

    def shared_with(self, team: str, frame: int, last: Conversation | None) -> Conversation:
        """The conversation of a nested team: this one, unless the edge to the team restricted it.

        Until such an edge is taken again, the team goes on with its `last`, and what its own edges hid.
        """
        if team not in self._sights:
            return self
        if last and not self._starts_again(team, last):
            inner = last
            inner.hear(self.transcript[inner._heard :])
        else:
            inner = Conversation(frame, self.visible(team))
            inner.request, inner._source = _last_from_user(inner.transcript), self._sights[team].since
        inner._heard = len(self.transcript)
        return inner

    def take_back(self, inner: Conversation, base: int) -> None:
        """Take up a restricted team's turns, and give it what a person posted meanwhile."""
        missed = self.transcript[inner._heard :]
        self.transcript += inner.transcript[base:]
        inner.transcript += missed
        inner._heard = len(self.transcript)

    def would_expose(self, team: str, last: Conversation, member: str) -> bool:
        """Whether a nested team's conversation starts again, without what its edge to `member` hid."""
        return self._starts_again(team, last) and bool(last._sights.get(member, last._opening).edge)

    def _starts_again(self, team: str, last: Conversation) -> bool:
        return team in self._sights and (last is self or last._source != self._sights[team].since)

    def hear(self, messages: Sequence[Message]) -> None:
        """Take in a run's input."""
        self.transcript += messages
        self.request = _last_from_user(messages) or self.request
        self.fresh = bool(messages) and messages[-1] is self.request

    def add(self, message: Message) -> None:
        """Append, but never between a call and its result."""
        (self.transcript if self._held is None else self._held).append(message)
        if message.tool_calls:
            self._held = []

    def add_results(self, results: list[Message]) -> None:
        self.transcript += results + (self._held or [])
        self._held = None

    def visible(self, agent: str) -> list[Message]:
        """What `agent` may see, before quoting."""
        sight = self._sights.get(agent, self._opening)
        messages = sight.shown + self.transcript[sight.start :]
        return [m for m in messages if m.role != "system" or m.agent in (None, agent)]

    def view(self, agent: str, digest: str) -> View:
        """What `agent` is sent, under the brief named by `digest`."""
        sight = self._sights.get(agent, self._opening)
        view = self._views.get(agent)
        if view is None:
            shown = render(paired(sight.shown, (None, agent)), agent) if sight.shown else []
            view = self._views[agent] = View(shown, sight.start)
        view.messages += render(self.transcript[view.upto :], agent)
        view.upto = len(self.transcript)
        prefix = f"{digest}.{self.id}.{sight.since}"
        if prefix != view.prefix:
            view.prefix, view.memo = prefix, {}
        return view

    def restrict(self, agent: str, shown: list[Message], seq: int, edge: Sharing | None = None) -> None:
        """Start `agent`'s view again from `shown`, for an edge of that kind or for a trim."""
        last, start = self._sights.get(agent, self._opening), len(self.transcript)
        filtered = Sight(shown, start, seq) if edge == "filter" else last.filtered
        self._sights[agent] = Sight(shown, start, seq, seq if edge else last.edge, filtered)
        self._views.pop(agent, None)

    def select(self, agent: str, messages: Sequence[Message], earlier: Sequence[Message] = ()) -> Selection:
        return self._record(agent, earlier).select(messages, self._indexed()) if messages else ()

    def expand(self, agent: str, selection: Selection, earlier: Sequence[Message] = ()) -> list[Message]:
        return self._record(agent, earlier).expand(selection) if selection else []

    def cleared_for(self, agent: str) -> tuple[list[Message], Message | None] | None:
        """If a filter has restricted `agent`: what it left and all since, and the request among that."""
        sight = self._sights.get(agent, self._opening).filtered
        if sight is None:
            return None
        said = without_plumbing(sight.shown + self.transcript[sight.start :])
        if any(message is self.request for message in reversed(said)):
            return said, self.request
        return said, _last_from_user([m for m in said if m.agent is None]) or _last_from_user(said)

    def spoken(self) -> list[Message]:
        """The transcript `without_plumbing`. The list is shared, so it must not be changed."""
        self._spoken = self._spoken or []
        self._spoken += without_plumbing(self.transcript[self._spoken_upto :])
        self._spoken_upto = len(self.transcript)
        return self._spoken

    def _indexed(self) -> dict[Message, int]:
        """Where each message first stands in the transcript."""
        places = self._places = self._places or {}
        for place, message in enumerate(self.transcript[self._placed :], self._placed):
            places.setdefault(message, place)
        self._placed = len(self.transcript)
        return places

    def _record(self, agent: str, earlier: Sequence[Message]) -> Record:
        return Record(earlier, self._sights.get(agent, self._opening).shown, self.transcript)


def without_plumbing(said: list[Message]) -> list[Message]:
    """Leave out transfers and notes, so that "the last five messages" means what a user would think."""
    kept = []
    for message in said:
        if message.control or (message.role == "system" and message.agent is not None):
            continue
        if any(call.control for call in message.tool_calls):
            calls = tuple(call for call in message.tool_calls if not call.control)
            message = message.replace(tool_calls=calls, native=None)
        if message.content or message.tool_calls or message.attachments or message.role == "tool":
            kept.append(message)
    return kept


def _last_from_user(messages: Sequence[Message]) -> Message | None:
    return next((message for message in reversed(messages) if message.role == "user"), None)
