"""The picture of a team file, which need not build yet, and of a team written in Python."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import Agent, Human, RemoteAgent, Team, Tool, Toolset, checks
from tasuki.events import END, START
from tasuki.studio import forms
from tasuki.studio.catalog import Catalog
from tasuki.studio.forms import Field, Option, filled, options_of, read_only, with_the_rest
from tasuki.studio.picture import ArrowKind, Link, Picture, arrow_kind
from tasuki.teamfile import Document
from tasuki.teamfile.document import MEMBER_SECTIONS
from tasuki.teamfile.spec import AgentSpec, EdgeSpec, PersonSpec, RemoteAgentSpec, TeamSpec

_ENDS = {"START": START, "END": END}
_NO_TOOLS = f"To offer Python functions here, {forms.ALLOW_A_MODULE}"
_MEMBER_KINDS: dict[type, tuple[str, str]] = {
    Human: ("person", "A person"),
    RemoteAgent: ("remote", "An agent in another service"),
}
_DRAWN_OF_TEAM = ("version", "edges", *MEMBER_SECTIONS)
_DRAWN_OF_AGENT = ("handoffs", "delegates", "then")


def picture_of_team(team: Team[Any, Any, Any]) -> Picture:
    entry = replace(forms.ENTRY, kind="line", value="" if team.entry == START else team.entry)
    fields = [entry, filled(forms.TEAM_MODEL, team.compiled.settings), filled(forms.ON_BUSY, team)]
    picture = Picture(read_only(fields), steers=team.on_busy == "steer")
    for name, member in team.members.items():
        if isinstance(member, Agent):
            tools = [getattr(tool, "name", type(tool).__name__) for tool in team.tools_of(name)]
            picks = replace(forms.TOOLS, value=tools, options=options_of(tools))
            _add_agent(picture, name, member, tools, read_only(_agent_fields(member, forms.MODEL, [picks])))
        elif name != START:
            kind, summary = _MEMBER_KINDS.get(type(member), ("step", "A step"))
            picture.add_box(kind, name, member.summary or summary)
    if team.entry != START:
        picture.add_arrow(Link("start", START, team.entry))
    for edge in team.edges:
        kind = arrow_kind(edge.kind, edge.source)
        fields = forms.edge_fields(kind, edge.declared) if kind in forms.EDGE_FIELDS else []
        if edge.target:
            picture.add_arrow(Link(kind, edge.source, edge.target), edge.declared, fields, edge.label)
    picture.add_findings(checks.check(team))
    return picture


def picture_of_file(document: Document, catalog: Catalog) -> Picture:
    spec = document.spec
    members = list(document.members)
    models = options_of([*spec.models, *forms.SUGGESTED_MODELS])
    is_graph = any("START" in edge.source for edge in spec.edges)
    entry = spec.entry or (members[0] if len(members) == 1 and not is_graph else "")
    choices = options_of(members if entry else ["", *members])
    first = [] if is_graph else [replace(forms.ENTRY, value=entry, options=choices)]
    settings = with_the_rest([*first, *_team_fields(spec, models, catalog)], spec, *_DRAWN_OF_TEAM)
    picture = Picture(settings, steers=spec.on_busy == "steer")

    for name, (section, _) in document.members.items():
        member = getattr(spec, str(section))[name]
        fields = [replace(forms.NAME, value=name)]
        if isinstance(member, AgentSpec):
            fields += _agent_fields(
                member, replace(forms.MODEL, options=models), _tool_fields(member, catalog)
            )
            fields = with_the_rest([*fields, *forms.router_fields(member.router)], member, *_DRAWN_OF_AGENT)
            tools = [str(tool.use) for tool in member.tools] + [tool.use for tool in member.hosted_tools]
            _add_agent(picture, name, member, tools, fields)
        elif isinstance(member, PersonSpec):
            fields += [filled(field, member) for field in (forms.DESCRIPTION, forms.INPUT)]
            picture.add_box("person", name, member.description or "A person", with_the_rest(fields, member))
        elif isinstance(member, RemoteAgentSpec):
            summary = member.description or _MEMBER_KINDS[RemoteAgent][1]
            picture.add_box("remote", name, summary, with_the_rest(fields, member, "then"))
        else:
            summary = member.function or member.team or "Tools"
            picture.add_box("step", name, summary, with_the_rest(fields, member, "handoffs"))

    if entry:
        picture.add_arrow(Link("start", START, entry))
    _add_written_edges(picture, document)
    if members:
        picture.add_findings(checks.check(document))
    return picture


def _team_fields(spec: TeamSpec, models: tuple[Option, ...], catalog: Catalog) -> list[Field]:
    return [
        filled(replace(forms.TEAM_MODEL, options=models), spec),
        filled(forms.STICKY, spec),
        filled(forms.ON_BUSY, spec),
        *forms.limit_fields(spec.limits),
        *forms.guardrail_fields(spec.guardrails, catalog.checks),
        *forms.router_fields(spec.router),
        *(filled(field, spec) for field in forms.TEAM_EXTRAS),
    ]


def _add_agent(picture: Picture, name: str, agent: Any, tools: list[str], fields: list[Field]) -> None:
    text = {field.key: str(field.value) for field in fields}
    summary = agent.description or text.get("instructions") or "No instructions"
    picture.add_box("agent", name, summary, fields, model=text.get("model", ""), tools=tools)


def _agent_fields(agent: Agent | AgentSpec, model: Field, tools: list[Field]) -> list[Field]:
    basics = [filled(field, agent) for field in (forms.DESCRIPTION, forms.INSTRUCTIONS, model)]
    return [*basics, *tools, *(filled(field, agent) for field in forms.AGENT_EXTRAS)]


def _tool_fields(agent: AgentSpec, catalog: Catalog) -> list[Field]:
    offered = catalog.tools
    used = {str(tool.use): tool for tool in agent.tools}
    options = tuple(Option(name, name, _about(offered.get(name))) for name in {**offered, **used})
    tools = replace(forms.TOOLS, value=[*used], options=options, hint="" if options else _NO_TOOLS)
    # An approval that Python asks for is not the page's to lift, and a server's is set where it is declared.
    free = {
        name: tool.approval
        for name, tool in used.items()
        if isinstance(tool.approval, bool) and getattr(offered.get(name), "approval", None) is False
        if isinstance(offered[name], Tool)
    }
    approvals = replace(
        forms.APPROVALS, value=[name for name in free if free[name]], options=options_of(free)
    )
    plain = [name for name in used if isinstance(tool := offered.get(name), Tool) and not tool.background]
    background = replace(
        forms.BACKGROUND, value=[name for name in plain if used[name].background], options=options_of(plain)
    )
    return [tools, *(field for field in (approvals, background) if field.options)]


def _about(tool: Tool | Toolset | None) -> str:
    if isinstance(tool, Tool):
        return ("Needs approval. " if tool.approval else "") + tool.description.partition("\n")[0]
    return "MCP server" if tool else ""


def _add_written_edges(picture: Picture, document: Document) -> None:
    spec = document.spec
    for name, agent in spec.agents.items():
        others = [other for other in document.members if other != name]
        kinds: dict[ArrowKind, list[Any]] = {"handoff": agent.handoffs, "tool": agent.delegates}
        kinds["forced"] = [agent.then] if agent.then else []
        for kind, edges in kinds.items():
            for place, edge in enumerate(edges):
                fields = forms.edge_fields(kind, edge, others if edge.to in others else [*others, name])
                picture.add_arrow(Link(kind, name, str(edge.to), place), edge, fields)
    for name, node in spec.nodes.items():
        for edge in node.handoffs:
            fields = forms.edge_fields("handoff", edge)
            picture.add_arrow(Link("handoff", name, str(edge.to)), edge, fields)
    for name, remote in spec.remote_agents.items():
        if edge := remote.then:
            picture.add_arrow(Link("forced", name, str(edge.to)), edge, forms.edge_fields("forced", edge))
    for graph_edge in spec.edges:
        _add_graph_edge(picture, graph_edge)


def _add_graph_edge(picture: Picture, edge: EdgeSpec) -> None:
    routes = edge.to.items() if isinstance(edge.to, dict) else [("", name) for name in edge.to or ()]
    where = Field("edges", "Graph edge", "line", "Edited in the file, under 'edges'", locked=True)
    for source in (_ENDS.get(name, str(name)) for name in edge.source):
        kind = arrow_kind("conditional" if edge.router else "edge", source)
        for answer, target in routes:
            picture.add_arrow(Link(kind, source, _ENDS.get(target, str(target))), edge, [where], str(answer))
