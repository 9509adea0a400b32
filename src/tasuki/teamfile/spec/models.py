"""Models and their settings."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tasuki.models.settings import Effort
from tasuki.teamfile import secrets
from tasuki.teamfile.fields import (
    Count,
    Json,
    Many,
    ModelReference,
    Name,
    Seconds,
    Section,
    Setting,
    Settings,
    Truth,
)

MODEL_ACCESS = ("base_url", "api_key", "headers", "project", "location")  # these may name variables


class PriceSpec(Section):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


class ModelSpec(Section):
    """A model and its settings."""

    short = "name"

    name: Name
    """`provider:name`, such as `openai:gpt-5.5`."""
    base_url: Setting | None = None
    api_key: Annotated[str, AfterValidator(secrets.only_variable)] | None = None
    """An environment variable, as `${NAME}`. Never the key itself."""
    headers: Settings = {}
    fallback: Many[ModelReference] = []
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: Count | None = None
    stop: Many[str] = []
    reasoning: Effort | None = None
    reasoning_summary: bool = False
    citations: bool = False
    like: Name | None = None
    """The `provider:name` that this alias or deployment stands for."""
    profile: Json = {}
    """Corrections to what the model is known to take."""
    cache: Annotated[Literal[True, False, "1h"], Truth] = True
    extra_body: Annotated[Json, AfterValidator(secrets.without_key_field)] = {}
    timeout: Seconds | None = None
    retries: int | None = None
    max_concurrency: Count | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    tokens_per_minute: Count | None = None
    price: PriceSpec | None = None
    project: str | None = None
    location: str | None = None
    context_window: Count | None = None
    threads: Count | None = None
