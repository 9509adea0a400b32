"""Convert a folder of safetensors to a GGUF file, without torch."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

Json = dict[str, Any]

Q8_0 = gguf.GGMLQuantizationType.Q8_0
FLOATS = {kind: gguf.GGMLQuantizationType[kind] for kind in ("BF16", "F16", "F32")}

# By the config's `model_type`. Granite 4 calls itself a hybrid even where every layer is plain attention.
ARCHITECTURES = {"llama": "llama", "granite": "granite", "granitemoehybrid": "granite", "smollm3": "smollm3"}

# llama.cpp does not read a tokenizer's steps: it knows a fixed set of them, by name.
GPT4_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PRE_TOKENIZERS = {
    ("Digits", "ByteLevel"): "smollm",
    ("ByteLevel",): "gpt-2",
    (GPT4_SPLIT, "ByteLevel"): "dbrx",
}

# SmolLM3's own template leaves out tool calls, so llama.cpp can neither parse nor replay them.
CHAT_TEMPLATES = {"smollm3": Path(__file__).with_name("smollm3.jinja")}


def check(folder: Path) -> tuple[Json, Json]:
    """Return the model's config and tokenizer, or raise a `ValueError` if it cannot be converted."""
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] not in ARCHITECTURES:
        raise ValueError(f"its architecture is {config['model_type']!r}, not Llama, Granite or SmolLM3")
    if config.get("num_local_experts") or "mamba" in config.get("layer_types", ()):
        raise ValueError("it has experts or Mamba layers")
    rope_type = config.get("rope_parameters", {}).get("rope_type", "default")
    if config.get("rope_scaling") or rope_type != "default":
        raise ValueError("it uses RoPE scaling")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    if _pre_tokenizer_steps(tokenizer) not in PRE_TOKENIZERS:
        raise ValueError("its tokenizer is not like Granite's, SmolLM's or GPT-2's")
    return config, tokenizer


def convert(folder: Path, target: Path) -> None:
    """Write the model in `folder` to `target`, at 8 bits a weight."""
    config, tokenizer = check(folder)
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    architecture = ARCHITECTURES[config["model_type"]]
    writer = gguf.GGUFWriter(target, architecture, use_temp_file=True)
    try:
        _add_shape(writer, config)
        if architecture == "granite":
            _add_multipliers(writer, config)
        _add_vocabulary(writer, tokenizer, config["vocab_size"])
        _add_chat_format(writer, folder, config)
        _add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_multipliers(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _pre_tokenizer_steps(tokenizer: Json) -> tuple[str, ...]:
    """Name each step by its regular expression if it has one, else by its type."""
    first = tokenizer["pre_tokenizer"] or {"pretokenizers": []}
    steps = first.get("pretokenizers", [first])
    return tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps)


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: Json, size: int) -> None:
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = text
        kinds[index] = gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[_pre_tokenizer_steps(tokenizer)])
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)


def _add_chat_format(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    """Add the merges, the special tokens and the chat template."""
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=config["vocab_size"])
    if config["model_type"] in CHAT_TEMPLATES:
        special.chat_template = CHAT_TEMPLATES[config["model_type"]].read_text(encoding="utf-8")
    special.add_to_gguf(writer, quiet=True)


def _add_weights(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    # All three architectures name their tensors as Llama does.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for source, weights in _read_weights(folder):
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"it has an unexpected tensor, {source}")
        heads = rotated.get(name.split(".")[-2])
        _add_tensor(writer, name, _interleave(weights, heads) if heads else weights)


def _add_tensor(writer: gguf.GGUFWriter, name: str, weights: NDArray[Any]) -> None:
    block_size, _ = gguf.GGML_QUANT_SIZES[Q8_0]
    if weights.ndim == 2 and weights.shape[1] % block_size == 0:
        writer.add_tensor(name, gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)
    else:
        writer.add_tensor(name, weights)


def _read_weights(folder: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each tensor under Llama's name for it, showing progress on a terminal."""
    files = sorted(folder.glob("*.safetensors"))
    tensors = [item for file in files for item in SafetensorsLocal(file).tensors.items()]
    console = Console(stderr=True)
    for name, tensor in track(tensors, "", console=console, transient=True, disable=not console.is_terminal):
        weights = _floats(name, tensor)
        if "shared_mlp.input_linear" in name:  # Granite 4 stacks two matrices in one
            gate, up = np.split(weights, 2)
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def _floats(name: str, tensor: LocalTensor) -> NDArray[Any]:
    if tensor.dtype not in FLOATS:
        raise ValueError(f"its tensor {name} holds {tensor.dtype}, not floats")
    rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    return gguf.dequantize(rows, FLOATS[tensor.dtype])


def _interleave(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder rows for RoPE: Transformers rotates a head's two halves, and llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
