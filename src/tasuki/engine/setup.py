"""What a team gives each of its runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from tasuki import events as ev
from tasuki.agent import ModelChoice
from tasuki.completion import ChatModel
from tasuki.engine.adhoc_handoffs import AdhocHandoffs
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.engine.frame_options import FrameOptions
from tasuki.engine.journal.journals import Journals
from tasuki.engine.state_type import StateType
from tasuki.errors import TeamError
from tasuki.guardrails import ToolUse
from tasuki.limits import Limits
from tasuki.models import Model
from tasuki.notices import Notice

Observer = Callable[[str | None, Sequence[ev.StoredEvent]], Callable[[ev.LiveEvent], Any]]
"""Called as a run starts or resumes, with its thread's id and its events so far. It returns a listener.

The listener may also have a method `on_request(frame, model, request)`, called before each model call.
`request` must not be changed, and is None while an output guardrail holds text back.
"""


class Setup(Struct, frozen=True, kw_only=True, dict=True):
    """A team's options, and the live objects that its runs share.

    Attributes:
        forced_model: Used in place of every agent's own.
        default_model: Used by agents that would have none.
        stand_in: Gives the result of each effect, which then does not run.
        notify: Told when a thread needs a person, or has an answer that nobody waits for.
        state_types: The classes that runs have passed as `state=`, by name.
        models: The models that were given by name. They are the team's own, so a new team reads keys afresh.
    """

    team: CompiledTeam
    journals: Journals
    limits: Limits
    observers: Sequence[Observer] = ()
    forced_model: ModelChoice | None = None
    default_model: ModelChoice | None = None
    stand_in: Callable[[ToolUse], Any] | None = None
    notify: Callable[[Notice], Any] | None = None
    state_types: dict[str, StateType] = {}
    models: dict[str, ChatModel] = {}
    adhoc_handoffs: AdhocHandoffs = field(default_factory=AdhocHandoffs)

    @cached_property
    def root_options(self) -> FrameOptions:
        """The options with which each run's root frame starts."""
        options = FrameOptions(team=self.team, state_type=self.team.settings.state, model=self.default_model)
        return options.within(self.team)

    def model_named(self, name: str) -> ChatModel:
        """Return the team's one model of that name, so that its agents share it."""
        if name not in self.models:
            self.models[name] = Model(name)
        return self.models[name]

    def agent_models(self) -> Iterator[tuple[CompiledAgent, Any]]:
        """Yield each agent at any depth with its model, or else a function that chooses one, or None."""
        teams = [(self.team, self.default_model)]
        for team, inherited in teams:  # the list grows as it is read
            default = team.settings.model or inherited
            teams += [(node.team, default) for node in team.nodes.values() if isinstance(node, TeamNode)]
            for compiled in team.agents.values():
                choice = self.forced_model or compiled.agent.model or default
                yield compiled, self.model_named(choice) if isinstance(choice, str) else choice

    def check_hosted_tools(self) -> None:
        """Refuse an agent whose model, where that is known before a run, lacks one of its hosted tools."""
        for compiled, model in self.agent_models():
            if compiled.hosted and isinstance(model, Model):
                prompt, _ = compiled.prompt("", compiled.tools, None)
                try:
                    model.check_hosted_tools(prompt)
                except TeamError as error:
                    raise TeamError(f"Agent {compiled.agent.name!r}: {error}") from None
