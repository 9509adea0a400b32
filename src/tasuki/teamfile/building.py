"""From a checked document to a `Team`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack, get_args

from tasuki._utils.callbacks import required_arguments
from tasuki.agent import Agent, ToolNode, as_tools
from tasuki.approvals import Answer, Approve, Deadline, Reject
from tasuki.delegation import AgentTool
from tasuki.errors import TasukiError, TeamError
from tasuki.events import END, START
from tasuki.expose import Expose
from tasuki.filters import redact
from tasuki.graph import Graph
from tasuki.guardrails import Guardrail
from tasuki.handoff import Handoff
from tasuki.hosted import HostedTool
from tasuki.limits import Limits, Window
from tasuki.middleware import Middleware
from tasuki.nodes import Human
from tasuki.options import TeamOptions
from tasuki.remote_agent import RemoteAgent
from tasuki.routing import Router
from tasuki.team import Team
from tasuki.teamfile import spec as written
from tasuki.teamfile.document import Document, read
from tasuki.teamfile.fields import CodeName, Computed, MemberName, ModelName, Redaction, Section
from tasuki.teamfile.problems import Fault, Place, TeamFileError
from tasuki.teamfile.resources import Resources
from tasuki.teamfile.schemas import state_type
from tasuki.teamfile.source_map import place_of_refusal
from tasuki.tools import Tool, Toolset

MAX_NESTING = 16

_ENDS = {"START": START, "END": END}
_SCHEMA_KEYS = ("input", "output", "state")
_OTHER_WORDS = {"context": ("full", "summary", "none"), "approval": ("true", "false")}

AnyTeam = Team[Any, Any, Any]


def build(document: Document, **options: Unpack[TeamOptions[Any, Any, Any]]) -> AnyTeam:
    """The team that a document declares, or `TeamFileError`. This imports the file's modules.

    `options` replace what the file says, but `guardrails` and `middleware` are added to its own, `limits`
    change only the bounds that they name, and `tools` may be named in it.
    """
    return _Builder(document, dict(options), (), {}).team()


def offered_tools(document: Document) -> dict[str, Tool | Toolset]:
    """What an agent may list under `tools` by a bare name: MCP servers, and what `modules` offer."""
    resources = Resources(document)
    resources.declare()
    tools: dict[str, Tool | Toolset] = dict(resources.servers)
    for name, item in resources.offers.items():
        with suppress(TeamError):  # a function that a model cannot call may still serve as a hook
            tool = _as_tool(item)
            if isinstance(tool, Toolset) or tool.spec:
                tools[name] = tool
    return tools


def _as_tool(item: Any) -> Tool | Toolset:
    return item if isinstance(item, Tool | Toolset) else Tool(item)


class _Builder:
    def __init__(
        self, document: Document, options: dict[str, Any], outer: tuple[Path, ...], inner: dict[Path, AnyTeam]
    ) -> None:
        self._document, self._spec, self._options = document, document.spec, options
        self._files, self._inner = (*outer, document.path.resolve()), inner
        given = options.pop("tools", ())
        if not isinstance(given, Mapping):
            given = {getattr(tool, "name", ""): tool for tool in as_tools(given, "load_team(tools=...)")}
        self._given = given
        self._resources = Resources(document, given)
        self._tools: dict[str, Tool | Toolset] = {}
        self._makers: dict[type, Callable[[Any, Place], Any]] = {
            Computed: lambda part, place: self._function(part.function),
            Redaction: lambda part, place: redact(*part.redact, replacement=part.replacement),
            written.ToolSpec: self._tool,
            written.HookSpec: self._hook,
            written.DeadlineSpec: lambda part, place: _deadline(part),
            written.HoldDeadlineSpec: lambda part, place: Deadline(**self._made(part, place)),
            written.HostedToolSpec: lambda part, place: _hosted_tool(part),
            written.HandoffSpec: self._handoff,
            written.DelegateSpec: self._delegate,
            written.RouterSpec: self._router,
            written.WindowSpec: lambda part, place: Window(**self._made(part, place)),
            written.LimitsSpec: lambda part, place: Limits(**part.given()),
            written.ExposeSpec: lambda part, place: Expose(**part.given()),
            written.GuardrailSpec: self._guardrail,
            written.MiddlewareSpec: self._middleware,
        }

    def team(self) -> AnyTeam:
        self._resources.declare()
        graph: Graph[Any] = Graph()
        for name, place in self._document.members.items():
            with self._resources.at(*place):
                self._add_member(graph, name, place)
        for index, edge in enumerate(self._spec.edges):
            with self._resources.at("edges", index):
                self._add_edge(graph, edge, ("edges", index))
        with self._resources.at("entry"):
            self._add_entry(graph)
        options = self._team_options()
        self._resources.raise_problems()
        try:
            return graph.compile(**options)
        except TasukiError as error:
            problem = self._document.problem(str(error), place_of_refusal(self._document, str(error)))
            raise TeamFileError(self._document.file, [problem]) from None

    def _add_member(self, graph: Graph[Any], name: str, place: Place) -> None:
        part = getattr(self._spec, str(place[0]))[name]
        known = len(self._resources.problems)
        options = self._made(part, place, "url", "headers")
        if len(self._resources.problems) > known:
            return
        if isinstance(part, written.AgentSpec):
            tools = [*options.pop("tools", ()), *options.pop("delegates", ())]
            tools += options.pop("hosted_tools", ())
            graph.add_node(Agent(name, tools=tools, router=options.pop("router", None) or False, **options))
        elif isinstance(part, written.RemoteAgentSpec):
            graph.add_node(RemoteAgent(name, **self._resources.remote_access(part), **options))
        elif isinstance(part, written.PersonSpec):
            graph.add_node(Human(name, **options))
        elif part.function:
            graph.add_node(name, options.pop("function"), **options)
        elif part.team:
            graph.add_node(name, self._nested(options.pop("team")), **options)
        else:
            edges = [Handoff(edge) if isinstance(edge, str) else edge for edge in options.pop("handoffs", ())]
            graph.add_node(name, ToolNode([*options.pop("tools", ()), *edges]), **options)

    def _add_edge(self, graph: Graph[Any], edge: written.EdgeSpec, place: Place) -> None:
        options = self._made(edge, place, "source", "to", "router")
        routes = edge.to if isinstance(edge.to, dict) else {_end(name): name for name in edge.to or ()}
        mapping = {key: _end(name) for key, name in routes.items()}
        for source in map(_end, edge.source):
            if edge.router:
                graph.add_conditional_edges(source, self._function(edge.router), mapping or None)
            else:
                for target in mapping.values():
                    graph.add_edge(source, Handoff(target, **options))

    def _add_entry(self, graph: Graph[Any]) -> None:
        members, entry = list(self._document.members), self._spec.entry
        if any("START" in edge.source for edge in self._spec.edges):
            if entry:
                raise TeamError("The file has both an 'entry' and an edge from START. Keep one.")
        elif not members:
            raise Fault("The team has no agents yet. Add one under 'agents'.", "agents")
        elif not entry and len(members) > 1:
            raise TeamError(f"Say who takes the first message, as in 'entry: {members[0]}'.")
        else:
            graph.set_entry_point(str(entry or members[0]))

    def _team_options(self) -> dict[str, Any]:
        spec, given = self._spec, dict(self._options)
        replaceable = {"model", "state", "output", "router", "sticky", "on_busy", "expose", "notify"}
        wanted = replaceable - given.keys() | {"limits", "guardrails", "middleware"}
        options = self._made(spec, (), *(spec.model_fields_set - wanted))
        if spec.store and "store" not in given:
            with self._resources.at("store"):
                options["store"] = self._resources.location(spec.store)
        if spec.deps:
            with self._resources.at("deps"):
                options["deps"] = self._resources.code(spec.deps)
        with self._resources.at("state"):
            self._type_state(options)
        if "limits" in options and given.get("limits"):
            given["limits"] = Limits(**options["limits"].named() | given["limits"].named())
        for added in ("guardrails", "middleware"):
            given[added] = [*options.get(added, ()), *(given.get(added) or ())]
        return options | given

    def _type_state(self, options: dict[str, Any]) -> None:
        reducers = {}
        for name, reducer in self._spec.reducers.items():
            with self._resources.at("reducers", name):
                reducers[name] = operator.add if reducer == "add" else self._function(reducer, "add")
        if isinstance(options.get("state"), dict):
            options["state"] = state_type(options["state"], reducers)
        elif reducers and "state" not in self._options:
            raise Fault("Reducers are for a 'state' whose fields are written in this file.", "reducers")

    def _made(self, part: Section, place: Place, *but: str) -> dict[str, Any]:
        """A section's written fields as keyword arguments. One that fails is noted and left out."""
        made = {}
        for key, value in part.given(*but).items():
            with self._resources.at(*place, key):
                is_schema = key in _SCHEMA_KEYS
                made[key] = (self._resources.schema if is_schema else self._value)(value, (*place, key))
        return made

    def _value(self, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            items = []
            for index, item in enumerate(value):
                with self._resources.at(*place, index):
                    items.append(self._value(item, (*place, index)))
            return items
        if isinstance(value, Section):
            return self._makers[type(value)](value, place)
        if isinstance(value, CodeName):
            return self._function(value, *_OTHER_WORDS.get(str(place[-1]), ()))
        if isinstance(value, ModelName):
            return self._resources.model(str(value))
        return str(value) if isinstance(value, MemberName) else value

    def _function(self, name: str, *others: str) -> Any:
        found = self._resources.code(name, *others)
        if not callable(found):
            raise TeamError(f"{name!r} must be a function, not a {type(found).__name__}.")
        return found

    def _tool(self, part: written.ToolSpec, place: Place) -> Tool | Toolset:
        name, servers = part.use, self._resources.servers
        if name in self._document.members and name not in servers and name not in self._resources.offers:
            raise TeamError(f"{name!r} is a member of the team. List it under 'delegates' or 'handoffs'.")
        # As an import path, this could start the server's own script inside this process.
        if (
            "." in name
            and ":" not in name
            and name not in servers
            and (server := name.partition(".")[0]) in servers
        ):
            raise TeamError(f"List the server, {server!r}. To offer only some of its tools, give it 'allow'.")
        if name not in self._tools:
            tool = _as_tool(servers.get(name) or self._resources.code(name, *servers))
            self._tools[name] = (
                tool.replace(name=name) if name in self._given and isinstance(tool, Tool) else tool
            )
        tool, options = self._tools[name], self._made(part, place, "use")
        if isinstance(tool, Toolset):
            if options:
                raise TeamError(f"{name!r} is a server. Set its options where it is declared.")
            return tool
        tool = tool.replace(**options) if options else tool
        tool.spec  # noqa: B018 (a signature that cannot work is reported on this line)
        return tool

    def _hook(self, part: written.HookSpec, place: Place) -> Any:
        function = self._function(part.use)
        return Tool(function, idempotent=True) if part.idempotent else function

    def _handoff(self, part: written.HandoffSpec, place: Place) -> Handoff | str:
        # A team shares its plain edges, which keeps a large swarm cheap.
        return Handoff(**self._made(part, place)) if len(part.model_fields_set) > 1 else str(part.to)

    def _delegate(self, part: written.DelegateSpec, place: Place) -> AgentTool:
        return AgentTool(str(part.to), **self._made(part, place, "to"))

    def _guardrail(self, part: written.GuardrailSpec, place: Place) -> Guardrail:
        return Guardrail(self._function(part.check), **part.given("check"))

    def _middleware(self, part: written.MiddlewareSpec, place: Place) -> Middleware:
        found = self._resources.code(part.use)
        if isinstance(found, type) and issubclass(found, Middleware) and not required_arguments(found):
            found = found()
        if not isinstance(found, Middleware):
            raise TeamError(f"{part.use!r} must be a Middleware, or a subclass that takes no arguments.")
        return found

    def _router(self, part: written.RouterSpec, place: Place) -> Router:
        options = part.given()
        for key in options.keys() & {"examples", "threads"}:
            options[key] = self._resources.location(options[key])
        if part.model and Path(folder := self._resources.location(part.model)).is_dir():
            options["model"] = folder
        return Router(**options)

    def _nested(self, file: str) -> AnyTeam:
        path = Path(self._resources.location(file)).resolve()
        if path in self._files or len(self._files) > MAX_NESTING:
            raise TeamError(f"{file!r} holds this team in its turn, or teams are over {MAX_NESTING} deep.")
        if path not in self._inner:
            options = {"store": None, "tools": self._given}  # it runs in the outer team's store
            self._inner[path] = _Builder(read(path), options, self._files, self._inner).team()
        return self._inner[path]


def _end(name: str) -> str:
    return _ENDS.get(name, str(name))


def _deadline(part: written.DeadlineSpec) -> Deadline:
    if part.then == "answer":
        return Deadline(part.after, Answer(part.value))
    return Deadline(part.after, Approve() if part.then == "approve" else Reject(part.reason))


def _hosted_tool(part: written.HostedToolSpec) -> HostedTool:
    kind = next(kind for kind in get_args(HostedTool) if kind.name == part.use)
    options = part.given("use")
    for name in options.keys() - kind.__struct_fields__:
        raise TeamError(f"{part.use} takes no {name!r}.")
    if part.use == "provider_tool" and options.keys() != {"provider", "spec"}:
        raise TeamError("provider_tool needs a 'provider' and a 'spec'.")
    tool: HostedTool = kind(**options)
    return tool
