"""Costs, from the price list that comes with genai-prices. Nothing is fetched."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tasuki.models.hosts import HOSTS
from tasuki.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


def with_cost(usage: Usage, model: str, at: float) -> Usage:
    """`usage` with its cost on the "provider:name" `model` at the Unix time `at`, if that can be known."""
    # With no tokens at all, the host did not report them: the call was not free.
    if usage.cost is not None or not usage.total_tokens or (listed := listing(model)) is None:
        return usage
    import genai_prices

    provider, entry = listed
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    price = entry.calc_price(tokens, provider, genai_request_timestamp=datetime.fromtimestamp(at, UTC))
    return replace(usage, cost=float(price.total_price))


@lru_cache(maxsize=256)
def listing(model: str) -> tuple[Provider, ModelInfo] | None:
    """The price list's entry for a "provider:name"."""
    provider, _, name = model.partition(":")
    if provider not in HOSTS or not HOSTS[provider].prices:
        return None
    from genai_prices.data_snapshot import get_snapshot

    on_bedrock = provider == "anthropic" and "anthropic." in name
    try:
        return get_snapshot().find_provider_model(
            name, None, "aws" if on_bedrock else HOSTS[provider].prices, None
        )
    except LookupError:
        return None
