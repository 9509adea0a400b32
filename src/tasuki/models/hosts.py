"""The providers that a model's name can start with: where each is, and how it departs from its API."""

from __future__ import annotations

import os
import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class Host(Struct, frozen=True, kw_only=True):
    """A provider's address, sign-in and dialect. The abilities of its models are in `profiles`."""

    name: str
    api: Literal["chat", "responses", "anthropic", "gemini"] = "chat"
    url: str = ""
    url_variable: str = ""
    url_path: str = ""  # added to a URL that has no path of its own
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    needs_key: bool = True
    prices: str = ""  # the provider's id in genai-prices
    suggested: str = ""  # a good first model

    vendor: bool = False  # OpenAI itself or Azure, rather than a server that imitates them
    call_id: str = r"[!-~]{1,64}"
    needs_reasoning: bool = False  # a turn with calls must have `reasoning_content`


_OPENAI = Host(
    name="openai-chat",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    prices="openai",
    vendor=True,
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


def _cloud(name: str, url: str, suggested: str) -> Host:
    key_variables = (f"{name.upper()}_API_KEY",)
    return Host(name=name, url=url, key_variables=key_variables, prices=name, suggested=suggested)


def _self_hosted(name: str, port: int, key_variable: str) -> Host:
    return Host(
        name=name,
        url=f"http://localhost:{port}",
        url_variable=f"{name.upper()}_BASE_URL",
        url_path="/v1",
        key_variables=(key_variable,),
        needs_key=False,
    )


_HOSTS = (
    replace(_OPENAI, name="openai", api="responses", suggested="gpt-5.5"),
    _OPENAI,
    Host(
        name="anthropic",
        api="anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        key_header="x-api-key",
        prices="anthropic",
        suggested="claude-sonnet-5-5",
        call_id=r"[A-Za-z0-9_-]{1,64}",
    ),
    Host(
        name="google",
        api="gemini",
        url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_header="x-goog-api-key",
        prices="google",
        suggested="gemini-3.8-flash",
    ),
    Host(name="vertex", api="gemini", url_variable="GOOGLE_VERTEX_BASE_URL", prices="google"),
    replace(_AZURE, name="azure", api="responses"),
    replace(_AZURE, name="azure-chat", call_id=r"[!-~]{1,40}"),
    replace(
        _cloud("openrouter", "https://openrouter.ai/api/v1", "openai/gpt-5.5"), call_id=r"[A-Za-z0-9_-]{1,40}"
    ),
    _cloud("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
    replace(
        _cloud("mistral", "https://api.mistral.ai/v1", "mistral-small-latest"), call_id=r"[A-Za-z0-9]{9}"
    ),
    replace(_cloud("deepseek", "https://api.deepseek.com", "deepseek-v4-flash"), needs_reasoning=True),
    _self_hosted("ollama", 11434, "OLLAMA_API_KEY"),
    _self_hosted("vllm", 8000, "VLLM_API_KEY"),
    _self_hosted("llamacpp", 8080, "LLAMA_API_KEY"),
)
HOSTS: dict[str, Host] = {host.name: host for host in _HOSTS}


def dialect(provider: str, model: str, url: str, *, like: str = "", client: object = None) -> Host:
    """Return the host that really serves `model` at `url`. Many serve OpenAI's and Anthropic's APIs."""
    host = HOSTS[provider]
    if provider == "anthropic":
        return _claude_platform(host, model, client)
    if not provider.startswith("openai") or url.startswith(host.url):
        return host
    for known in HOSTS.values():
        if known.needs_key and known.api == "chat" and known.url and url.startswith(known.url):
            return replace(known, api=host.api)
    original, _, original_model = like.partition(":")
    if ".azure.com" in url or re.match(r"(ft:|openai/)?(gpt-\d|o\d|chatgpt|codex)", original_model or model):
        return host
    if like and HOSTS[original].api == "chat" and not HOSTS[original].vendor:
        # A gateway speaks the original's dialect, but must not be sent the original's key.
        return replace(HOSTS[original], api=host.api, key_variables=())
    return Host(name="compatible", api=host.api)


def _claude_platform(host: Host, model: str, client: object) -> Host:
    client_types = " ".join(kind.__name__ for kind in type(client).__mro__)
    if "Bedrock" in client_types or re.search(r"anthropic\.|^arn:", model):
        return replace(host, name="bedrock")
    if "Vertex" in client_types:
        return replace(host, name="anthropic-vertex")
    return host


def default_model() -> str | None:
    """Return a current model of the first provider whose key is in the environment."""
    for provider, host in HOSTS.items():
        if host.suggested and any(os.environ.get(variable) for variable in host.key_variables):
            return f"{provider}:{host.suggested}"
    return None
