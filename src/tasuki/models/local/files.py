"""From what follows `local:` to a GGUF file on disk."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tasuki._utils.hub import cache_folder, hub_path
from tasuki.errors import MissingExtra, ModelError

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(?:/(?P<file>.+\.gguf))?", re.IGNORECASE)
# A repository of GGUF files holds many sizes of one model. These are the usual choices, best first.
SIZES = ("Q4_K_M", "Q8_0", "Q4_0")
MODEL_FILES = ("*config.json", "tokenizer.json", "*.jinja", "*.safetensors")


def gguf_path(name: str = "") -> Path:
    """Return the GGUF file for `local:NAME`. The first call blocks while it downloads and converts."""
    name = name or DEFAULT_MODEL
    path = Path(name).expanduser().absolute()
    if not path.exists():
        path = _download(name)
    if path.is_file():
        return path
    if any(path.glob("*.safetensors")):
        return _converted(path, name)
    raise ModelError(f"{name!r} holds no safetensors. If it holds a GGUF file, name it: '{name}/FILE.gguf'.")


def _download(name: str) -> Path:
    match = HUB_NAME.fullmatch(name)
    if not match or match["repo"].lower().endswith(".gguf"):
        raise ModelError(
            f"There is no file or folder {name!r}. After 'local:', give a GGUF file, a model's folder, "
            "or a name on the Hugging Face Hub: 'owner/model' or 'owner/model/file.gguf'."
        )
    repo = match["repo"]
    if match["file"]:
        return hub_path(repo, match["file"], extra="local")
    if "gguf" in repo.lower():
        return _download_usual_size(repo)
    # The small files come first, so that gigabytes are not fetched for a model that cannot be used.
    folder = hub_path(repo, ["config.json", "tokenizer.json"], extra="local")
    if not any(folder.glob("*.safetensors")):
        with _converting(name):
            from tasuki.models.local.convert import check

            check(folder)
    return hub_path(repo, MODEL_FILES, extra="local")


def _download_usual_size(repo: str) -> Path:
    for size in SIZES:
        patterns = [f"*{size}.gguf", f"*{size.lower()}.gguf"]
        folder = hub_path(repo, patterns, extra="local")
        for file in sorted(file for pattern in patterns for file in folder.rglob(pattern)):
            if not file.name.startswith("mmproj"):  # a vision model's projector, not the model
                return file
    raise ModelError(f"{repo!r} has no {' or '.join(SIZES)} file. Name one: 'local:{repo}/FILE.gguf'.")


def _converted(folder: Path, name: str) -> Path:
    cache = cache_folder() / "models"
    target = cache / f"{Path(name).name}-{_fingerprint(folder)}.gguf"
    if target.exists():
        return target
    with _converting(name):
        from filelock import FileLock

        from tasuki.models.local.convert import convert

        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another process may have written it while this one waited
                print(f"Converting {name} to GGUF (only this once)...", file=sys.stderr)
                partial = target.with_suffix(".partial")
                try:
                    convert(folder, partial)
                    partial.replace(target)
                finally:
                    partial.unlink(missing_ok=True)
    return target


def _fingerprint(folder: Path) -> str:
    """Return a digest that changes when the model does, without reading its weights."""
    files = sorted(file for pattern in MODEL_FILES for file in folder.glob(pattern))
    facts = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


@contextmanager
def _converting(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra("The embedded model", "local") from error
    except (FileNotFoundError, KeyError, ValueError) as error:
        cause = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"Cannot convert {name!r}: {cause}. Name a GGUF build of it instead; most models have one."
        ) from error
    except OSError as error:
        raise ModelError(
            f"Cannot store the converted {name!r}: {error}. Set TASUKI_CACHE_DIR to another folder."
        ) from error
