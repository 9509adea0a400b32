"""Reading the runs that were recorded in journal format 1.

Format 1 knew members by bare name, gave a restricted nested team a transcript of its own, and stored each
view as positions in those lists. `Format1Reader` keeps such lists beside the fold. With them it spells out
each old event's view for today's `History`, and rebuilds exactly what an old model call was sent.

Nothing here may change: it describes what is already stored.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.history import IndexSpace
from tasuki.engine.journal.apply_runs import PERSON_SUFFIX
from tasuki.engine.journal.due import Advance, RunBranches
from tasuki.engine.journal.fold import apply
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.thread import Thread
from tasuki.inputs import paired
from tasuki.messages import Message

_OUR_TAGS = re.compile(r"<(?=[\s/]*(?:quoted|developer_note))", re.IGNORECASE)


def count_format1_events(events: Sequence[ev.StoredEvent]) -> int:
    """Return how many events at the start of a journal come before the first run of a later format."""
    for index, event in enumerate(events):
        is_later_run = isinstance(event, ev.RunStarted | ev.RunResumed) and event.format > 1
        if is_later_run or type(event) is ev.Forked:
            return index
    return len(events)


class _Sight(NamedTuple):
    """An agent saw `shown`, then the transcript from `start`. `edge` is the handoff that restricted it."""

    shown: list[Message]
    start: int
    since: int
    edge: int = 0


class _Conversation:
    """A format 1 transcript, with each agent's sight of it."""

    def __init__(self, frame: int, inherited: list[Message]) -> None:
        self.id = frame
        self.transcript = inherited.copy()
        self.opening = _Sight(inherited, len(inherited), 0)
        self.sights: dict[str, _Sight] = {}
        self.teams: dict[str, _Conversation] = {}
        self.held: list[Message] | None = None
        self.source = 0  # of a restricted team: the outer sight that it grew from
        self.outer_length = 0  # and how much of the outer transcript it has

    def sight(self, agent: str) -> _Sight:
        return self.sights.get(agent, self.opening)

    def visible(self, agent: str) -> list[Message]:
        sight = self.sight(agent)
        messages = sight.shown + self.transcript[sight.start :]
        return [m for m in messages if m.role != "system" or m.agent in (None, agent)]

    def expand(self, agent: str, selection: ev.Selection, earlier: Sequence[Message] = ()) -> list[Message]:
        return IndexSpace(earlier, self.sight(agent).shown, self.transcript).expand(selection)

    def restrict(self, agent: str, shown: list[Message], seq: int, edge: int) -> None:
        self.sights[agent] = _Sight(shown, len(self.transcript), seq, edge)

    def for_team(self, team: str, frame: int) -> _Conversation:
        if team not in self.sights:
            return self
        inner = self.teams.get(team)
        if inner and inner is not self and inner.source == self.sights[team].since:
            inner.transcript += self.transcript[inner.outer_length :]
        else:
            inner = _Conversation(frame, self.visible(team))
            inner.source = self.sights[team].since
        inner.outer_length = len(self.transcript)
        return inner

    def merge_team(self, inner: _Conversation, base: int) -> None:
        missed = self.transcript[inner.outer_length :]
        self.transcript += inner.transcript[base:]
        inner.transcript += missed
        inner.outer_length = len(self.transcript)

    def for_branch(self, frame: int) -> _Conversation:
        branch = _Conversation(frame, [])
        branch.transcript = self.transcript.copy()
        branch.opening = self.opening
        branch.sights = self.sights.copy()
        return branch

    def merge_branch(self, branch: _Conversation, base: int, sent_to: str) -> None:
        shift = len(self.transcript) - base
        self.transcript += branch.transcript[base:]
        for agent, sight in branch.sights.items():
            if sight.edge > branch.id and agent != sent_to:
                self.sights[agent] = sight._replace(start=sight.start + shift)


