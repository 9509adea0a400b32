"""A team: its members checked once, and what can be asked of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, Unpack, overload

from msgspec.structs import replace
from typing_extensions import TypeForm

from tasuki import events as ev
from tasuki._utils.blocking import block_on
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.schema import Schema, well_formed
from tasuki.agent import Agent, ModelChoice
from tasuki.delegation import AgentTool, DelegationOptions
from tasuki.engine.background.watch import Watcher
from tasuki.engine.compile.builtin_tools import JOB_TOOLS
from tasuki.engine.compile.edges import Edge, edges_of
from tasuki.engine.compile.routing import Routing, Surroundings, all_routing, model_name
from tasuki.engine.compile.team import CompiledTeam, Settings, TeamNode
from tasuki.engine.compile.validation import check_contexts, validate
from tasuki.engine.compile.wiring import Wiring
from tasuki.engine.dispatch import Dispatcher
from tasuki.engine.members import check_runners
from tasuki.engine.runner import Runner, typed_result
from tasuki.engine.setup import Observer, Setup
from tasuki.engine.takeover import Takeover
from tasuki.errors import TeamError, UsageError
from tasuki.filters import ContextRule, checked_context
from tasuki.guardrails import ToolUse
from tasuki.handoff import Handoff
from tasuki.limits import Limits, checked_limits
from tasuki.nodes import Human, Node
from tasuki.notices import Notice
from tasuki.options import (
    Deps,
    OptionsButOutput,
    Output,
    State,
    StoreLocation,
    TeamOptions,
    checked_expose,
    checked_on_busy,
    team_settings,
    unknown_option,
)
from tasuki.remote_agent import RemoteAgent
from tasuki.runnable import Runnable
from tasuki.stores import ThreadInfo
from tasuki.threads import Threads
from tasuki.tools import Tool, Toolset

Member = Agent[Deps, Any] | RemoteAgent[Any] | Human


class Team(Runnable[Deps, State, Output]):
    """Agents that hand work to each other, starting at `entry`.

    Members that an edge holds are found by themselves; list as `others` those reached only by name.
    `TeamOptions` describes the rest. What can be known to be wrong raises `TeamError` here.
    """

    # The output type is the team's own if it has one, and otherwise its entry's.
    @overload
    def __init__(
        self,
        entry: Member[Deps],
        *others: Member[Deps],
        output: TypeForm[Output] | Schema | None,
        **options: Unpack[OptionsButOutput[Deps, State]],
    ) -> None: ...
    @overload
    def __init__(
        self,
        entry: Agent[Deps, Output] | RemoteAgent[Output] | Human,
        *others: Member[Deps],
        **options: Unpack[OptionsButOutput[Deps, State]],
    ) -> None: ...
    @overload
    def __init__(
        self, entry: Node, *others: Node, wiring: Wiring, **options: Unpack[TeamOptions[Deps, State, Output]]
    ) -> None: ...
    def __init__(
        self,
        entry: Node,
        *others: Node,
        wiring: Wiring | None = None,
        **options: Unpack[TeamOptions[Deps, State, Any]],
    ) -> None:
        if problem := unknown_option(options, TeamOptions.__optional_keys__, "Team"):
            raise TeamError(problem)
        self.compiled = CompiledTeam((entry, *others), team_settings(options), wiring or Wiring())
        validate(self.compiled)
        check_runners(self.compiled)
        check_contexts(self.compiled, options.get("deps"))
        self.threads = Threads(options.get("store"))
        self.deps_type = options.get("deps")
        self.on_busy = checked_on_busy(options.get("on_busy", "queue"))
        self.expose = checked_expose(options.get("expose"), self.compiled.settings.state)
        if not (options.get("notify") is None or callable(options.get("notify"))):
            raise TeamError(f"notify= takes a function of a Notice, not {options.get('notify')!r}.")
        setup = Setup(
            team=self.compiled,
            journals=self.threads.journals,
            limits=checked_limits(options.get("limits") or Limits()),
            observers=tuple(options.get("observers", ())),
            notify=options.get("notify"),
        )
        self._use(setup)
        self.threads.read_result = partial(typed_result, setup)
        self._rebuild: Callable[[], Any] = partial(Team, entry, *others, wiring=wiring, **options)

    def __copy__(self) -> Self:
        team = object.__new__(type(self))
        vars(team).update(vars(self))
        return team

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)  # its members are immutable, and its store and connections are shared

    def __reduce__(self) -> tuple[Any, ...]:
        return self._rebuild, ()  # another process builds it again, with connections of its own

    def __repr__(self) -> str:
        return f"Team({', '.join(self.members)})"

    async def post(self, thread: str, text: str, *, author: str | None = None) -> None:
        """Add a person's words to a thread. Agents will see them attributed to `author`."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError("What is posted must be text, and not empty.")
        async with self.threads.hold(thread) as journal:
            name = str(author or journal.thread.holder or "operator")
            event = ev.Posted(text=well_formed(text), agent=well_formed(name))
            Runner(self._setup, journal).cursor.record(event)
            await journal.save()

    async def transfer(
        self,
        thread: str,
        to: Node | Handoff | str,
        *,
        note: str | None = None,
        context: ContextRule | None = None,
        via: str | None = None,
    ) -> None:
        """Give a thread to a `Human`, stopping any run, or to an agent, who is also told `note`.

        The agent sees what the team's edges to it allow. If they differ, name the source of one as `via`, or
        give a `context`. It takes the next message; to have it speak first, call `resume`.
        """
        rule = None if context is None else checked_context(context, "The transfer")
        takeover = Takeover(self.compiled, to, rule, via)  # before a run is stopped in vain
        async with self.threads.hold(thread, "interrupt") as journal:
            await takeover.carry_out(Runner(self._setup, journal).cursor, well_formed(str(note or "")))
            await journal.sync()
            if self.deps_type is None:  # or only `watch` could run the agent that gets the thread back
                self._dispatcher.jobs.set_timer(thread, journal.thread, None)

    async def abandon(self, thread: str) -> None:
        """Cancel a thread's run even if it is paused. Its open calls are closed, and cannot be approved."""
        async with self.threads.hold(thread, "interrupt") as journal:
            journal.must_sync = True
            await Runner(self._setup, journal).abandon()

    async def wake(self, thread: str, *, deps: Deps | None = None) -> None:
        """Do what a thread is due: apply the deadlines that have passed, and take up jobs that were cut off.

        `watch` calls this as needed. Call it yourself from a scheduler, where no process stays up.
        """
        self._check_options(deps, {}, frozenset(), "wake")
        await self.threads.info(thread)
        await self._dispatcher.wake(thread, deps)

    async def watch(
        self, *, deps: Deps | None = None, deps_for: Callable[[ThreadInfo], Any] | None = None
    ) -> None:
        """`wake` each of this team's threads when it is due, until cancelled. Any number of processes may.

        `deps_for` makes each thread's deps from its `ThreadInfo`. It may be async.
        """
        self._check_options(deps_for or deps, {}, frozenset(), "watch")

        async def wake(info: ThreadInfo) -> None:
            await self._dispatcher.wake(
                info.id, await run_in_thread_if_sync(deps_for, info) if deps_for else deps
            )

        await Watcher(self.threads.journals, self.entry, wake).run()

    def override(
        self,
        *,
        model: ModelChoice | None = None,
        store: StoreLocation = None,
        default_model: ModelChoice | None = None,
        observers: Sequence[Observer] = (),
        stand_in: Callable[[ToolUse], Any] | None = None,
        notify: Callable[[Notice], Any] | None = None,
    ) -> Self:
        """Return a copy in which every agent uses `model`, or whose threads are in `store`, or ":memory:".

        `default_model` serves only agents that would have no model, and `observers` are added to the team's.
        With `stand_in`, no tool, `on_handoff` hook or graph function runs or needs approval: each gets its
        result from that function, and none runs in the background. This team is not changed.
        """
        team = copy.copy(self)
        setup = self._setup
        team.threads = self.threads if store is None else Threads(store)
        setup = replace(
            setup,
            journals=team.threads.journals,
            forced_model=model or setup.forced_model,
            default_model=default_model or setup.default_model,
            stand_in=stand_in or setup.stand_in,
            observers=(*setup.observers, *observers),
            notify=notify or setup.notify,
        )
        team._use(setup)
        team.threads.read_result = self.threads.read_result
        team._rebuild = partial(
            self.override,
            model=model,
            store=store,
            default_model=default_model,
            observers=observers,
            stand_in=stand_in,
            notify=notify,
        )
        return team

    def without_tools(self) -> Team[Deps, State, str]:
        """Return a team of one agent with the first agent's model, and no instructions, tools or handoffs.

        It has this team's store, guardrails, middleware and limits. A server uses it for titles and tags.
        """
        settings = self.compiled.settings
        model = next((model for _, model in self._setup.agent_models() if model), None)
        plain: Any = copy.copy(self)
        plain.compiled = CompiledTeam(
            (Agent("assistant", model=model),),
            Settings(state=settings.state, guardrails=settings.guardrails, middleware=settings.middleware),
            Wiring(),
        )
        plain._use(replace(self._setup, team=plain.compiled))
        plain._rebuild = self.without_tools
        return plain  # type: ignore[no-any-return]

    def as_tool(
        self, name: str, description: str | None = None, **options: Unpack[DelegationOptions]
    ) -> AgentTool:
        """Return this team as a tool for another team's agent. It runs under that one's store and limits."""
        return AgentTool(TeamNode(name, self.compiled, description), None, description, **options)

    def routing(self) -> list[Routing]:
        """Return each router of this team and of the teams within it, with the agents that it serves."""
        around = Surroundings(
            path=(),
            router=None,
            model=model_name(self._setup.default_model),
            forced_model=model_name(self._setup.forced_model),
        )
        return list(all_routing(self.compiled, around))

    @property
    def entry(self) -> str:
        return self.compiled.entry

    @property
    def members(self) -> Mapping[str, Node]:
        """Every agent and node, by name."""
        return dict(self.compiled.nodes)

    @property
    def edges(self) -> list[Edge]:
        return list(edges_of(self.compiled))

    @property
    def limits(self) -> Limits:
        return self._setup.limits

    @property
    def notify(self) -> Callable[[Notice], Any] | None:
        return self._setup.notify

    @property
    def needs_model(self) -> bool:
        """Whether some agent has no model."""
        setup = self._setup
        return not (setup.forced_model or setup.default_model) and self.compiled.lacks_model()

    @property
    def can_hand_back(self) -> bool:
        """Whether, when served, it can return a conversation to the `RemoteAgent` that calls it."""
        team = self.compiled
        return team.entry in team.agents and team.entry not in team.exits and team.settings.output is None

    @property
    def toolsets(self) -> list[Toolset]:
        """The toolsets of every agent, at any depth."""
        agents = [agent for team in self.compiled.nested() for agent in team.agents.values()]
        return [toolset for agent in agents for toolset in agent.toolsets]

    def tools_of(self, agent: str) -> list[Tool | Toolset]:
        """Return an agent's own tools. Its handoffs and delegates are in `edges`."""
        compiled = self.compiled.agents.get(agent)
        if compiled is None:
            return []
        own = [tool for tool in compiled.tools.values() if isinstance(tool, Tool) and tool not in JOB_TOOLS]
        return [*own, *compiled.toolsets]

    def mermaid(self) -> str:
        """Return the team as a Mermaid flowchart."""
        from tasuki.engine.compile.drawing import mermaid

        return mermaid(self.entry, self.members, self.edges)

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.mermaid()}\n```"

    async def aclose(self) -> None:
        """Stop background work, and let go of connections, servers and files. Closing is optional."""
        await self.threads.journals.tasks.aclose()
        resources = (*self.toolsets, *self._models(), *self._setup.models.values(), self.threads)
        for resource in {id(resource): resource for resource in resources}.values():
            await resource.aclose()

    def close(self) -> None:
        block_on(self.aclose())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _use(self, setup: Setup) -> None:
        self._setup = setup
        self._dispatcher = Dispatcher(setup)
        self._models()  # a misspelt provider fails now
        setup.check_hosted_tools()

    def _models(self) -> list[Any]:
        """Return the models that are known before any run."""
        choices: list[Any] = [self._setup.forced_model, self._setup.default_model]
        for team in self.compiled.nested():
            choices.append(team.settings.model)
            for compiled in team.agents.values():
                choices += [compiled.agent.model, getattr(compiled.agent.window, "summary_model", None)]
        named = [self._setup.model_named(choice) for choice in choices if isinstance(choice, str)]
        return named + [choice for choice in choices if hasattr(choice, "aclose")]
