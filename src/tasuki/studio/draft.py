"""A team file with the edits that are not saved yet."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
from collections import deque
from functools import cached_property
from pathlib import Path

from tasuki.errors import UsageError
from tasuki.studio.drawing import picture_of_file
from tasuki.studio.edits import Delete, Edit, Editor
from tasuki.studio.picture import Picture
from tasuki.studio.yaml_edit import data_of, rewritten
from tasuki.teamfile import Document, TeamFileError, parse, read
from tasuki.teamfile.reading import MAX_SIZE
from tasuki.teamfile.spec import VERSION

MAX_UNDO = 200

_BLANK = f"version: {VERSION}\n"


class Version:
    """One state of the file's text. If it cannot be read as a team, `problem` says why."""

    def __init__(self, text: str, path: Path) -> None:
        self.text, self.problem = text, ""
        self.document: Document | None = None
        try:
            self.document = parse(text, path)
        except TeamFileError as error:
            self.problem = str(error)

    @cached_property
    def picture(self) -> Picture:
        """Drawing it imports the modules that it names."""
        return picture_of_file(self.document) if self.document else Picture()


class Draft:
    """The file is the truth: `sync` takes up a change made outside, unless that would lose edits.

    A file that does not exist is an empty team, which the first save writes.
    """

    version: Version
    conflict: bool
    _on_disk: bytes | None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.earlier: deque[str] = deque(maxlen=MAX_UNDO)
        self.later: list[str] = []
        self._granted: frozenset[str] = frozenset()
        self._set_aside: str | None = None  # the edits over which the file was last loaded
        self._load()

    @property
    def unsaved(self) -> bool:
        return self.version.text != self._saved

    def sync(self) -> None:
        on_disk = self._read()
        if on_disk is None and self._on_disk is not None:  # deleted, so what is shown is the only copy
            self._on_disk, self._saved = None, _BLANK
        self.conflict = on_disk != self._on_disk
        if self.conflict and (not self.unsaved or (on_disk and _text_of(on_disk) == self.version.text)):
            self.earlier = deque([text for text in self.earlier if text == self._set_aside][-1:], MAX_UNDO)
            self.later.clear()
            self._load()

    def edit(self, edit: Edit) -> str:
        """Make an edit, or raise `UsageError` and change nothing. Gives the id of what it leaves selected."""
        self.sync()
        version = self.version
        if not version.document:
            raise UsageError(f"Mend {self.path.name} first. {version.problem}")
        try:
            editor = Editor(data_of(version.text), version.document, version.picture)
            subject = editor.apply(edit)
            text = rewritten(version.text, editor.data, keep_comments=not isinstance(edit, Delete))
            if text != version.text:
                self._adopt(text)
                self.earlier.append(version.text)
                self.later.clear()
        except TeamFileError as error:
            raise UsageError(" ".join(problem.message for problem in error.problems)) from None
        return subject

    def undo(self) -> None:
        self._step(self.earlier, self.later)

    def redo(self) -> None:
        self._step(self.later, self.earlier)

    def revert(self) -> None:
        """Load the file as it is now. Until the next save, undo brings the edits back."""
        if self.unsaved:
            self._set_aside = self.version.text
            self.earlier.append(self.version.text)
        self.later.clear()
        self._load()

    def save(self) -> None:
        """Replace the file in one step, keeping its encoding, its line endings and its permissions."""
        self.sync()
        if not self.unsaved:
            return
        before, target = self._on_disk or b"", self.path.resolve()
        encoding = json.detect_encoding(before)
        ending = "\r\n" if "\r\n" in before.decode(encoding, "replace") else "\n"
        data = self.version.text.replace("\n", ending).encode(encoding)
        partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        try:
            with partial.open("xb") as stream:
                if self._on_disk is not None:
                    shutil.copymode(target, partial)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if self._read() != self._on_disk:
                raise UsageError(f"Not saved: {self.path.name} was changed outside the studio.")
            partial.replace(target)
        except OSError as error:
            raise UsageError(
                f"Cannot save {self.path}: {error.strerror}. Your edits are still here."
            ) from None
        finally:
            partial.unlink(missing_ok=True)
        self._on_disk, self._saved, self._set_aside = data, self.version.text, None

    def rescue(self) -> Path | None:
        """Write any unsaved edits beside the file, and give that copy's path."""
        if not self.unsaved:
            return None
        endings = (f".unsaved{n if n > 1 else ''}" for n in itertools.count(1))  # an earlier copy stays
        copy = next(path for end in endings if not (path := Path(f"{self.path}{end}")).exists())
        copy.touch(0o600)  # the file may be private
        copy.write_text(self.version.text, encoding="utf-8")
        return copy

    def _step(self, source: deque[str] | list[str], other: deque[str] | list[str]) -> None:
        self.sync()
        if source:
            text = self.version.text
            self._adopt(source[-1])
            source.pop()
            other.append(text)

    def _adopt(self, text: str) -> None:
        """Every text that comes from the page passes here, before anything imports what it names."""
        version = Version(text, self.path)
        document = version.document or parse(text, self.path)  # which raises the reason
        if gained := document.grants - self._granted:
            raise UsageError(f"The studio cannot {min(gained)}. Only the team file may ask for that.")
        self.version = version

    def _load(self) -> None:
        self._on_disk, self.conflict = self._read(), False
        text = _text_of(self._on_disk or b"")
        self.version = Version(_BLANK if text is not None and not text.strip() else text or "", self.path)
        if text is None:
            try:
                read(self.path)
            except TeamFileError as error:
                self.version.problem = str(error)
        self._saved = self.version.text
        if self.version.document:  # a file that cannot be read has withdrawn nothing
            self._granted = self.version.document.grants

    def _read(self) -> bytes | None:
        try:
            with self.path.open("rb") as stream:
                return stream.read(MAX_SIZE + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None


def _text_of(data: bytes) -> str | None:
    """`None` for what is too large or is not text, of which `teamfile.read` says more."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None
    return None if len(data) > MAX_SIZE else re.sub("\r\n?", "\n", text)
