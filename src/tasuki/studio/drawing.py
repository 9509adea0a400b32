"""The picture of a team file, which need not build yet, and of a team written in Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tasuki import Agent, Human, Team, Tool, Toolset, checks
from tasuki.events import END, START
from tasuki.studio import forms
from tasuki.studio.forms import Field, Option, filled, options_of, read_only
from tasuki.studio.picture import ArrowKind, Link, Picture, arrow_kind
from tasuki.teamfile import Document, TeamFileError, offered_tools
from tasuki.teamfile.spec import AgentSpec, EdgeSpec

_ENDS = {"START": START, "END": END}
_NO_TOOLS = "To offer Python functions here, list their module under 'modules' in the file."


def picture_of_team(team: Team[Any, Any, Any]) -> Picture:
    entry = replace(forms.ENTRY, kind="line", value="" if team.entry == START else team.entry)
    picture = Picture(read_only([entry, filled(forms.TEAM_MODEL, team.compiled.settings)]))
    for name, member in team.members.items():
        if isinstance(member, Agent):
            tools = [getattr(tool, "name", type(tool).__name__) for tool in team.tools_of(name)]
            picks = replace(forms.TOOLS, value=tools, options=options_of(tools))
            _add_agent(picture, name, member, tools, read_only(_agent_fields(member, forms.MODEL, [picks])))
        elif name != START:
            kind = "person" if isinstance(member, Human) else "step"
            picture.add_box(kind, name, member.summary or f"A {kind}")
    if team.entry != START:
        picture.add_arrow(Link("start", START, team.entry))
    for edge in team.edges:
        kind = arrow_kind(edge.kind, edge.source)
        fields = forms.edge_fields(kind, edge.declared, locked=True) if kind in forms.EDGE_FIELDS else []
        if edge.target:
            picture.add_arrow(Link(kind, edge.source, edge.target), edge.declared, fields, edge.label)
    picture.add_findings(checks.check(team))
    return picture


def picture_of_file(document: Document) -> Picture:
    spec, members = document.spec, list(document.members)
    models = options_of([*spec.models, *forms.SUGGESTED_MODELS])
    is_graph = any("START" in edge.source for edge in spec.edges)
    entry = spec.entry or (members[0] if len(members) == 1 and not is_graph else "")
    choices = options_of(members if entry else ["", *members])
    settings = [filled(replace(forms.TEAM_MODEL, options=models), spec), filled(forms.STICKY, spec)]
    picture = Picture([replace(forms.ENTRY, value=entry, options=choices)] * (not is_graph) + settings)

    offered = _offered(document)
    for name, agent in spec.agents.items():
        fields = _agent_fields(agent, replace(forms.MODEL, options=models), _tool_fields(agent, offered))
        tools = [str(tool.use) for tool in agent.tools]
        _add_agent(picture, name, agent, tools, [replace(forms.NAME, value=name), *fields])
    for name, person in spec.people.items():
        picture.add_box("person", name, person.description or "A person", fields=_name_only(name))
    for name, node in spec.nodes.items():
        picture.add_box("step", name, node.function or node.team or "Tools", fields=_name_only(name))

    if entry:
        picture.add_arrow(Link("start", START, entry))
    _add_written_edges(picture, document)
    if members:
        picture.add_findings(checks.check(document))
    return picture


def _add_agent(picture: Picture, name: str, agent: Any, tools: list[str], fields: list[Field]) -> None:
    text = {field.key: str(field.value) for field in fields}
    summary = agent.description or text.get("instructions") or "No instructions"
    picture.add_box("agent", name, summary, model=text.get("model", ""), tools=tools, fields=fields)


def _agent_fields(agent: Agent | AgentSpec, model: Field, tools: list[Field]) -> list[Field]:
    basics = [filled(field, agent) for field in (forms.DESCRIPTION, forms.INSTRUCTIONS, model)]
    return [*basics, *tools, *(filled(field, agent) for field in forms.AGENT_EXTRAS)]


def _name_only(name: str) -> list[Field]:
    return [replace(forms.NAME, value=name, hint="Its other settings are edited in the file.")]


def _offered(document: Document) -> Mapping[str, Tool | Toolset]:
    try:
        return offered_tools(document)
    except TeamFileError:
        return {}  # the findings say why


def _tool_fields(agent: AgentSpec, offered: Mapping[str, Tool | Toolset]) -> list[Field]:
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
    return [tools, approvals] if free else [tools]


def _about(tool: Tool | Toolset | None) -> str:
    if isinstance(tool, Tool):
        return ("Needs approval. " if tool.approval else "") + tool.description.partition("\n")[0]
    return "MCP server" if tool else ""


def _add_written_edges(picture: Picture, document: Document) -> None:
    spec = document.spec
    for name, agent in spec.agents.items():
        kinds: dict[ArrowKind, list[Any]] = {"handoff": agent.handoffs, "tool": agent.delegates}
        kinds["forced"] = [agent.then] if agent.then else []
        for kind, edges in kinds.items():
            for place, edge in enumerate(edges):
                fields = forms.edge_fields(kind, edge, locked=False)
                picture.add_arrow(Link(kind, name, str(edge.to), place), edge, fields)
    for name, node in spec.nodes.items():
        for edge in node.handoffs:
            fields = forms.edge_fields("handoff", edge, locked=True)
            picture.add_arrow(Link("handoff", name, str(edge.to)), edge, fields)
    for edge in spec.edges:
        _add_graph_edge(picture, edge)


def _add_graph_edge(picture: Picture, edge: EdgeSpec) -> None:
    routes = edge.to.items() if isinstance(edge.to, dict) else [("", name) for name in edge.to or ()]
    where = Field("edges", "Graph edge", "line", "Edited in the file, under 'edges'", locked=True)
    for source in (_ENDS.get(name, str(name)) for name in edge.source):
        kind = arrow_kind("conditional" if edge.router else "edge", source)
        for answer, target in routes:
            picture.add_arrow(Link(kind, source, _ENDS.get(target, str(target))), edge, [where], str(answer))
