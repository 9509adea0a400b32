"""The embedded model: llama.cpp in this process, with no key and no server to start."""

from tasuki.models.local.files import DEFAULT_MODEL, gguf_path
from tasuki.models.local.model import LocalModel

__all__ = ["DEFAULT_MODEL", "LocalModel", "gguf_path"]
