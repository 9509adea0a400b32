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
    """Return `usage` with its cost on the "provider:name" `model` at the Unix time `at`, if that is known."""
    # With nothing counted at all, the host did not report its usage: the call was not free.
    is_counted = usage.total_tokens or usage.web_searches or usage.file_searches
    listed = listing(model) if usage.cost is None and is_counted else None
    if listed is None:
        return usage
    import genai_prices

    provider, entry = listed
    counts = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=min(usage.cache_write_1h_tokens, usage.cache_write_tokens),
        web_searches=usage.web_searches,
        storage_searches=usage.file_searches,
    )
    price = entry.calc_price(counts, provider, genai_request_timestamp=datetime.fromtimestamp(at, UTC))
    return replace(usage, cost=float(price.total_price))


@lru_cache(maxsize=256)
def listing(model: str) -> tuple[Provider, ModelInfo] | None:
    """Return the price list's entry for a "provider:name"."""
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
