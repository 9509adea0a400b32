"""The options that pass from a team to its frames, and from a frame to its children."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from tasuki.agent import ModelChoice
from tasuki.delegation import AgentTool
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.state_type import StateType
from tasuki.guardrails import Guardrail
from tasuki.middleware import Stack
from tasuki.routing import BaseRouter


class FrameOptions(Struct, frozen=True, kw_only=True):
    """The options that a frame inherits from its parent, and from the team that it runs in.

    Attributes:
        guardrails: Those of its team and of every team around that.
        middleware: Likewise, with the outermost team's first.
        delegation: The `as_tool` that opened the delegation that it is a part of.
        is_team: The frame is a whole team's, so that team's entry and output type apply.
        follows_graph: False in a delegate, which follows `then` but not the graph that it was borrowed from.
        holds_text: An output guardrail has yet to pass its text.
        is_draft: Its answer is not the run's.
    """

    team: CompiledTeam
    state_type: StateType
    model: ModelChoice | None = None
    router: BaseRouter | None = None
    guardrails: tuple[Guardrail, ...] = ()
    middleware: Stack = Stack()
    delegation: AgentTool | None = None
    is_team: bool = True
    follows_graph: bool = True
    holds_text: bool = False
    is_draft: bool = False

    def within(self, team: CompiledTeam) -> FrameOptions:
        """Return these options, with those of `team` on top."""
        settings = team.settings
        guardrails = self.guardrails
        holds_text = self.holds_text
        if settings.guardrails:
            guardrails = tuple(dict.fromkeys((*guardrails, *settings.guardrails)))
            holds_text = any(guardrail.on == "output" for guardrail in guardrails)
        return replace(
            self,
            team=team,
            state_type=settings.state if settings.state.kind else self.state_type,
            model=settings.model or self.model,
            router=settings.router or self.router,
            guardrails=guardrails,
            middleware=self.middleware.around(settings.middleware),
            holds_text=holds_text,
        )
