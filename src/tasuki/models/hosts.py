"""The providers that a model's name can start with, and how each departs from its API."""

from __future__ import annotations

import os
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_GOOGLE_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif")


class Host(Struct, frozen=True, kw_only=True):
    """Where a provider lives and what it accepts. The defaults suit a Chat Completions lookalike."""

    api: Literal["chat", "responses", "anthropic", "gemini"] = "chat"
    url: str = ""
    url_variable: str = ""
    url_path: str = ""  # added to a URL that has no path of its own
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    needs_key: bool = True
    prices: str = ""  # the provider's id in genai-prices
    suggested: str = ""  # a good first model

    vendor: bool = False  # the API's own maker, so all of the API is there
    notes: bool = False  # takes system messages in mid-conversation
    alternates: bool = False  # user and assistant must take turns, the user first
    call_id: str = r"[!-~]{1,64}"
    forces: bool = True  # can be made to call a tool
    schemas: bool = True  # takes a JSON Schema for the output
    images: tuple[str, ...] = _IMAGES
    pdfs: bool = False
    stream_usage: bool = True  # takes `stream_options`
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning")  # sent back as they came
    needs_reasoning: bool = False  # a turn with calls must have `reasoning_content`
    think_tags: bool = False  # reasoning may open the text, between <think> tags


_OPENAI = Host(
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    prices="openai",
    vendor=True,
    notes=True,
    pdfs=True,
)
_AZURE = replace(
    _OPENAI,
    url="",
    url_variable="AZURE_OPENAI_ENDPOINT",
    url_path="/openai/v1",
    key_variables=("AZURE_OPENAI_API_KEY",),
    key_header="api-key",
    prices="azure",
)


def _cloud(name: str, url: str) -> Host:
    return Host(url=url, key_variables=(f"{name.upper()}_API_KEY",), prices=name, think_tags=True)


def _self_hosted(name: str, port: int, url_variable: str) -> Host:
    """Its chat template comes with the model, so assume the strictest."""
    return Host(
        url=f"http://localhost:{port}",
        url_variable=url_variable,
        url_path="/v1",
        key_variables=(f"{name}_API_KEY",),
        needs_key=False,
        alternates=True,
        think_tags=True,
    )


HOSTS: dict[str, Host] = {
    "openai": replace(_OPENAI, api="responses", suggested="gpt-5.5"),
    "openai-chat": _OPENAI,
    "anthropic": Host(
        api="anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        key_header="x-api-key",
        prices="anthropic",
        suggested="claude-sonnet-5-5",
        call_id=r"[A-Za-z0-9_-]{1,64}",
        pdfs=True,
    ),
    "google": Host(
        api="gemini",
        url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_header="x-goog-api-key",
        prices="google",
        suggested="gemini-3.8-flash",
        images=_GOOGLE_IMAGES,
        pdfs=True,
    ),
    "vertex": Host(
        api="gemini", url_variable="GOOGLE_VERTEX_BASE_URL", images=_GOOGLE_IMAGES, prices="google", pdfs=True
    ),
    "azure": replace(_AZURE, api="responses"),
    "azure-chat": replace(_AZURE, call_id=r"[!-~]{1,40}"),
    "openrouter": replace(
        _cloud("openrouter", "https://openrouter.ai/api/v1"),
        suggested="openai/gpt-5.5",
        call_id=r"[A-Za-z0-9_-]{1,40}",
        pdfs=True,
        reasoning_fields=("reasoning_details",),
    ),
    "groq": replace(
        _cloud("groq", "https://api.groq.com/openai/v1"),
        suggested="openai/gpt-oss-120b",
        notes=True,
        schemas=False,
        reasoning_fields=(),
    ),
    "mistral": replace(
        _cloud("mistral", "https://api.mistral.ai/v1"),
        suggested="mistral-small-latest",
        alternates=True,
        call_id=r"[A-Za-z0-9]{9}",
        stream_usage=False,
        reasoning_fields=("thinking",),
    ),
    "deepseek": replace(
        _cloud("deepseek", "https://api.deepseek.com"),
        suggested="deepseek-v4-flash",
        notes=True,
        forces=False,
        schemas=False,
        images=(),
        needs_reasoning=True,
    ),
    "ollama": replace(_self_hosted("OLLAMA", 11434, "OLLAMA_BASE_URL"), forces=False),
    "vllm": _self_hosted("VLLM", 8000, "VLLM_BASE_URL"),
    "llamacpp": _self_hosted("LLAMA", 8080, "LLAMACPP_BASE_URL"),
}


def dialect(provider: str, model: str, url: str) -> Host:
    """The row that says how to talk to `model` at `url`. OpenAI's APIs are served by many others."""
    host = HOSTS[provider]
    if not provider.startswith("openai") or url.startswith(host.url):
        return host
    for known in HOSTS.values():
        if known.needs_key and known.api == "chat" and known.url and url.startswith(known.url):
            return replace(known, api=host.api)
    if ".azure.com" in url or re.match(r"(ft:|openai/)?(gpt-\d|o\d|chatgpt|codex)", model):
        return host
    return Host(api=host.api, alternates=True, pdfs=True)


def default_model() -> str | None:
    """A current model of the first provider whose key is in the environment."""
    for provider, host in HOSTS.items():
        if host.suggested and any(os.environ.get(variable) for variable in host.key_variables):
            return f"{provider}:{host.suggested}"
    return None
