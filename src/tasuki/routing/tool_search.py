"""Finding tools for a request, with all slow work, imports included, off the event loop."""

from __future__ import annotations

import asyncio
import threading
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from tasuki.routing.workers import compute, load_model

if TYPE_CHECKING:
    from tasuki.routing.tool_index import ToolIndex

Tools = tuple[tuple[str, str], ...]
"""Each tool's name and description."""

_indexing = threading.Lock()


class ToolMatch(NamedTuple):
    name: str
    score: float


async def rank_tools(model: str, tools: Tools, query: str) -> list[ToolMatch]:
    """Return all of `tools`, the best for `query` first."""
    if not tools:
        return []
    index = await asyncio.to_thread(_shared_index, model, tools)
    scores = await compute(partial(index.scores, query))
    return [ToolMatch(tools[number][0], float(scores[number])) for number in (-scores).argsort(kind="stable")]


def _shared_index(model: str, tools: Tools) -> ToolIndex:
    with _indexing:  # so that runs that start together embed the tools once
        return _index(model, tools)


@lru_cache(maxsize=64)
def _index(model: str, tools: Tools) -> ToolIndex:
    embedder = load_model(model, "Tool search")
    from tasuki.routing.tool_index import ToolIndex

    return ToolIndex(embedder, tools)
