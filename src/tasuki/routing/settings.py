"""A router's options, as its parts read them."""

from __future__ import annotations

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    model: str
    precision: float
    is_trusting: bool
