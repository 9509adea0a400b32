"""One state of a team file's text, and the merge of two states that started from the same one."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tasuki.errors import UsageError
from tasuki.studio.catalog import Allowed, Catalog
from tasuki.studio.drawing import picture_of_file
from tasuki.studio.merging import Place, merge_lines, merge_values
from tasuki.studio.picture import Picture
from tasuki.studio.references import members_of, rename, repoint
from tasuki.studio.rendering import to_yaml
from tasuki.studio.yaml_edit import data_of, holds, rewritten
from tasuki.teamfile import Document, TeamFileError, parse
from tasuki.teamfile.document import MEMBER_SECTIONS

Side = Literal["mine", "theirs"]


class Snapshot(NamedTuple):
    """`identities` has an object for each member's name. It stays the same when the member is renamed."""

    text: str
    identities: Mapping[str, object] = {}

    def followed_by(self, text: str, renamed: Mapping[str, str] | None = None) -> Snapshot:
        """Return the next state. Unless `renamed` says, a rename is told by settings that are the same."""
        members = _members_in(text)
        if renamed is None:
            renamed = _renames_between(_members_in(self.text), members)
        known = {renamed.get(name, name): identity for name, identity in self.identities.items()}
        return Snapshot(text, {name: known.get(name) or object() for name in members})


class Version:
    """A snapshot, read as a team. If it cannot be, `problem` says why."""

    def __init__(self, snapshot: Snapshot, path: Path, allowed: Allowed) -> None:
        self.snapshot = snapshot
        self.text = snapshot.text
        self.problem = ""
        self.document: Document | None = None
        self.allowed = allowed
        try:
            self.document = parse(self.text, path)
        except TeamFileError as error:
            self.problem = str(error)

    @cached_property
    def catalog(self) -> Catalog:
        """Making it imports the modules that the text names."""
        return Catalog(self.document, self.allowed)

    @cached_property
    def picture(self) -> Picture:
        return picture_of_file(self.document, self.catalog) if self.document else Picture()


class Conflict(Struct):
    """One place that the studio and the file changed differently. Its id holds for these two values alone."""

    id: str
    title: str
    mine: str
    theirs: str


class Merge:
    """Both sides' changes, as `result`. That is final only if no `conflicts` are left.

    Args:
        check: Raises `UsageError` or `TeamFileError` for a text that may not be the result.
        choices: The side to take, by a conflict's id. Without them, mine wins every conflict.
    """

    def __init__(
        self,
        base: Snapshot,
        mine: Snapshot,
        theirs: Snapshot,
        check: Callable[[str], object],
        choices: Mapping[str, Side] | None = None,
    ) -> None:
        self.conflicts: list[Conflict] = []
        self._choices = choices
        try:
            check(theirs.text)
            self.result = self._merge(base, mine, theirs)
            check(self.result.text)
        except (TeamFileError, UsageError) as error:
            self.conflicts = []
            shown = ("The team as it is on the canvas.", f"It cannot be merged with that. {error}")
            is_mine = self._is_mine(Conflict(_digest(theirs.text), "The whole file", *shown))
            self.result = mine if is_mine else theirs

    def _merge(self, *snapshots: Snapshot) -> Snapshot:
        names = self._names(*snapshots)
        texts = [_with_names(snapshot, names) for snapshot in snapshots]
        sides = [data_of(text) for text in texts]
        if not all(isinstance(side, dict) for side in sides):
            raise UsageError("One of the two is not a team file.")
        data = copy.deepcopy(merge_values(sides[0], sides[1], sides[2], self._choose))
        self._settle_deletions(data, sides[1], sides[2])
        text = merge_lines(*texts)  # which also keeps the comments that my edits moved
        if text is None or not holds(text, data):
            text = rewritten(texts[2], data, keep_comments=True)
        identities = {name: identity for side in snapshots for name, identity in side.identities.items()}
        identities |= {name: identity for identity, name in names.items()}
        return Snapshot(text, identities).followed_by(text, {})

    def _names(self, base: Snapshot, *others: Snapshot) -> dict[object, str]:
        """Return the name that each member of `base` ends up with."""
        renamed = [{identity: name for name, identity in other.identities.items()} for other in others]
        names = {}
        for name, identity in base.identities.items():
            mine, theirs = (side.get(identity, name) for side in renamed)
            names[identity] = merge_values(name, mine, theirs, self._choose, (name, "name"))
        return names

    def _settle_deletions(self, data: dict[str, Any], mine: dict[str, Any], theirs: dict[str, Any]) -> None:
        """A member that one side deleted may have gained an edge on the other."""
        for section in MEMBER_SECTIONS:
            sides = [side.get(section) or {} for side in (mine, theirs)]
            for name in [name for name in {**sides[0], **sides[1]} if name not in members_of(data)]:
                without = copy.deepcopy(data)
                repoint(without, name, None)
                if without == data:
                    continue
                kept = self._choose((section, name), sides[0].get(name), sides[1].get(name))
                if kept is None:
                    repoint(data, name, None)
                else:
                    data[section] = {**(data.get(section) or {}), name: kept}

    def _choose(self, place: Place, mine: Any, theirs: Any) -> Any:
        title = " / ".join(place[1:] if place[0] in MEMBER_SECTIONS and place[1:] else place)
        conflict = Conflict(_digest(place, mine, theirs), title, _shown(mine), _shown(theirs))
        return mine if self._is_mine(conflict) else theirs

    def _is_mine(self, conflict: Conflict) -> bool:
        if self._choices is None:
            return True
        if conflict.id not in self._choices and conflict not in self.conflicts:
            self.conflicts.append(conflict)
        return self._choices.get(conflict.id) != "theirs"


def _with_names(snapshot: Snapshot, names: Mapping[object, str]) -> str:
    text = snapshot.text
    for old, identity in snapshot.identities.items():
        if (new := names.get(identity, old)) != old:
            data = data_of(text)
            if new in members_of(data):
                raise UsageError(f"Two members would be named {new!r}.")
            rename(data, old, new)
            text = rewritten(text, data, keep_comments=True)
    return text


def _members_in(text: str) -> dict[str, Any]:
    with suppress(TeamFileError):
        return members_of(data_of(text))
    return {}


def _renames_between(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str]:
    added = [name for name in after if name not in before]
    renamed = {}
    for old in [name for name in before if name not in after]:
        if new := next((name for name in added if after[name] == before[old]), None):
            renamed[old] = new
            added.remove(new)
    return renamed


def _shown(value: Any) -> str:
    if value is None:
        return "(removed)"
    return to_yaml(value) if isinstance(value, dict | list) else str(value)


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
