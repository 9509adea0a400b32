"""What the page may ask to change, and what each request does to a team file's values."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pydantic

from tasuki.errors import UsageError, nearest
from tasuki.events import END, START
from tasuki.server.schemas import Body
from tasuki.studio import forms
from tasuki.studio.forms import Field, Value
from tasuki.studio.picture import TEAM, Link, Picture, arrow_id, box_id
from tasuki.studio.references import listed, repoint, target_of
from tasuki.studio.yaml_edit import Renamed, data_of
from tasuki.teamfile import Document, templates
from tasuki.teamfile.spec import AgentSpec, DelegateSpec, HandoffSpec, TeamSpec, ToolSpec

MAX_NAME = 64

EdgeKind = Literal["handoff", "forced", "tool"]

_KEYS = {"handoff": "handoffs", "forced": "then", "tool": "delegates"}
_SPECS: dict[str, Any] = {"handoff": HandoffSpec, "forced": HandoffSpec, "tool": DelegateSpec}
_TYPES = {"toggle": bool, "picks": list}


class Add(Body):
    op: Literal["add"]


class UseTemplate(Body):
    op: Literal["template"]
    name: str


class Connect(Body):
    op: Literal["connect"]
    subject: str
    target: str
    kind: EdgeKind


class Set(Body):
    op: Literal["set"]
    subject: str
    key: str
    value: Value


class Delete(Body):
    op: Literal["delete"]
    subject: str


Edit = Annotated[Add | UseTemplate | Connect | Set | Delete, pydantic.Field(discriminator="op")]


class Editor:
    """Makes one edit to `data`, the values of the file that `document` and `picture` show."""

    def __init__(self, data: dict[str, Any], document: Document, picture: Picture) -> None:
        self.data, self._members, self._picture = data, document.members, picture

    def apply(self, edit: Edit) -> str:
        """Gives the id of what the inspector should show next."""
        match edit:
            case Add():
                return self._add_agent()
            case UseTemplate():
                return self._use_template(edit.name)
            case Connect(subject=subject, target=target) if subject == TEAM:
                return self._set(TEAM, "entry", self._name_of(target))
            case Connect():
                return self._link(
                    Link(edit.kind, self._name_of(edit.subject), self._name_of(edit.target)), {}
                )
            case Set():
                return self._set(edit.subject, edit.key, edit.value)
            case Delete() if edit.subject in self._picture.links:
                link = self._editable(edit.subject)
                self._change_edge(link, lambda _: None)
                return box_id(link.source)
            case Delete():
                return self._delete_member(self._name_of(edit.subject))

    def _add_agent(self) -> str:
        name = next(name for n in itertools.count(1) if (name := f"agent_{n}") not in self._members)
        _put(self.data, "agents", {**(self.data.get("agents") or {}), name: {}}, TeamSpec)
        self._ensure_entry([*self._members, name])
        return box_id(name)

    def _use_template(self, name: str) -> str:
        if name not in templates():
            raise UsageError(f"There is no template {name!r}. {nearest(name, templates())}")
        if self._members:
            raise UsageError("A template starts an empty team, and this one has members.")
        for key, value in data_of(templates()[name].yaml).items():
            _put(self.data, key, self.data.get(key) or value, TeamSpec)
        return TEAM

    def _delete_member(self, name: str) -> str:
        section = str(self._members[name][0])
        others = {other: member for other, member in self.data[section].items() if other != name}
        _put(self.data, section, others or None, TeamSpec)
        repoint(self.data, name, None)
        self._ensure_entry([other for other in self._members if other != name])
        return TEAM

    def _ensure_entry(self, members: list[str]) -> None:
        is_chosen_here = any(field.key == "entry" for field in self._picture.boxes[TEAM].fields)
        if members and is_chosen_here and not self.data.get("entry"):
            _put(self.data, "entry", members[0], TeamSpec)

    def _set(self, subject: str, key: str, given: Value) -> str:
        value = _checked(self._field(subject, key), given)
        if subject in self._picture.links:
            return self._set_on_edge(subject, key, value)
        if subject == TEAM:
            _put(self.data, key, None if value in ("", True) else value, TeamSpec)
        elif key == "name":
            return self._rename(self._name_of(subject), value)
        elif key in ("tools", "approvals"):
            self._set_tools(self._agent(self._name_of(subject)), self._field(subject, key), value)
        else:
            _put(self._agent(self._name_of(subject)), key, value or None, AgentSpec)
        return subject

    def _rename(self, old: str, new: str) -> str:
        if not new or len(new) > MAX_NAME or "\n" in new:
            raise UsageError(f"A name is one line, of 1 to {MAX_NAME} characters.")
        if new in (START, END):
            raise UsageError(f"{new} marks an end of the graph. Choose another name.")
        if new != old and new in self._members:
            raise UsageError(f"The team already has a member named {new!r}.")
        section = str(self._members[old][0])
        self.data[section] = {Renamed(new, old) if k == old else k: v for k, v in self.data[section].items()}
        repoint(self.data, old, new)
        return box_id(new)

    def _set_tools(self, agent: dict[str, Any], field: Field, names: list[str]) -> None:
        """A file may use one function several times, under other names."""
        tools, before = listed(agent.get("tools")), listed(field.value)
        if field.key == "tools":
            tools = [tool for tool in tools if target_of(tool, "use") in names]
            tools += [name for name in dict.fromkeys(names) if name not in before]
        else:
            for place, tool in enumerate(tools):
                if ((name := target_of(tool, "use")) in names) != (name in before):
                    options = _long(tool, "use")
                    _put(options, "approval", name in names or None, ToolSpec)
                    tools[place] = _short(options)
        _put(agent, "tools", tools or None, AgentSpec)

    def _set_on_edge(self, subject: str, key: str, value: Any) -> str:
        link = self._editable(subject)
        if key == "kind":
            return self._change_kind(link, value) if value != link.kind else subject
        default = next(field.value for field in forms.EDGE_FIELDS[link.kind] if field.key == key)

        def change(edge: dict[str, Any]) -> dict[str, Any]:
            _put(
                edge, "note" if key == "tell" else key, None if value == default else value, _SPECS[link.kind]
            )
            return edge

        self._change_edge(link, change)
        return subject

    def _change_kind(self, link: Link, kind: EdgeKind) -> str:
        options: dict[str, Any] = {}
        self._change_edge(link, options.update)
        if lost := [repr(key) for key in options if key not in _SPECS[kind].model_fields]:
            raise UsageError(f"That kind of edge has no {' or '.join(lost)}. Clear it on this edge first.")
        return self._link(Link(kind, link.source, link.target), options)

    def _link(self, link: Link, options: dict[str, Any]) -> str:
        agent, key = self._agent(link.source), _KEYS[link.kind]
        edges, edge = listed(agent.get(key)), _short({"to": link.target, **options})
        if link.source == link.target:
            raise UsageError("An edge leads from one agent to another.")
        if arrow_id(link) in self._picture.links:
            raise UsageError(f"{link.source} already has an edge of this kind to {link.target}.")
        if key == "then" and edges:
            raise UsageError(
                f"{link.source} already has a forced edge, to {target_of(edges[0])}, and can have only one."
            )
        _put(agent, key, edge if key == "then" else [*edges, edge], AgentSpec)
        return arrow_id(link)

    def _change_edge(self, link: Link, change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> None:
        """`change` is given the edge with its options spelled out, and returns `None` to delete it."""
        agent, key, place = self._agent(link.source), _KEYS[link.kind], link.place or 0
        edges = listed(agent[key])
        changed = change(_long(edges[place], "to"))
        edges[place : place + 1] = [_short(changed)] if changed else []
        _put(agent, key, (edges[0] if key == "then" else edges) if edges else None, AgentSpec)

    def _editable(self, arrow: str) -> Link:
        link = self._picture.links[arrow]
        if link.place is None:
            mend = "Choose another first agent." if link.source == START else "Change it in the file."
            raise UsageError(f"This edge cannot be changed on the canvas. {mend}")
        return link

    def _agent(self, name: str) -> dict[str, Any]:
        if self._members[name][0] != "agents":
            raise UsageError(f"{name} is not an agent, so its edges are edited in the file.")
        agents = self.data["agents"]
        if not isinstance(agents[name], dict):
            agents[name] = {}
        return agents[name]  # type: ignore[no-any-return]

    def _name_of(self, box: str) -> str:
        for name in self._members:
            if box_id(name) == box:
                return str(name)
        raise UsageError("That is not a member of the team, or is no longer.")

    def _field(self, subject: str, key: str) -> Field:
        owners = {arrow.id: arrow.fields for arrow in self._picture.arrows}
        owners |= {box.id: box.fields for box in self._picture.boxes.values()}
        for field in owners.get(subject, ()):
            if field.key == key and not field.locked:
                return field
        raise UsageError(f"The studio cannot set {key!r} here. Change it in the file.")


def _checked(field: Field, value: Any) -> Any:
    """The value to write for what a field was given."""
    if not isinstance(value, _TYPES.get(field.kind, str)):
        raise UsageError(f"{field.label} cannot take that kind of value.")
    offered = [option.value for option in field.options]
    if not isinstance(value, str) or field.kind == "choice":
        for choice in listed(value) if field.kind != "toggle" else ():
            if choice not in offered:
                raise UsageError(f"{choice!r} is not on offer here. {nearest(choice, offered)}")
        return value
    value = value.strip()
    if field.key == "model" and value.lower().startswith("local:") and value not in (*offered, field.value):
        raise UsageError("After 'local:' comes a file or a download, which only the team file may name.")
    return data_of(value) or "" if field.kind == "code" else value


def _put(section: dict[str, Any], key: str, value: Any, spec: type[pydantic.BaseModel]) -> None:
    """Set a key, or with `None` remove it. A new one goes where the format lists it."""
    if value is None:
        section.pop(key, None)
    elif key in section:
        section[key] = value
    else:
        order = sorted(spec.model_fields, key=lambda name: name not in ("to", "use"))
        items, earlier = list(section.items()), order[: order.index(key)]
        place = max((n for n, (other, _) in enumerate(items, 1) if other in earlier), default=0)
        section.clear()
        section.update([*items[:place], (key, value), *items[place:]])


def _long(written: Any, key: str) -> dict[str, Any]:
    return written if isinstance(written, dict) else {key: written}


def _short(written: dict[str, Any]) -> Any:
    return written if len(written) > 1 else next(iter(written.values()))
