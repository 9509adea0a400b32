"""The options of a team and of its runs, and the checks on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypedDict

from typing_extensions import TypeForm, TypeVar

from tasuki._utils.schema import Schema, schema_of
from tasuki.agent import ModelChoice, ToolLike, as_tools, check_model
from tasuki.engine.compile.team import Settings
from tasuki.engine.dispatch import WhenBusy as WhenBusy
from tasuki.engine.setup import Observer
from tasuki.engine.state_type import StateType
from tasuki.errors import StateError, TeamError, UsageError, nearest
from tasuki.expose import Expose
from tasuki.guardrails import Guardrail
from tasuki.limits import Limits
from tasuki.middleware import Middleware, stack_of
from tasuki.notices import Notice
from tasuki.result import Event
from tasuki.routing import BaseRouter, as_router
from tasuki.stores import Store
from tasuki.tools import Tool

Deps = TypeVar("Deps", default=Any)
State = TypeVar("State", default=Any)
Output = TypeVar("Output", default=str)

StoreLocation = str | os.PathLike[str] | Store | None


class OptionsButOutput(TypedDict, Generic[Deps, State], total=False):
    model: ModelChoice | None
    store: StoreLocation
    deps: type[Deps] | None
    state: type[State] | None
    tools: Iterable[ToolLike] | Mapping[str, ToolLike]
    limits: Limits | None
    guardrails: Sequence[Guardrail]
    middleware: Sequence[Middleware]
    router: BaseRouter | bool
    sticky: bool
    on_busy: WhenBusy
    observers: Sequence[Observer]
    expose: Expose | None
    notify: Callable[[Notice], Any] | None


class TeamOptions(OptionsButOutput[Deps, State], Generic[Deps, State, Output], total=False):
    """The options of a `Team`, and of whatever builds one.

    Attributes:
        model: The model of every agent that names none.
        store: A SQLite path or a `postgresql://` URL. Without one, threads live in memory.
        deps: The type of the `deps` that each run must be given.
        state: The type of the shared state: a pydantic model, a dataclass or a TypedDict.
        output: The type of a run's answer.
        tools: Tools that agents may name by a string, as a list or a mapping.
        limits: Bounds on each run.
        guardrails: Checks on each run's input, output, tool calls and tool results.
        middleware: Wraps every model call and tool call. The first listed is outermost.
        router: `True` or a `Router` for every agent that has none of its own, asked on each user's message.
        sticky: Whether a thread's next message goes to the agent that answered last, rather than the entry.
        on_busy: What a message does when its thread is running: `"queue"`, `"reject"`, `"interrupt"`, or
            `"steer"`, which has it join the run.
        observers: Watchers of every run, such as a tracer.
        expose: What a server's clients may see and set. By default, they see only text and names.
        notify: Called with a `Notice` when a thread pauses, is held, or has an answer that nobody waits for.
    """

    output: TypeForm[Output] | Schema | None


class ResumeOptions(TypedDict, total=False):
    """The options of `resume`.

    Attributes:
        limits: Bounds to change for this run.
        on_event: Called with each event, as `stream` would yield it. It may be async.
        saved_only: Give each event only once the store has it, so that no crash can take one back.
        on_busy: In place of the team's.
        unattended: Nobody waits for the result. So `notify` is told of it, and `watch` takes the run up if it
            is cut off.
        request_id: The caller's id for this request, which is recorded with it. It makes a resent message
            harmless: that gives the first one's result, finishing it if need be.
    """

    limits: Limits | None
    on_event: Callable[[Event], Any] | None
    saved_only: bool
    on_busy: WhenBusy | None
    unattended: bool
    request_id: str | None


class RunOptions(ResumeOptions, Generic[State], total=False):
    """The options of `run`, beside those of `resume`.

    Attributes:
        thread: The conversation to add to. Without one, the run leaves nothing behind unless it pauses.
        keep_as: The id for the new thread that a run without one gets if it pauses or starts a job.
        state: Values for the shared state: all its fields, or a dict of some.
        metadata: JSON values to keep with the thread, by which threads can be listed.
        fork_at: The event that this message follows, or 0. Later ones leave the conversation but stay
            on record, and their effects are not repeated without approval.
    """

    thread: str | None
    keep_as: str | None
    state: State | Mapping[str, Any] | None
    metadata: Mapping[str, Any] | None
    fork_at: int | None


def team_settings(options: Mapping[str, Any]) -> Settings:
    guardrails = tuple(options.get("guardrails") or ())
    for guardrail in guardrails:
        if not isinstance(guardrail, Guardrail):
            raise TeamError(
                f"{guardrail!r} is not a Guardrail. Say what it checks: Guardrail(check, on='input')."
            )
    output = None if options.get("output") is str else schema_of(options.get("output"))
    if output:
        output.check("The team's output")
    check_model(options.get("model"), "The team")
    return Settings(
        model=options.get("model"),
        state=StateType(options.get("state")),
        output=output,
        tools=_tools_by_name(options.get("tools") or ()),
        guardrails=guardrails,
        middleware=stack_of(options.get("middleware"), "The team"),
        sticky=options.get("sticky", True),
        router=as_router(options.get("router"), "The team"),
    )


def checked_expose(expose: object, state: StateType) -> Expose:
    if not isinstance(expose, Expose | None):
        raise TeamError(f"expose= takes an Expose, as in Expose(results=['look_up']), not {expose!r}.")
    expose = expose or Expose()
    shown = () if isinstance(expose.state, bool) else expose.state
    for field in (*shown, *expose.writable):
        try:
            state.check_field(field)
        except StateError as error:
            raise TeamError(f"Expose names a field that the state lacks. {error}") from None
    return expose


def _tools_by_name(given: Iterable[ToolLike] | Mapping[str, ToolLike]) -> dict[str, ToolLike]:
    tools = as_tools(given.values() if isinstance(given, Mapping) else given, "Team(tools=...)")
    names = list(given) if isinstance(given, Mapping) else [getattr(tool, "name", "") for tool in tools]
    named: dict[str, ToolLike] = {}
    for name, tool in zip(names, tools, strict=True):
        if name and name in named:
            raise TeamError(f"Team(tools=...) has two tools named {name!r}. Rename one.")
        named[name] = tool.replace(name=name) if isinstance(tool, Tool) and tool.name != name else tool
    return named


def unknown_option(options: Mapping[str, Any], known: frozenset[str], call: str) -> str | None:
    if options.keys() <= known:
        return None
    name = min(options.keys() - known)
    return f"{call} has no option {name!r}. {nearest(name, sorted(known))}"


def checked_on_busy(on_busy: Any) -> WhenBusy:
    if on_busy not in ("queue", "reject", "interrupt", "steer"):
        raise UsageError(f"on_busy={on_busy!r} must be 'queue', 'reject', 'interrupt' or 'steer'.")
    return on_busy  # type: ignore[no-any-return]
