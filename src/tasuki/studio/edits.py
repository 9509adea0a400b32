"""What the page may ask to change, and what each request does to a team file."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic

from tasuki.errors import UsageError, nearest
from tasuki.events import END, START
from tasuki.server.schemas import Body
from tasuki.studio import forms, tool_edits
from tasuki.studio.forms import Field, Value
from tasuki.studio.patch import Patch, put, set_option
from tasuki.studio.picture import TEAM, Link, arrow_id, box_id
from tasuki.studio.references import listed, long_form, rename, repoint, short_form, target_of
from tasuki.studio.values import checked, rebased
from tasuki.studio.yaml_edit import data_of
from tasuki.teamfile import Document, templates
from tasuki.teamfile.problems import Place
from tasuki.teamfile.spec import AgentSpec, DelegateSpec, HandoffSpec, TeamSpec

if TYPE_CHECKING:
    from tasuki.studio.versions import Version

MAX_NAME = 64

EdgeKind = Literal["handoff", "forced", "tool"]

_KEYS = {"handoff": "handoffs", "forced": "then", "tool": "delegates"}
_SPECS: dict[str, Any] = {"handoff": HandoffSpec, "forced": HandoffSpec, "tool": DelegateSpec}
_TOOL_FLAGS = {"approvals": "approval", "background": "background"}
_SECTIONS = {"agent": "agents", "person": "people"}


class Add(Body):
    op: Literal["add"]
    kind: Literal["agent", "person"] = "agent"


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
    was: Value | None = None  # what the field showed when the user began to change it


class Delete(Body):
    op: Literal["delete"]
    subject: str


Edit = Annotated[Add | UseTemplate | Connect | Set | Delete, pydantic.Field(discriminator="op")]


class Editor:
    """Makes one edit to `version`, whose document is `document`."""

    def __init__(self, version: Version, document: Document, shelf: tool_edits.Shelf) -> None:
        self.renamed: dict[str, str] = {}
        self._patch = Patch(version.text)
        self._data = self._patch.data
        self._version = version
        self._picture = version.picture
        self._document = document
        self._members = document.members
        self._shelf = shelf

    def apply(self, edit: Edit) -> str:
        """Gives the id of what the inspector should show next."""
        match edit:
            case Add():
                return self._add_member(edit.kind)
            case UseTemplate():
                return self._use_template(edit.name)
            case Connect(subject=subject, target=target) if subject == TEAM:
                return self._set(TEAM, "entry", self._name_of(target))
            case Connect():
                link = Link(edit.kind, self._name_of(edit.subject), self._name_of(edit.target))
                self._add_edge(link, {})
                return arrow_id(link)
            case Set():
                return self._set(edit.subject, edit.key, edit.value, edit.was)
            case Delete() if edit.subject in self._picture.links:
                link = self._editable(edit.subject)
                self._patch.lift_comments(self._place_of(link))
                self._change_edge(link, lambda _: None)
                return box_id(link.source)
            case Delete():
                return self._delete_member(self._name_of(edit.subject))

    def text(self) -> str:
        return self._patch.text()

    def _add_member(self, kind: str) -> str:
        name = next(name for n in itertools.count(1) if (name := f"{kind}_{n}") not in self._members)
        section = _SECTIONS[kind]
        put(self._data, section, {**(self._data.get(section) or {}), name: {}}, TeamSpec)
        self._ensure_entry([*self._members, name])
        return box_id(name)

    def _use_template(self, name: str) -> str:
        if name not in templates():
            raise UsageError(f"There is no template {name!r}. {nearest(name, templates())}")
        if self._members:
            raise UsageError("A template starts an empty team, and this one has members.")
        for key, value in data_of(templates()[name].yaml).items():
            put(self._data, key, self._data.get(key) or value, TeamSpec)
        return TEAM

    def _delete_member(self, name: str) -> str:
        self._patch.keeps_comments = False
        section = str(self._members[name][0])
        others = {other: member for other, member in self._data[section].items() if other != name}
        put(self._data, section, others or None, TeamSpec)
        repoint(self._data, name, None)
        self._ensure_entry([other for other in self._members if other != name])
        return TEAM

    def _ensure_entry(self, members: list[str]) -> None:
        is_chosen_here = any(field.key == "entry" for field in self._picture.boxes[TEAM].fields)
        if members and is_chosen_here and not self._data.get("entry"):
            put(self._data, "entry", members[0], TeamSpec)

    def _set(self, subject: str, key: str, given: Value, was: Value | None = None) -> str:
        field = self._field(subject, key)
        value = checked(field, rebased(field, given, was))
        if subject in self._picture.links:
            return self._set_on_edge(subject, key, value)
        if subject == TEAM:
            self._set_on_team(key, value)
        elif key == "name":
            return self._rename(self._name_of(subject), value)
        else:
            self._set_on_member(self._name_of(subject), field, value)
        return subject

    def _set_on_team(self, key: str, value: Any) -> None:
        if key == "guardrails":
            self._list_module_of(value)
            put(self._data, key, [*listed(self._data.get(key)), {"check": value, "on": "input"}], TeamSpec)
        elif key.startswith("guardrails."):
            tool_edits.set_guardrail(self._patch, key, value)
        else:
            self._set_option(TEAM, self._data, TeamSpec, key, value)

    def _set_on_member(self, name: str, field: Field, value: Any) -> None:
        identity = self._version.snapshot.identities[name]
        member = self._member(name)
        if field.key == "tools":
            for tool in value:
                self._list_module_of(tool)
            tool_edits.pick_tools(self._patch, name, value, self._shelf.setdefault(identity, {}))
        elif field.key in _TOOL_FLAGS:
            tool_edits.set_flags(member, _TOOL_FLAGS[field.key], listed(field.value), value)
        else:
            spec = getattr(self._document.spec, str(self._members[name][0]))[name]
            self._set_option(identity, member, type(spec), field.key, value)

    def _set_option(self, owner: object, section: dict[str, Any], spec: Any, key: str, value: Any) -> None:
        if key == "router":  # one that is turned off and on again has the settings that it had
            shelved = self._shelf.setdefault(owner, {})
            if value:
                value = section.get(key) if isinstance(section.get(key), dict) else shelved.get(key, True)
            elif isinstance(section.get(key), dict):
                shelved[key] = section[key]
        set_option(section, spec, key, value)

    def _list_module_of(self, name: str) -> None:
        module = self._version.catalog.unlisted.get(name)
        modules = listed(self._data.get("modules"))
        if module and module not in modules:
            put(self._data, "modules", [*modules, module], TeamSpec)

    def _rename(self, old: str, new: str) -> str:
        if not new or len(new) > MAX_NAME or "\n" in new:
            raise UsageError(f"A name is one line, of 1 to {MAX_NAME} characters.")
        if new in (START, END):
            raise UsageError(f"{new} marks an end of the graph. Choose another name.")
        if new != old and new in self._members:
            raise UsageError(f"The team already has a member named {new!r}.")
        rename(self._data, old, new)
        self.renamed[old] = new
        return box_id(new)

    def _set_on_edge(self, subject: str, key: str, value: Any) -> str:
        link = self._editable(subject)
        if key == "kind":
            return self._change_kind(link, value) if value != link.kind else subject
        if key == "to":
            return self._change_target(link, value) if value != link.target else subject
        if key == "context" and value == forms.DEFAULT_CONTEXTS[link.kind]:
            value = ""

        def change(edge: dict[str, Any]) -> dict[str, Any]:
            set_option(edge, _SPECS[link.kind], "note" if key == "tell" else key, value)
            return edge

        self._change_edge(link, change)
        return subject

    def _change_kind(self, link: Link, kind: EdgeKind) -> str:
        options: dict[str, Any] = {}
        comments = self._patch.lift_comments(self._place_of(link))
        self._change_edge(link, options.update)
        if lost := [repr(key) for key in options if key not in _SPECS[kind].model_fields and key[:2] != "x-"]:
            raise UsageError(f"That kind of edge has no {' or '.join(lost)}. Clear it on this edge first.")
        if link.kind == "tool" and not options.get("context"):  # or the target would come to see everything
            put(options, "context", forms.DEFAULT_CONTEXTS["tool"], HandoffSpec)
        elif kind == "tool" and options.get("context") == forms.DEFAULT_CONTEXTS["tool"]:
            del options["context"]
        changed = Link(kind, link.source, link.target)
        self._patch.put_comments(self._add_edge(changed, options), comments)
        return arrow_id(changed)

    def _change_target(self, link: Link, target: str) -> str:
        changed = link._replace(target=target)
        self._refuse_repeat(changed)
        self._change_edge(link, lambda edge: edge | {"to": target})
        return arrow_id(changed)

    def _add_edge(self, link: Link, options: dict[str, Any]) -> Place:
        if self._members[link.source][0] != "agents":
            raise UsageError(f"{link.source} is not an agent, so its edges are edited in the file.")
        self._refuse_repeat(link)
        agent = self._member(link.source)
        key = _KEYS[link.kind]
        edges = listed(agent.get(key))
        if key == "then" and edges:
            raise UsageError(
                f"{link.source} already has a forced edge, to {target_of(edges[0])}, and can have only one."
            )
        edge = short_form({"to": link.target, **options})
        put(agent, key, edge if key == "then" else [*edges, edge], AgentSpec)
        return "agents", link.source, key, len(edges)

    def _refuse_repeat(self, link: Link) -> None:
        if link.source == link.target:
            raise UsageError("An edge leads from one agent to another.")
        if arrow_id(link) in self._picture.links:
            raise UsageError(f"{link.source} already has an edge of this kind to {link.target}.")

    def _change_edge(self, link: Link, change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> None:
        """`change` is given the edge with its options spelled out, and returns `None` to delete it."""
        agent = self._member(link.source)
        key = _KEYS[link.kind]
        index = link.place or 0
        edges = listed(agent[key])
        changed = change(long_form(edges[index], "to"))
        edges[index : index + 1] = [short_form(changed)] if changed else []
        is_single = edges and not isinstance(agent[key], list)
        put(agent, key, edges[0] if is_single else edges or None, AgentSpec)

    def _place_of(self, link: Link) -> Place:
        return "agents", link.source, _KEYS[link.kind], link.place or 0

    def _editable(self, arrow: str) -> Link:
        link = self._picture.links[arrow]
        if link.place is None:
            fix = "Choose another entry agent." if link.source == START else "Change it in the file."
            raise UsageError(f"This edge cannot be changed on the canvas. {fix}")
        return link

    def _member(self, name: str) -> dict[str, Any]:
        section: dict[str, dict[str, Any]] = self._data[str(self._members[name][0])]
        if not isinstance(section[name], dict):
            section[name] = {}
        return section[name]

    def _name_of(self, box: str) -> str:
        for name in self._members:
            if box_id(name) == box:
                return str(name)
        raise UsageError("That is not a member of the team, or is no longer.")

    def _field(self, subject: str, key: str) -> Field:
        owners = {arrow.id: arrow.fields for arrow in self._picture.arrows}
        owners |= {box.id: box.fields for box in self._picture.boxes.values()}
        if subject not in owners:
            raise UsageError("That is no longer in the team.")
        for field in owners[subject]:
            if field.key == key and not field.locked:
                return field
        raise UsageError(f"The studio cannot set {key!r} here. Change it in the file.")
