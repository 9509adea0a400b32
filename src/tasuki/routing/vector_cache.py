"""Embeddings of the programmer's own texts, kept on disk so that a restart need not compute them again."""

from __future__ import annotations

import hashlib
import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tasuki._utils.hub import cache_folder
from tasuki.routing.embedding import Embedder, Matrix

log = logging.getLogger("tasuki")

KEPT_FILES = 64


def embed_with_cache(embedder: Embedder, texts: Sequence[str]) -> Matrix:
    """Return the embeddings of `texts`, from the cache if this same list was embedded before."""
    key = hashlib.sha256(ascii((embedder.files, list(texts))).encode()).hexdigest()
    file = cache_folder() / "router" / f"{key}.npz"
    vectors = _load(file)
    if vectors is None:
        vectors = embedder.embed_all(texts)
        _save(file, vectors)
    return vectors


def _load(file: Path) -> Matrix | None:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            vectors: Matrix = arrays["vectors"]
            return vectors
    except Exception:  # missing or damaged: the archive has checksums, and fails in many ways
        return None


def _save(file: Path, vectors: Matrix) -> None:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # embeddings reveal the texts
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            np.savez(Path(scratch, file.name), vectors=vectors)
            Path(scratch, file.name).replace(file)
        for old in sorted(file.parent.glob("*.npz"), key=os.path.getmtime)[:-KEPT_FILES]:
            old.unlink(missing_ok=True)
    except OSError as error:
        log.warning("Embeddings cannot be cached (%s). Set TASUKI_CACHE_DIR to a writable folder.", error)
