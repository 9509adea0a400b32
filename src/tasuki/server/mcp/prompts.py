"""The prompt that a host offers its user as a command, so that they can put a message to the team."""

from __future__ import annotations

from typing import Any

import mcp_types as types
from mcp import MCPError

from tasuki.server.peers import public_description, public_name
from tasuki.server.service import Service
from tasuki.team import Team

_NAME = "ask"
_MOST_COMPLETIONS = 100


def list_prompts(team: Team[Any, Any, Any]) -> types.ListPromptsResult:
    arguments = [
        types.PromptArgument(name="message", required=True),
        types.PromptArgument(name="thread", description="A conversation to go on with."),
    ]
    title = f"Ask {public_name(team)}"
    prompt = types.Prompt(name=_NAME, title=title, description=public_description(team), arguments=arguments)
    return types.ListPromptsResult(prompts=[prompt])


def get_prompt(team: Team[Any, Any, Any], params: types.GetPromptRequestParams) -> types.GetPromptResult:
    arguments = params.arguments or {}
    if params.name != _NAME or not arguments.get("message"):
        raise MCPError(types.INVALID_PARAMS, f"The only prompt is {_NAME!r}, and it needs a message.")
    where = f", in the thread {arguments['thread']}" if arguments.get("thread") else ""
    text = f"Send this to {public_name(team)} with its ask tool{where}:\n\n{arguments['message']}"
    return types.GetPromptResult(
        messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))]
    )


async def complete(service: Service, argument: types.CompletionArgument) -> types.CompleteResult:
    """Suggest the caller's latest threads."""
    threads = await service.latest_threads(_MOST_COMPLETIONS) if argument.name == "thread" else []
    names = [service.caller.shown_id(info.id) for info in threads]
    values = [name for name in names if name.startswith(argument.value)]
    return types.CompleteResult(completion=types.Completion(values=values))
