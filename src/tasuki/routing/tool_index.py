"""Ranking tools for a request, by the meaning and the spelling of their names and descriptions."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tasuki.routing.embedding import Embedder, Matrix, unit
from tasuki.routing.text import letter_sequences, words
from tasuki.routing.vector_cache import embed_with_cache

_MAX_CHARACTERS = 4000
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_")


class ToolIndex:
    """Scores a fixed list of tools, each given as its name and description. Any thread may use it."""

    def __init__(self, embedder: Embedder, tools: Sequence[tuple[str, str]]) -> None:
        texts = [f"{_WORD_BREAK.sub(' ', name)}: {description}" for name, description in tools]
        vectors = embed_with_cache(embedder, texts)[:, 0]
        self._embedder = embedder
        self._vectors = unit(vectors - vectors.mean(axis=0))  # what all the tools share tells none apart
        holders: dict[str, list[int]] = defaultdict(list)
        for number, text in enumerate(texts):
            for term in _terms(text):
                holders[term].append(number)
        self._holders = {term: np.array(numbers) for term, numbers in holders.items()}
        self._norms = np.sqrt(self._shared_weight(list(holders))) + 1e-9

    def scores(self, query: str) -> Matrix:
        """Return each tool's mean similarity to the whole query, to its best token, and to its spelling.

        The best token matters in a long request, where one word names the need.
        """
        tokens = self._embedder.embed_tokens(query)
        whole = np.vecdot(self._vectors, unit(tokens.mean(axis=0)))
        best_token = np.vecdot(self._vectors[:, None], unit(tokens)).max(axis=1)
        terms = sorted(_terms(query) & self._holders.keys())
        query_norm = math.sqrt(sum(map(self._weight, terms))) + 1e-9
        spelling = self._shared_weight(terms) / self._norms / query_norm  # the cosine of TF-IDF vectors
        scores: Matrix = (whole + best_token + spelling) / 3
        return scores

    def _weight(self, term: str) -> float:
        """Return the square of the term's inverse document frequency."""
        return math.log((len(self._vectors) + 1) / len(self._holders[term])) ** 2

    def _shared_weight(self, terms: Sequence[str]) -> Matrix:
        """Return, for each tool, the total weight of those of `terms` that it has."""
        totals = np.zeros(len(self._vectors), dtype=np.float32)
        for term in terms:
            totals[self._holders[term]] += self._weight(term)
        return totals


def _terms(text: str) -> set[str]:
    return {term for word in set(words(text[:_MAX_CHARACTERS])) for term in letter_sequences(word)}
