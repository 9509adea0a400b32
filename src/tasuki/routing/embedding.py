"""Texts as unit vectors, from a sentence-embedding model in ONNX format."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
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
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "model.onnx", "onnx/model.onnx")
_loading = threading.Lock()


class Embedder:
    """One loaded model. Any number of threads may call it at once."""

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
        self.version = [
            (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
            for file in (weights, tokenizer)
        ]

    def tokens(self, text: str) -> list[int]:
        """The first `MAX_TOKENS` tokens of `text`."""
        start = text[:_MAX_CHARACTERS].encode(errors="replace").decode()  # the tokenizer rejects surrogates
        return list(self._tokenizer.encode(start).ids)

    def embed(self, texts: Sequence[list[int]]) -> Matrix:
        """A row for each list of tokens. They run singly: a batch would share its quantisation scales."""
        return unit(np.stack([self._run(tokens) for tokens in texts]))

    def _run(self, tokens: list[int]) -> Matrix:
        ids = np.array([tokens], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output: Matrix = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return output.mean(axis=0, dtype=np.float32) if output.ndim == 2 else output


def unit(rows: Matrix) -> Matrix:
    """`rows`, each scaled to length 1."""
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def load_embedder(model: str) -> Embedder:
    """The model in a folder or on the Hugging Face Hub, loaded once in a process."""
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
        embedder.embed([embedder.tokens("hello")])
    except ImportError:
        raise
    except Exception as error:  # both libraries raise direct subclasses of Exception
        raise TeamError(
            f"The router cannot use the model {model!r}. It needs a sentence-embedding model with "
            f"tokenizer.json, and model.onnx or onnx/model.onnx. The cause: {error}"
        ) from error
    return embedder
