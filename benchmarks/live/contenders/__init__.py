"""Each module builds a `TeamSpec` in one framework, with the same words.

A module has `start(spec, url, setup)`, which opens a conversation and returns a `Send`. Its docstring
describes its set-ups.
"""

from collections.abc import Awaitable, Callable, Sequence

Send = Callable[[str], Awaitable[str]]
"""Sends the user's next message, and returns the answer."""

MODEL = "embedded"
KEY = "none"

SETUPS = {
    "tasuki": ("default", "router"),
    "openai_agents": ("default", "recommended", "filtered"),
    "langgraph": ("default", "recommended"),
    "maf": ("default", "recommended"),
}


def chain_in_code(steps: Sequence[Send]) -> Send:
    """Run agents in order, each on the request and the outputs before it, as the peers' docs chain them."""

    async def send(message: str) -> str:
        parts = [message]
        for step in steps:
            parts.append(await step("\n\n".join(parts)))
        return parts[-1]

    return send
