"""Tools that the model's provider runs. List them in an agent's `tools`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, force_setattr

from tasuki.errors import TeamError

_LOCATION_FIELDS = {"city", "region", "country", "timezone"}


class _Hosted(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, forbid_unknown_fields=True):
    name: ClassVar[str]

    @property
    def options(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name, value in asdict(self).items() if value}


def _check_web_options(tool: WebSearch | WebFetch) -> None:
    owner = type(tool).__name__
    for field in ("allowed_domains", "blocked_domains"):
        try:
            force_setattr(tool, field, msgspec.convert(getattr(tool, field), tuple[str, ...]))
        except msgspec.ValidationError:
            raise TeamError(f"{owner}: {field} is a list of domains, such as ['python.org'].") from None
    if tool.allowed_domains and tool.blocked_domains:
        raise TeamError(f"{owner} takes allowed_domains or blocked_domains, not both.")
    if tool.max_uses is not None and (type(tool.max_uses) is not int or tool.max_uses < 1):
        raise TeamError(f"{owner}: max_uses is a whole number above 0, not {tool.max_uses!r}.")


class WebSearch(_Hosted, frozen=True, kw_only=True, tag="web_search"):
    """The provider's web search, on OpenAI's Responses API, Claude and Gemini.

    Args:
        allowed_domains: Search only these. OpenAI and Claude.
        blocked_domains: Never search these. Claude.
        max_uses: The most searches in one request. Claude.
        location: The user's `city`, `region`, `country` or `timezone`. OpenAI and Claude.
    """

    name: ClassVar[str] = "web_search"
    allowed_domains: Sequence[str] = ()
    blocked_domains: Sequence[str] = ()
    max_uses: int | None = None
    location: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        _check_web_options(self)
        location = self.location or {}
        if not isinstance(location, Mapping) or location.keys() - _LOCATION_FIELDS:
            raise TeamError("WebSearch: location is a dict with any of city, region, country and timezone.")


class WebFetch(_Hosted, frozen=True, kw_only=True, tag="web_fetch"):
    """The provider's reader of web pages, on Claude and Gemini. Only Claude takes the options."""

    name: ClassVar[str] = "web_fetch"
    allowed_domains: Sequence[str] = ()
    blocked_domains: Sequence[str] = ()
    max_uses: int | None = None

    def __post_init__(self) -> None:
        _check_web_options(self)


class CodeExecution(_Hosted, frozen=True, tag="code_execution"):
    """The provider's sandbox for code that the model writes, on OpenAI's Responses API, Claude and Gemini."""

    name: ClassVar[str] = "code_execution"


class ProviderTool(_Hosted, frozen=True, tag="provider_tool"):
    """Any other tool that a provider runs.

    Args:
        provider: As in a model's name, such as `"openai"`.
        spec: The tool's entry in the request's `tools`, as the provider documents it. Only its type is
            stored or shown.
    """

    name: ClassVar[str] = "provider_tool"
    provider: str
    spec: Mapping[str, Any]

    def __post_init__(self) -> None:
        try:
            spec = msgspec.json.decode(msgspec.json.encode(self.spec), type=dict[str, Any])
        except (TypeError, ValueError):
            spec = {}
        if not (spec and isinstance(self.provider, str)):
            raise TeamError(
                "ProviderTool takes a provider and the tool's JSON object, "
                "such as ProviderTool('openai', {'type': 'image_generation'})."
            )
        force_setattr(self, "spec", spec)

    def __repr__(self) -> str:
        return f"ProviderTool({self.provider!r}, {self.outline().spec})"

    def outline(self) -> ProviderTool:
        """Return it with nothing but its type. The rest of a spec may hold a key, as for an MCP server."""
        return ProviderTool(self.provider, {"type": self.spec.get("type") or next(iter(self.spec))})


HostedTool = WebSearch | WebFetch | CodeExecution | ProviderTool
