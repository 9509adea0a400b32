"""What can be set on a `Model`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from tasuki.errors import TeamError, nearest
from tasuki.models.extra_body import check_extra_body
from tasuki.models.profiles import Effort as Effort
from tasuki.models.profiles import Profile
from tasuki.usage import Usage

_Dollars = Annotated[float, Meta(ge=0)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cache reads and writes cost the same as input unless given."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None

    def of(self, usage: Usage) -> float:
        """Return the cost of the tokens in `usage` at this price."""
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
    reasoning_summary: bool
    citations: bool
    cache: bool | Literal["1h"]
    extra_body: Mapping[str, Any]
    headers: Mapping[str, str]
    timeout: float
    retries: int
    max_concurrency: int | None
    requests_per_minute: float | None
    tokens_per_minute: int | None
    like: str
    profile: Mapping[str, Any]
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
    reasoning_summary: bool = False
    citations: bool = False
    cache: bool | Literal["1h"] = True
    extra_body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    timeout: Annotated[float, Meta(gt=0)] = 600.0
    retries: Annotated[int, Meta(ge=0)] = 2
    max_concurrency: Annotated[int, Meta(gt=0)] | None = None
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    tokens_per_minute: Annotated[int, Meta(gt=0)] | None = None
    like: str = ""
    profile: dict[str, Any] = {}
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
        price = given.get("price")
        if isinstance(price, tuple):
            given = {**given, "price": dict(zip(Price.__struct_fields__, price, strict=False))}
        settings = msgspec.convert(given, Settings)
        msgspec.json.encode(settings.extra_body)
        settings = replace(settings, profile=_checked_profile(model, settings.profile))
    except (msgspec.ValidationError, TypeError) as error:
        raise TeamError(f"Model {model!r} has a setting that it cannot use: {error}") from None
    check_extra_body(model, settings.extra_body)
    return settings


def _checked_profile(model: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    for name in fields:
        if name not in Profile.__struct_fields__:
            hint = nearest(name, Profile.__struct_fields__)
            raise TeamError(f"Model {model!r}: a profile has no field {name!r}. {hint}")
    profile = msgspec.convert(fields, Profile)
    return {name: getattr(profile, name) for name in fields}
