"""Turn a folder of Llama-architecture safetensors into a GGUF file, with no torch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

Q8_0 = gguf.GGMLQuantizationType.Q8_0
FLOATS = {kind: gguf.GGMLQuantizationType[kind] for kind in ("BF16", "F16", "F32")}

# llama.cpp does not read a tokenizer's steps: it knows a fixed set of them, by name.
PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}


def check(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's config and tokenizer, or a `ValueError` that says why it cannot be converted."""
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] != "llama":
        raise ValueError(f"its architecture is {config['model_type']!r}, not 'llama'")
    if (
        config.get("rope_scaling")
        or config.get("rope_parameters", {}).get("rope_type", "default") != "default"
    ):
        raise ValueError("it uses RoPE scaling")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    if _steps(tokenizer) not in PRE_TOKENIZERS:
        raise ValueError("its tokenizer is not like SmolLM's or GPT-2's")
    return config, tokenizer


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` to `target`, at 8 bits a weight."""
    config, tokenizer = check(folder)
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    try:
        _add_shape(writer, config)
        _add_tokenizer(writer, folder, tokenizer, config["vocab_size"])
        _add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.setdefault("num_key_value_heads", heads))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _steps(tokenizer: dict[str, Any]) -> tuple[str, ...]:
    first = tokenizer["pre_tokenizer"] or {"pretokenizers": []}
    return tuple(step["type"] for step in first.get("pretokenizers", [first]))


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, tokenizer: dict[str, Any], size: int) -> None:
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[_steps(tokenizer)])
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    tensors = [
        item
        for file in sorted(folder.glob("*.safetensors"))
        for item in SafetensorsLocal(file).tensors.items()
    ]
    console = Console(stderr=True)
    for source, tensor in track(
        tensors, "", console=console, transient=True, disable=not console.is_terminal
    ):
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None or tensor.dtype not in FLOATS:
            raise ValueError(f"it has an unexpected tensor, {source} ({tensor.dtype})")
        weights = _floats(tensor)
        if heads := rotated.get(name.split(".")[-2]):
            weights = _interleave(weights, heads)
        if weights.ndim == 2 and weights.shape[1] % gguf.GGML_QUANT_SIZES[Q8_0][0] == 0:
            writer.add_tensor(name, gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)
        else:
            writer.add_tensor(name, weights)


def _floats(tensor: LocalTensor) -> NDArray[Any]:
    rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    return gguf.dequantize(rows, FLOATS[tensor.dtype])


def _interleave(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
