"""One codec for each API."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tasuki.models.hosts import HOSTS, Host, dialect

if TYPE_CHECKING:
    from tasuki.models.providers.codec import Codec
    from tasuki.models.settings import Settings

_CODECS = {
    "chat": ("openai_chat", "ChatCodec"),
    "responses": ("openai_responses", "ResponsesCodec"),
    "anthropic": ("anthropic", "AnthropicCodec"),
    "gemini": ("gemini", "GeminiCodec"),
}


def locate(name: str, settings: Settings, base_url: str = "", client: Any = None) -> tuple[Host, str, Codec]:
    """Return a model's provider, its address and its codec, as the environment is now."""
    provider, _, model = name.partition(":")
    if provider == "google" and _wants_vertex(settings):
        provider = "vertex"
    host = HOSTS[provider]
    url = str(client.base_url) if client else base_url or os.environ.get(host.url_variable) or host.url
    module, class_name = _CODECS[host.api]
    codec_type = getattr(import_module(f"{__name__}.{module}"), class_name)
    return (
        host,
        url,
        codec_type(name, dialect(provider, model, url, like=settings.like, client=client), settings),
    )


def _wants_vertex(settings: Settings) -> bool:
    """The newer variable wins, as in Google's SDK."""
    if settings.project or settings.location or settings.credentials:
        return True
    switch = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE") or os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
    return switch.lower() in ("1", "true")
