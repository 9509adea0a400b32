"""A router's fit for one set of routes, and its cache on disk. All of this blocks."""

from __future__ import annotations

import hashlib
import logging
import os
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np

from tasuki._utils.hub import cache_folder
from tasuki.routing.classifier import Classifier, fit
from tasuki.routing.embedding import MAX_TOKENS, Embedder, load_embedder
from tasuki.routing.training_data import Lesson

log = logging.getLogger("tasuki")

METHOD = 1
"""Raise this with any change to how texts are embedded, fitted or scored: it retires cached fits."""

KEPT_FITS = 64


class Fitted:
    """Learns `lessons`, or reads what was learnt from the same ones before."""

    def __init__(self, model: str, lessons: Sequence[Lesson]) -> None:
        self._embedder = load_embedder(model)
        background = files(__package__).joinpath("background.txt").read_text("utf-8").splitlines()
        key = hashlib.sha256(ascii((METHOD, self._embedder.version, background, lessons)).encode())
        folder = cache_folder()
        file = folder / "router" / f"{key.hexdigest()}.npz"
        if (classifier := _load(file)) is None:
            classifier = _learn(self._embedder, lessons, background)
            _save(file, classifier)
        self._classifier = classifier

    def predict(self, message: str) -> tuple[int, float]:
        """The index of the likeliest route, and the confidence in it."""
        tokens = self._embedder.tokens(message)
        if len(tokens) == MAX_TOKENS:  # what it asks for may be in the part that was cut
            return 0, -1.0
        return self._classifier.predict(self._embedder.embed([tokens])[0])


def _learn(embedder: Embedder, lessons: Sequence[Lesson], background: Sequence[str]) -> Classifier:
    texts, labels, trials = zip(*lessons, strict=True)
    log.info("The router is learning from %d texts.", len(texts))
    vectors = embedder.embed([embedder.tokens(text) for text in (*texts, *background)])
    return fit(vectors[: len(texts)], np.array(labels), np.array(trials), vectors[len(texts) :])


def _load(file: Path) -> Classifier | None:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            return Classifier(**arrays)
    except Exception:  # missing or damaged: the archive has checksums, and fails in many ways
        return None


def _save(file: Path, classifier: Classifier) -> None:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # embeddings reveal the texts
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            np.savez(Path(scratch, file.name), **classifier._asdict())
            Path(scratch, file.name).replace(file)
        for old in sorted(file.parent.glob("*.npz"), key=os.path.getmtime)[:-KEPT_FITS]:
            old.unlink(missing_ok=True)
    except OSError as error:
        log.warning("The router cannot cache its fit (%s). Set TASUKI_CACHE_DIR to a writable folder.", error)