class Format1Reader:
    """Applies format 1 events to a thread."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._conversations = {0: _Conversation(0, [])}
        self._inherited: dict[int, int] = {}  # how many messages each child frame began with
        self._last_shown: dict[tuple[str, str], list[Message]] = {}
        self._memories: dict[str, list[Message]] = {}

    def apply(self, event: ev.StoredEvent) -> None:
        frame = self._thread.frames[event.parent if type(event) is ev.FrameOpened else event.frame]
        history = frame.history
        length = len(history)
        apply(self._thread, self._upgraded(frame, event))
        self._thread.events[-1] = event
        if not isinstance(event, ev.FrameOpened | ev.FrameClosed | ev.Joined):
            self._add(self._conversations[frame.id], event, history.everything(length))

    def visible(self, call: ev.StoredEvent) -> list[Message]:
        return self._conversations[call.frame].visible(call.agent)

    def sent(self, call: ev.StoredEvent, digest: str) -> tuple[list[Message], str]:
        """Return the messages and the prefix of the model call that comes next."""
        conversation = self._conversations[call.frame]
        sight = conversation.sight(call.agent)
        messages = paired(sight.shown, (None, call.agent)) + conversation.transcript[sight.start :]
        seen = (_as_seen_by(message.replace(team=()), call.agent) for message in messages)
        return [message for message in seen if message], f"{digest}.{conversation.id}.{sight.since}"

    def _add(self, conversation: _Conversation, event: ev.StoredEvent, added: list[Message]) -> None:
        """Copy what the fold has added. A post waited for open calls only in the root's own transcript."""
        if isinstance(event, ev.RunStarted | ev.Checked):
            conversation.transcript += added
            return
        if isinstance(event, ev.Posted):
            post = Message("assistant", event.text, event.agent + PERSON_SUFFIX)
            (conversation.transcript if conversation.held is None else conversation.held).append(post)
            return
        conversation.transcript += [m for m in added if not (m.agent or "").endswith(PERSON_SUFFIX)]
        if any(message.tool_calls for message in added):
            conversation.held = []
        elif any(message.role == "tool" for message in added):
            conversation.transcript += conversation.held or ()
            conversation.held = None

    def _upgraded(self, frame: Frame, event: ev.StoredEvent) -> ev.StoredEvent:
        """Follow the event in the old lists, and return it with its view spelled out."""
        conversation = self._conversations[frame.id]
        if isinstance(event, ev.HandedOff) and event.context != "full" and not event.views:
            return self._restrict(frame, conversation, event)
        if isinstance(event, ev.Trimmed):
            shown = conversation.expand(event.agent, event.shown)
            conversation.restrict(event.agent, shown, event.seq, conversation.sight(event.agent).edge)
            return replace(event, shown=tuple(shown), reason="window")
        if isinstance(event, ev.FrameOpened):
            return self._open(frame, conversation, event)
        if isinstance(event, ev.FrameClosed):
            self._close(frame, conversation)
        elif isinstance(event, ev.Joined):
            self._join(frame, conversation)
        return event

    def _restrict(self, frame: Frame, conversation: _Conversation, event: ev.HandedOff) -> ev.HandedOff:
        edge = (frame.agent, event.edge)
        shown = conversation.expand(event.to, event.shown, self._last_shown.get(edge, ()))
        conversation.restrict(event.to, shown, event.seq, event.seq)
        target = (*frame.team, event.to)
        filters = frame.history.filters(target)
        if event.context == "filter":
            self._last_shown[edge] = shown
            ref = ev.FilterRef(target=target, source=_source_of(frame, event), edge=event.edge)
            # A person's own filter cannot be found again.
            if event.trigger != "person" and ref not in filters:
                filters += (ref,)
        requests = [n for n, message in enumerate(shown, 1) if message.role == "user"]
        view = ev.ViewChange(
            member=target,
            mode="restart",
            messages=tuple(shown),
            request=max(requests, default=0),
            filters=filters,
            input=event.input,
            has_input=event.has_input,
        )
        return replace(event, views=(view,))

    def _open(self, parent: Frame, outer: _Conversation, event: ev.FrameOpened) -> ev.FrameOpened:
        shown = []
        if event.kind == "branch":
            conversation = outer.for_branch(event.seq)
        elif event.kind == "team":
            conversation = outer.for_team(parent.agent, event.seq)
        else:
            if event.shown:
                edge = (parent.agent, parent.step.calls[event.call_id].name)
                shown = outer.expand(parent.agent, event.shown, self._last_shown.get(edge, ()))
                self._last_shown[edge] = shown
            conversation = _Conversation(event.seq, shown + self._memories.get(event.memory, []))
        self._conversations[event.seq] = conversation
        self._inherited[event.seq] = len(conversation.transcript)
        conversation.transcript += event.messages
        return replace(event, shown=tuple(shown))

    def _close(self, frame: Frame, conversation: _Conversation) -> None:
        assert frame.child is not None
        if frame.kind == "branch":
            return
        parent = frame.child.parent
        base = self._inherited.pop(frame.id)
        del self._conversations[frame.id]
        if frame.child.opened.memory:
            self._memories.setdefault(frame.child.opened.memory, []).extend(conversation.transcript[base:])
        if frame.kind == "team":
            outer = self._conversations[parent.id]
            outer.teams[parent.agent] = conversation
            if conversation is not outer:
                outer.merge_team(conversation, base)

    def _join(self, frame: Frame, conversation: _Conversation) -> None:
        assert isinstance(frame.due, RunBranches)
        for index, target in enumerate(frame.due.fan.branches):
            if branch := frame.step.children.get(str(index)):
                base = self._inherited.pop(branch.id)
                sent_to = target.node if target.sent else ""
                conversation.merge_branch(self._conversations.pop(branch.id), base, sent_to)


def _source_of(frame: Frame, event: ev.HandedOff) -> str:
    """Return the member that declares a handoff's edge, or nothing if the journal does not tell."""
    if isinstance(frame.due, Advance):
        sources = {target.source for target in frame.due.targets if target.node == event.to}
        return sources.pop() if len(sources) == 1 else ""
    is_pending = any(event.to in edge.targets for edge in frame.pending_edges)
    return "" if is_pending and event.trigger not in ev.HOP_TRIGGERS else frame.agent


def _as_seen_by(message: Message, agent: str) -> Message | None:
    author = message.agent
    if author is None:
        return message
    if message.role == "system":
        if author != agent:
            return None
        if message.error:
            return Message("user", _quote(message.content, "the program", "detail"))
        return message.replace(control=False)
    if message.role == "user":
        if author == agent != message.name:
            return None
        parts = [_quote(message.content, author, "task" if message.name else "summary")]
    elif author == agent:
        return message
    elif message.role == "tool":
        kind = f"{'error from' if message.error else 'result of'} {message.name or 'a tool'}"
        parts = [] if message.control else [_quote(message.content, author, kind)]
    else:
        parts = [_quote(message.content, author, "reply")] if message.content.strip() else []
        parts += [
            _quote(c.arguments, author, f"call to {c.name}") for c in message.tool_calls if not c.control
        ]
    return Message("user", "\n".join(parts), attachments=message.attachments) if parts else None


def _quote(text: str, author: str, kind: str) -> str:
    import html  # slow to load

    text = _OUR_TAGS.sub("&lt;", text)
    return f'<quoted from="{html.escape(author)}" kind="{html.escape(kind)}">\n{text}\n</quoted>'
