"""Try a team's models for real: one small call for each model and each feature that the team uses on it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from tasuki._utils.blocking import block_on
from tasuki.completion import AgentPrompt, ChatModel, Reply, Request
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.errors import ModelError, ReplyTruncated, TasukiError
from tasuki.hosted import HostedTool
from tasuki.messages import Message, ToolCall
from tasuki.models import Model
from tasuki.quoting import quote
from tasuki.team import Team

Status = Literal["ok", "refused", "failed", "skipped"]

_BRIEFLY = "This is a connection test. Be as brief as you can."
_SAY_OK = Message("user", "Say OK.")
_HOSTED_TASKS = {
    "web_search": "Search the web once for today's date.",
    "web_fetch": "Fetch https://example.com and give its title.",
    "code_execution": "Run code to work out 17 ** 5.",
}


@dataclass(frozen=True, slots=True)
class Probe:
    """The outcome of trying one feature on one model.

    `"refused"` is the provider's answer to the request. `"failed"` is a fault that may pass, such as a 429.
    """

    model: str
    feature: str
    status: Status
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.status:<8}{self.model}  {self.feature}" + (f": {self.detail}" if self.detail else "")


@dataclass(frozen=True, slots=True)
class _Trial:
    feature: str
    prompt: AgentPrompt
    messages: tuple[Message, ...] = (_SAY_OK,)
    require_tool: bool = False
    streaming: bool = False  # with the two methods below, this makes it the call's `Listener`

    def text(self, delta: str) -> None:
        """The reply has all of the text."""

    def retry(self, reason: str, model: str, delay: float) -> None:
        """Only the outcome counts."""


def check_live(team: Team[Any, Any, Any]) -> list[Probe]:
    """Call each of a team's models, fallbacks included, with each feature that its agents use.

    Models are sent the real schemas of the agents' tools and outputs. No tool runs, and no MCP server is
    started.
    """
    return block_on(_check(team))


async def _check(team: Team[Any, Any, Any]) -> list[Probe]:
    skipped = []
    models: dict[int, ChatModel] = {}
    trials: dict[int, dict[str, _Trial]] = {}
    for compiled, choice in team._setup.agent_models():
        if not hasattr(choice, "complete"):
            detail = "A function chooses its model in each run." if choice else "It has no model."
            skipped.append(Probe("-", f"agent {compiled.agent.name!r}", "skipped", detail))
            continue
        for model in choice.each_alone() if isinstance(choice, Model) else [choice]:
            models[id(model)] = model
            trials.setdefault(id(model), {}).update((each.feature, each) for each in _trials(team, compiled))
    try:
        found = await asyncio.gather(*(_try_model(models[key], list(trials[key].values())) for key in models))
    finally:
        for model in models.values():
            await model.aclose()
    return [probe for probes in found for probe in probes] + skipped


def _trials(team: Team[Any, Any, Any], compiled: CompiledAgent) -> Iterator[_Trial]:
    agent = compiled.agent
    plain = AgentPrompt(_BRIEFLY)
    yield _Trial("a reply", plain)
    yield _Trial("streaming", plain, streaming=True)
    if len(team.members) > 1:
        earlier = Message("user", quote("One moment.", "another agent", "reply"))
        yield _Trial("a handoff", plain, (_SAY_OK, earlier, Message("system", "It is your turn.")))
    prompt, _ = compiled.prompt(_BRIEFLY, compiled.tools, agent.output_schema)
    if prompt.tools:
        task = Message("user", f"Call {prompt.tools[0].name} once, with any values.")
        is_required = bool(agent.must_route or agent.must_call or agent.output_schema)
        feature = f"the tools of {agent.name!r}" + (", with a required call" if is_required else "")
        yield _Trial(feature, prompt, (task,), require_tool=is_required)
    elif prompt.output is not None:
        yield _Trial(f"the output of {agent.name!r}", prompt, (Message("user", "Give any short example."),))
    for tool in prompt.hosted:
        yield _Trial(repr(tool), AgentPrompt(_BRIEFLY, hosted=(tool,)), (_task_for(tool),))


def _task_for(tool: HostedTool) -> Message:
    return Message("user", _HOSTED_TASKS[tool.name]) if tool.name in _HOSTED_TASKS else _SAY_OK


async def _try_model(model: ChatModel, trials: list[_Trial]) -> list[Probe]:
    """One call at a time, to stay under a new account's rate limit. If none can work, stop at the first."""
    first = await _try(model, trials[0])
    if first.status != "ok":
        return [
            first,
            Probe(model.name, f"{len(trials) - 1} more", "skipped", "A plain call must work first."),
        ]
    return [first, *[await _try(model, trial) for trial in trials[1:]]]


async def _try(model: ChatModel, trial: _Trial) -> Probe:
    probe = Probe(model.name, trial.feature, "ok")
    request = Request("check", trial.prompt, list(trial.messages), trial.require_tool)
    try:
        reply = await model.complete(request, trial)
        if reply.calls or reply.hosted_calls:
            await model.complete(_follow_up(request, reply), trial)
    except ReplyTruncated:
        return replace(probe, detail="The request was accepted, but the reply was cut off.")
    except TasukiError as error:
        may_pass = isinstance(error, ModelError) and error.transient
        detail = str(error.args[0]).removeprefix(f"{model.name}: ")
        return replace(probe, status="failed" if may_pass else "refused", detail=detail)
    if (trial.prompt.tools or trial.prompt.hosted) and not (reply.calls or reply.hosted_calls):
        return replace(probe, detail="The request was accepted, but the model made no call.")
    return probe


def _follow_up(request: Request, reply: Reply) -> Request:
    """Return the request that sends a reply back, with its reasoning and a stand-in result for each call."""
    calls = tuple(
        ToolCall(f"call_{index}", call.name, call.arguments, call.provider_id)
        for index, call in enumerate(reply.calls)
    )
    results = [Message("tool", "Done. Now say OK.", call_id=call.id, name=call.name) for call in calls]
    said = reply.as_message(request.agent, calls)
    return Request(request.agent, request.brief, [*request.messages, said, *(results or [_SAY_OK])])
