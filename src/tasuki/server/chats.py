"""The steps that the chat protocols share. Unlike REST's, their runs stop when the client leaves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.completion import ToolSpec
from tasuki.errors import UsageError
from tasuki.server.page import page_text
from tasuki.server.paging import run_through
from tasuki.server.schemas import Choice, Reply
from tasuki.server.service import Service, new_id
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import Placement, Tag, Transcript
from tasuki.stores import ThreadInfo


@dataclass(kw_only=True)
class Chat:
    """A chat client's request, in terms that no protocol owns.

    Attributes:
        attempt: Tells a retry, which has the same value and runs nothing twice, from a regenerate.
        has_one_stream: The client shows one stream at a time. So when its next message joins the run, that
            message's stream takes over.
        results: The answers that the client has for questions and page tools, by pending id or call id.
    """

    service: Service
    thread: str
    attempt: str = field(default_factory=new_id)
    page_tools: tuple[ToolSpec, ...] = ()
    context: str = ""
    state: Mapping[str, Any] = field(default_factory=dict)
    has_one_stream: bool = True
    results: Mapping[str, Any] = field(default_factory=dict)

    async def send(self, transcript: Transcript) -> RunSubscription:
        """Run the transcript's last message: after the thread's end, or in place of a part of it."""
        service = self.service
        context = self.context if service.team.expose.page_context else ""
        tag = transcript.tag(context, self.attempt)
        info = await service.find(self.thread)
        placement = (
            await transcript.place(service.store, info) if info else Placement(transcript.with_content())
        )
        messages = [message.as_input() for message in placement.messages]
        is_next_turn = info is not None and placement.fork_at is None
        if info and is_next_turn:
            if service.team.on_busy == "steer" and info.status == "running":
                del messages[:-1]  # the others came in requests of their own, and may still be on their way
            messages[-1:-1] = await self._late_results(info)
        if context and not (info and is_next_turn and await self._has_context(info, tag)):
            messages.insert(-1, page_text(context, "context"))
        subscription = await service.send(
            self.thread,
            messages,
            request_id=str(tag),
            state=await self._state_at(info, placement) if info else self.state,
            fork_at=placement.fork_at,
            page_tools=self.page_tools,
            stoppable=True,
        )
        return self._handing_over(subscription)

    async def resume(self, choices: Mapping[str, Choice]) -> RunSubscription:
        """Go on after these decisions, and after the results that pending calls wait for."""
        info = await self.service.info(self.thread)
        answers = {pending_id: reply for pending_id, (_, reply) in (await self._answers(info)).items()}
        if not (choices or answers) and info.status == "done":
            raise UsageError("Nothing is pending. The messages must end with one from the user.")
        decisions = {**answers, **choices}
        subscription = await self.service.resume(
            self.thread, decisions, page_tools=self.page_tools, stoppable=True
        )
        return self._handing_over(subscription)

    def _handing_over(self, subscription: RunSubscription) -> RunSubscription:
        if self.has_one_stream:
            subscription.hands_over_to = lambda event: Tag.of(event) is not None
        return subscription

    async def _answers(self, info: ThreadInfo) -> dict[str, tuple[str, Reply]]:
        """Return the tool and the answer of each pending question that the client has a result for."""
        if not self.results or info.status == "done":
            return {}
        answers = {}
        for call in await self.service.pending(info):
            key = call.call_id if call.is_page_call and call.call_id in self.results else call.id
            if call.kind == "question" and key in self.results:
                answers[call.id] = (call.tool, Reply(decision="answer", value=self.results[key]))
        return answers

    async def _late_results(self, info: ThreadInfo) -> list[dict[str, Any]]:
        """Quote the results that come with a new message, which closes their calls."""
        answers = (await self._answers(info)).values()
        return [page_text(to_text(reply.value), f"result of {tool}") for tool, reply in answers]

    async def _has_context(self, info: ThreadInfo, tag: Tag) -> bool:
        """Return True if the last run had the same context, and no agent can have lost sight of it."""
        if any(getattr(member, "window", None) for member in self.service.team.members.values()):
            return False
        events = await run_through(self.service.store, info.id, info.length)
        earlier = Tag.of(events[0]) if events else None
        if earlier is None or earlier.context != tag.context:
            return False
        return info.status == "done" and not any(map(_narrows_view, events))

    async def _state_at(self, info: ThreadInfo, placement: Placement) -> Mapping[str, Any]:
        """Return the client's state, without the writes of the runs that a fork leaves behind."""
        threads = self.service.team.threads
        if placement.fork_at is None or not (self.state and self.service.team.expose.writable):
            return self.state
        now = (await threads.result(info.id)).state
        edited = {name: value for name, value in self.state.items() if value != now.get(name)}
        if placement.replaces is None:
            return edited
        sent_before = (await threads.result(info.id, at=placement.replaces.seq)).state
        return {**sent_before, **edited}


def _narrows_view(event: ev.StoredEvent) -> bool:
    return type(event) is ev.Trimmed or (type(event) is ev.HandedOff and event.context != "full")
