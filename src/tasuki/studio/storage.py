"""Reading and replacing a team file's bytes."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
from pathlib import Path

from tasuki.errors import UsageError
from tasuki.teamfile.reading import MAX_SIZE


class File:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def read(self) -> bytes | None:
        """Return None if there is no such file."""
        try:
            with self.path.open("rb") as stream:
                return stream.read(MAX_SIZE + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None

    def replace(self, expected: bytes | None, text: str) -> bytes:
        """Replace the file in one step, keeping its encoding, line endings and mode. Return its bytes."""
        encoding = json.detect_encoding(expected or b"")
        ending = "\r\n" if "\r\n" in (expected or b"").decode(encoding, "replace") else "\n"
        data = text.replace("\n", ending).encode(encoding)
        target = self.path.resolve()
        partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        try:
            with partial.open("xb") as stream:
                if expected is not None:
                    shutil.copymode(target, partial)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            if self.read() != expected:
                raise UsageError(f"Not saved: {self.path.name} was changed just now. Save again.")
            partial.replace(target)
        except OSError as error:
            raise UsageError(
                f"Cannot save {self.path}: {error.strerror}. Your edits are still here."
            ) from None
        finally:
            partial.unlink(missing_ok=True)
        return data

    def keep_copy(self, text: str) -> Path:
        """Write `text` beside the file, and leave earlier copies as they are."""
        copies = (Path(f"{self.path}.unsaved{n if n > 1 else ''}") for n in itertools.count(1))
        copy = next(path for path in copies if not path.exists())
        try:
            copy.touch(0o600)  # the file may be private
            copy.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UsageError(f"Cannot keep your edits in {copy}: {error.strerror}.") from None
        return copy


def text_of(data: bytes) -> str | None:
    """`None` for what is too large or is not text, of which `teamfile.read` says more."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None
    return None if len(data) > MAX_SIZE else re.sub("\r\n?", "\n", text)
