"""What can be set on a `Model`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct

from tasuki.errors import TeamError, nearest
from tasuki.usage import Usage

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Dollars = Annotated[float, Meta(ge=0)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cache reads and writes cost the same as input unless given."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None

    def of(self, usage: Usage) -> float:
        """What `usage` costs at this price."""
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        return (
            fresh * self.input
            + usage.cached_tokens * (self.input if self.cached is None else self.cached)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


class ModelSettings(TypedDict, total=False):
    """The keyword arguments of `Model`. The providers page explains each."""

    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    stop: Sequence[str]
    reasoning: Effort | None
    cache: bool | Literal["1h"]
    extra_body: Mapping[str, Any]
    headers: Mapping[str, str]
    timeout: float
    retries: int
    price: Price | tuple[float, float] | Mapping[str, float] | None
    project: str
    location: str
    credentials: Any
    context_window: int  # this and the next are for local: models
    threads: int | None


class Settings(Struct, frozen=True, kw_only=True):
    """`ModelSettings`, checked and with their defaults."""

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    stop: tuple[str, ...] = ()
    reasoning: Effort | None = None
    cache: bool | Literal["1h"] = True
    extra_body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    timeout: Annotated[float, Meta(gt=0)] = 600.0
    retries: Annotated[int, Meta(ge=0)] = 2
    price: Price | None = None
    project: str = ""
    location: str = ""
    credentials: Any = None

    def __repr__(self) -> str:
        return "Settings(...)"  # headers may hold keys


def check_settings(model: str, given: Mapping[str, Any]) -> Settings:
    """Turn a model's keyword arguments into `Settings`, or say which one is wrong."""
    for name in given:
        if name not in Settings.__struct_fields__:
            hint = nearest(name, [*Settings.__struct_fields__, "base_url", "api_key", "client", "fallback"])
            raise TeamError(
                f"Model {model!r} has no setting {name!r}. {hint} "
                "A field that only your provider knows goes in extra_body={...}."
            )
    try:
        if isinstance(price := given.get("price"), tuple):
            given = {**given, "price": dict(zip(Price.__struct_fields__, price, strict=False))}
        settings = msgspec.convert(given, Settings)
        msgspec.json.encode(settings.extra_body)
    except (msgspec.ValidationError, TypeError) as error:
        raise TeamError(f"Model {model!r} has a setting that it cannot use: {error}") from None
    return settings
