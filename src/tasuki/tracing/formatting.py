"""Times, money, counts and calls, as people read them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from tasuki.usage import Usage

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    decimals = 1 if seconds < 0.01 else 0
    return f"{max(seconds, 0) * 1000:.{decimals}f} ms"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if cost >= 1 or not cost:
        return f"${cost:,.2f}"
    return f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def spending(usage: Usage) -> list[str]:
    """Return the model calls, and then the tokens and cost if there were any."""
    return [counted(usage.requests, "model call"), *tokens_and_cost(usage)]


def tokens_and_cost(usage: Usage) -> list[str]:
    if usage.total_tokens:
        return [counted(usage.total_tokens, "token"), dollars(usage.cost)]
    return [dollars(usage.cost)] if usage.cost else []


def call_text(tool: str, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{name}={msgspec.json.encode(value).decode()}" for name, value in arguments.items())
    return f"{tool}({listed})"
