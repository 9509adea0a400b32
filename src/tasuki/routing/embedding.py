"""Texts as unit vectors, from a sentence-embedding model in ONNX format."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from tasuki._utils.hub import hub_path
from tasuki.errors import TeamError

Matrix = NDArray[np.float32]

MAX_TOKENS = 128
_MAX_CHARACTERS = 16 * MAX_TOKENS
_BULK_THREADS = 3
_BULK_CHUNK = 96
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "model.onnx", "onnx/model.onnx")
_loading = threading.Lock()


class Embedder:
    """One loaded model. Any number of threads may call it at once.

    An embedding is two unit vectors. The first is the mean of the tokens, as is usual. The second holds
    their extremes, which keep the one telling word that a mean dilutes.
    """

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        # ONNX Runtime reports usage to its maker unless told otherwise before it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool spins between calls, and one message is too small to share
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self.files = [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
            for file in (weights, tokenizer)
        ]

    def embed(self, text: str) -> Matrix:
        """Return the embedding of the first `MAX_TOKENS` tokens of `text`."""
        return _pooled(self.embed_tokens(text))

    def embed_tokens(self, text: str) -> Matrix:
        """Return a vector for each of the first `MAX_TOKENS` tokens of `text`."""
        return self._run(self._tokens(text))

    def embed_whole(self, text: str) -> Matrix | None:
        """Return the embedding of `text`, or `None` if it is too long to be read to its end."""
        tokens = self._tokens(text)
        return _pooled(self._run(tokens)) if len(tokens) < MAX_TOKENS else None

    def embed_all(self, texts: Sequence[str]) -> Matrix:
        """Return an embedding for each text. They run singly, because a batch is no faster."""
        rows: list[Matrix] = []
        with ThreadPoolExecutor(_BULK_THREADS, "tasuki-embedding") as pool:
            # In chunks, because the interpreter finishes all submitted work before it exits.
            for start in range(0, len(texts), _BULK_CHUNK):
                rows.extend(pool.map(self.embed, texts[start : start + _BULK_CHUNK]))
        return np.stack(rows)

    def _tokens(self, text: str) -> list[int]:
        start = text[:_MAX_CHARACTERS].encode(errors="replace").decode()  # the tokenizer rejects surrogates
        return list(self._tokenizer.encode(start).ids)

    def _run(self, tokens: list[int]) -> Matrix:
        ids = np.array([tokens], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output: Matrix = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return np.atleast_2d(output).astype(np.float32)  # some models pool their tokens themselves


def _pooled(tokens: Matrix) -> Matrix:
    return unit(np.stack([tokens.mean(axis=0), tokens.max(axis=0) + tokens.min(axis=0)]))


def unit(rows: Matrix) -> Matrix:
    """Return `rows`, each scaled to length 1."""
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def load_embedder(model: str) -> Embedder:
    """Return the model in a folder or on the Hugging Face Hub, loaded once in a process."""
    with _loading:
        return _load(model)


@cache
def _load(model: str) -> Embedder:
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute() or model.startswith("."):
        weights = next(filter(Path.exists, map(folder.joinpath, _WEIGHTS)), folder / "model.onnx")
        tokenizer = folder / "tokenizer.json"
    else:
        # This publisher's models come in 8 bits too, which is three times as fast.
        name = "onnx/model_quantized.onnx" if model.startswith("Xenova/") else "onnx/model.onnx"
        weights = hub_path(model, name, extra="router")
        tokenizer = hub_path(model, "tokenizer.json", extra="router")
    try:
        embedder = Embedder(weights, tokenizer)
        embedder.embed("hello")
    except ImportError:
        raise
    except Exception as error:  # both libraries raise direct subclasses of Exception
        raise TeamError(
            f"Cannot use the embedding model {model!r}. It must be a sentence-embedding model with "
            f"tokenizer.json, and model.onnx or onnx/model.onnx. The cause: {error}"
        ) from error
    return embedder
