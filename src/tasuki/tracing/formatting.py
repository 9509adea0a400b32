"""Times, money and counts, as people read them."""

from __future__ import annotations

from tasuki.usage import Usage

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 0) * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spending(usage: Usage) -> list[str]:
    """Model calls, and tokens and cost if there were any."""
    parts = [counted(usage.requests, "model call")]
    if usage.total_tokens:
        parts.append(counted(usage.total_tokens, "token"))
    return [*parts, dollars(usage.cost)] if usage.total_tokens or usage.cost else parts
