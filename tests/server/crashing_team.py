"""A team whose runs can kill their process. As a script: run one message on a thread of a store."""

import os
import sys
from pathlib import Path

from tasuki import Agent, Team, tool
from tasuki.testing import ScriptedModel, call


def build_team(store, die=lambda step: None, entry="till"):
    """`die` is called at each step. A message names the tool to call, or else is answered at once."""
    ledger = Path(f"{store}.ledger")

    def note(step):
        with ledger.open("a") as lines:
            print(step, file=lines)
        die(step)

    def pay() -> str:
        """Pay."""
        note("pay")
        return "paid"

    @tool(idempotent=True)
    def look() -> str:
        """Look."""
        note("look")
        return "seen"

    def reply(request):
        last = request.messages[-1]
        if last.content in ("pay", "look"):
            return call(last.content)
        note("answer")
        return "Done."

    return Team(Agent(entry, tools=[pay, look]), model=ScriptedModel([reply], repeat=True), store=store)


if __name__ == "__main__":
    store, thread, message, fatal_step = sys.argv[1:]
    team = build_team(store, lambda step: step == fatal_step and os._exit(9))
    team.run_sync(message, thread=thread, metadata={"owner": "ann", "plan": "gold"})
