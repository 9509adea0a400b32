"""A team file with the edits that are not saved yet."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from tasuki.errors import UsageError
from tasuki.studio.catalog import Allowed
from tasuki.studio.edits import Edit, Editor
from tasuki.studio.storage import File, text_of
from tasuki.studio.tool_edits import Shelf
from tasuki.studio.versions import Conflict, Merge, Side, Snapshot, Version
from tasuki.studio.yaml_edit import data_of, holds
from tasuki.teamfile import TeamFileError, parse, read
from tasuki.teamfile.modules import folder_of
from tasuki.teamfile.schemas import is_import_path
from tasuki.teamfile.spec import VERSION

MAX_UNDO = 200

_BLANK = f"version: {VERSION}\n"


class Step(NamedTuple):
    """A change that can be undone."""

    before: Snapshot
    after: Snapshot


class Draft:
    """The file is the truth: `sync` merges a change made outside with the edits, unless the two conflict.

    A file that does not exist is an empty team, which the first save writes.

    Args:
        modules: Python modules that the page may add to the file's own. They are imported at once.

    Attributes:
        conflicts: What `resolve` must settle before the file's change can be taken up.
        set_aside: The name of the copy that holds the edits which last gave way to the file.
    """

    version: Version
    _on_disk: bytes | None

    def __init__(self, path: str | os.PathLike[str], modules: Iterable[str] = ()) -> None:
        self._file = File(path)
        self.path = self._file.path
        self.earlier: deque[Step] = deque(maxlen=MAX_UNDO)
        self.later: deque[Step] = deque()
        self.conflicts: list[Conflict] = []
        self.set_aside = ""
        self._allowed = Allowed(tuple(modules))
        self._granted: frozenset[str] = frozenset()
        self._saved = Snapshot(_BLANK)
        self._choices: dict[str, Side] = {}
        self._compared: tuple[bytes | None, Version] | None = None  # what `conflicts` are between
        self._shelf: Shelf = {}
        for module in self._allowed.modules:
            folder_of(self.path.absolute()).module(module)
        self._load(self._file.read())

    @property
    def unsaved(self) -> bool:
        return self.version.text != self._saved.text

    def sync(self) -> None:
        on_disk = self._file.read()
        if on_disk is None and self._on_disk is not None:  # deleted, so what is shown is the only copy
            self._on_disk = None
            self._saved = Snapshot(_BLANK)
        if on_disk == self._on_disk:
            self._forget_conflicts()
        elif not self.unsaved or (on_disk and text_of(on_disk) == self.version.text):
            self._load(on_disk)
        elif self._compared != (on_disk, self.version):
            self._merge(on_disk)

    def resolve(self, choices: Mapping[str, Side]) -> None:
        """Settle conflicts, by their ids. A choice between values that have since changed is ignored."""
        self._choices |= choices
        self._compared = None
        try:
            self.sync()
        except UsageError:
            self._forget_conflicts()  # so that they are asked again
            raise

    def edit(self, edit: Edit) -> str:
        """Make an edit, or raise `UsageError` and change nothing. Gives the id of what it leaves selected."""
        self.sync()
        if not self.version.document:
            raise UsageError(f"Fix {self.path.name} first. {self.version.problem}")
        before = self.version.snapshot
        try:
            editor = Editor(self.version, self.version.document, self._shelf)
            subject = editor.apply(edit)
            text = editor.text()
            if text != before.text:
                self._adopt(before.followed_by(self._as_it_was(text), editor.renamed))
                self._record(before)
        except TeamFileError as error:
            raise UsageError(" ".join(problem.message for problem in error.problems)) from None
        return subject

    def undo(self) -> None:
        self._step_back(self.earlier, self.later)

    def redo(self) -> None:
        self._step_back(self.later, self.earlier)

    def revert(self) -> None:
        """Load the file as it is now. The edits go to a copy beside it, and undo brings them back."""
        mine = self.version.snapshot
        was_unsaved = self.unsaved
        if was_unsaved:
            self.set_aside = self._file.keep_copy(mine.text).name
        self._load(self._file.read())
        if was_unsaved:
            self._record(mine)

    def save(self) -> None:
        self.sync()
        if self.conflicts:
            raise UsageError(f"Not saved: {self.path.name} has changes that conflict with yours.")
        if self.unsaved:
            self._on_disk = self._file.replace(self._on_disk, self.version.text)
            self._saved = self.version.snapshot
            self.set_aside = ""

    def rescue(self) -> os.PathLike[str] | None:
        """Write any unsaved edits beside the file, and give that copy's path."""
        return self._file.keep_copy(self.version.text) if self.unsaved else None

    def _merge(self, on_disk: bytes | None) -> None:
        mine = self.version
        theirs = self._version_of(on_disk)
        check = partial(self._check, granted=theirs.document.grants if theirs.document else self._granted)
        merge = partial(Merge, self._saved, mine.snapshot, theirs.snapshot, check)
        merged = merge(self._choices)
        self.conflicts = merged.conflicts
        self._compared = (on_disk, mine)
        if merged.conflicts:
            return
        result = merged.result
        all_mine = merge().result if self._choices else result
        if result.text != theirs.text:
            check(result.text)  # all of my side may have been chosen, with an import that the file dropped
        if result.text != all_mine.text:
            self.set_aside = self._file.keep_copy(all_mine.text).name
        self._load(on_disk, theirs)
        if result.text != theirs.text:
            self._adopt(result)
        if result.text != all_mine.text:
            self._record(all_mine)

    def _step_back(self, source: deque[Step], other: deque[Step]) -> None:
        """Take back a step, and keep what the file has brought since."""
        self.sync()
        if not source:
            return
        now = self.version.snapshot
        before, after = source[-1]
        if now.text != after.text:
            before = Merge(after, before, now, partial(self._check, granted=self._granted)).result
        if before.text == self._saved.text:  # which need not be readable
            self.version = self._version_of(self._on_disk)
        else:
            self._adopt(before)
        source.pop()
        other.append(Step(now, self.version.snapshot))

    def _record(self, before: Snapshot) -> None:
        self.earlier.append(Step(before, self.version.snapshot))
        self.later.clear()

    def _as_it_was(self, text: str) -> str:
        """An edit that reverses the last one brings back its very text, with its style and comments."""
        if self.earlier and self.earlier[-1].after.text == self.version.text:
            former = self.earlier[-1].before.text
            if holds(former, data_of(text)):
                return former
        return text

    def _adopt(self, snapshot: Snapshot) -> None:
        """Every text that comes from the page passes here, before anything imports what it names."""
        version = Version(snapshot, self.path, self._allowed)
        document = version.document or parse(snapshot.text, self.path)  # which raises the reason
        self._refuse_reach(document.grants - self._granted)
        self.version = version

    def _check(self, text: str, granted: frozenset[str]) -> None:
        self._refuse_reach(parse(text, self.path).grants - granted)

    def _refuse_reach(self, grants: frozenset[str]) -> None:
        if gained := grants - {f"import {module}" for module in self._allowed.modules}:
            raise UsageError(f"The studio cannot {min(gained)}. Only the team file may ask for that.")

    def _load(self, on_disk: bytes | None, version: Version | None = None) -> None:
        self.version = version or self._version_of(on_disk)
        self._on_disk = on_disk
        self._saved = self.version.snapshot
        self._forget_conflicts()
        if document := self.version.document:  # a file that cannot be read has withdrawn nothing
            self._granted = document.grants
            used = (str(tool.use) for agent in document.spec.agents.values() for tool in agent.tools)
            self._allowed = self._allowed._replace(tools=tuple(filter(is_import_path, used)))
            self.version.allowed = self._allowed

    def _version_of(self, on_disk: bytes | None) -> Version:
        text = text_of(on_disk or b"")
        if text is not None and not text.strip():
            text = _BLANK
        version = Version(self._saved.followed_by(text or ""), self.path, self._allowed)
        if text is None:
            try:
                read(self.path)
            except TeamFileError as error:
                version.problem = str(error)
        return version

    def _forget_conflicts(self) -> None:
        self.conflicts = []
        self._choices = {}
        self._compared = None
