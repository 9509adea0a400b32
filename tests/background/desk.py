"""A help desk whose tools wait at a gate, and whose model obeys the last thing that it was shown."""

import asyncio
import re

from tasuki import Agent, Team, Tool
from tasuki.testing import ScriptedModel, call, transfer


def obey(request):
    """Make the calls that the user names, report a job's outcome, and otherwise repeat the last message."""
    last = request.messages[-1]
    if last.role == "system" and "background job" in last.content.lower():
        outcomes = re.findall(r"job \d+, (?:result|error)[^>]*>\n(.*?)\n</quoted>", _text(request), re.DOTALL)
        return f"Outcome: {outcomes[-1] if outcomes else 'unseen'}"
    if last.role != "user" or not last.content.startswith("!"):
        return f"Said: {last.content}"
    return [_call_of(command.split()) for command in last.content[1:].split(";")]


def _text(request):
    return "\n".join(message.content for message in request.messages)


def _call_of(words):
    if words[0] == "to":
        return transfer(words[1])
    pairs = (word.split("=") for word in words[1:])
    return call(words[0], **dict(pairs))


class Desk:
    """`refund` has begun once `entered` is set, and returns once `gate` is. `paid` lists its effects."""

    def __init__(self, *, is_open=False):
        self.paid = []
        self.notices = []
        self.entered = asyncio.Event()
        self.gate = asyncio.Event()
        self.noticed = asyncio.Queue()
        self.model = ScriptedModel([obey], repeat=True)
        if is_open:
            self.gate.set()

    def refund(self, **options):
        async def refund(order: str) -> str:
            self.paid.append(order)
            self.entered.set()
            await self.gate.wait()
            return f"refunded {order}"

        return Tool(refund, **{"background": True} | options)

    def team(self, *members, store=None, tool=None, **options):
        members = members or [Agent("desk", tools=[self.refund(**(tool or {}))])]
        return Team(*members, model=self.model, store=store, notify=self.notify, **options)

    async def notify(self, notice):
        self.notices.append(notice)
        self.noticed.put_nowait(notice)

    async def next_notice(self, kind):
        while (notice := await self.noticed.get()).kind != kind:
            pass
        return notice

    def shown(self, agent=None):
        """All the text in the requests so far, or in one agent's."""
        return "\n".join(_text(request) for request in self.model.requests if agent in (None, request.agent))


def job_events(events, kind):
    return [event.event for event in events if event.type == "job_event" and event.event.type == kind]
