"""A message and its context as one unit vector, so that similarity is a dot product."""

from __future__ import annotations

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tasuki.routing.embedding import Matrix, unit
from tasuki.routing.text import letter_sequences, words

# Each part's share of the similarity.
MEANING = 0.40
EXTREMES = 0.17
SPELLING = 0.15
REPLY = 0.14
AGENT = 0.05
DESTINATIONS = 0.09

_SPELLING_SIZE = 512
_REPLY_SIZE = 256
_NAMES_SIZE = 64
_TERMS_PER_NAME = 16


def features(embedding: Matrix, message: str, reply: str, agent: str, destinations: frozenset[str]) -> Matrix:
    """Join a message's embedding, its spelling, the reply before it, and the agent that it came to.

    Spelling covers the product names and typos that an embedding model does not know. Agents with the
    same `destinations` face the same choice, so they learn most from each other.
    """
    parts = (
        (MEANING, embedding[0]),
        (EXTREMES, embedding[1]),
        (SPELLING, spelling(message, _SPELLING_SIZE)),
        (REPLY, spelling(reply, _REPLY_SIZE)),
        (AGENT, _names(frozenset([agent]))),
        (DESTINATIONS, _names(destinations)),
    )
    return np.concatenate([part * share**0.5 for share, part in parts], dtype=np.float32)


def spelling(text: str, size: int) -> Matrix:
    """Return a unit vector of the letter sequences in `text`. A short word weighs as much as a long one."""
    terms = set(words(text)) or {"-"}
    if "?" in text:
        terms.add("?")
    hashes = [_word_hashes(term) for term in sorted(terms)]
    weights = np.concatenate([np.full(len(term), len(term) ** -0.5) for term in hashes])
    return _hashed(np.concatenate(hashes), weights, size)


@lru_cache(maxsize=1024)
def _names(names: frozenset[str]) -> Matrix:
    # Several terms for each name, so that two names never collide outright.
    terms = [f"{copy} {name}" for name in names for copy in range(_TERMS_PER_NAME)]
    return _hashed(_hashes(terms), np.ones(len(terms)), _NAMES_SIZE)


@lru_cache(maxsize=8192)
def _word_hashes(word: str) -> NDArray[np.int32]:
    return _hashes(sorted(letter_sequences(word)))


def _hashes(terms: list[str]) -> NDArray[np.int32]:
    """Return hashes that are the same in every process."""
    digests = (hashlib.blake2s(term.encode(errors="replace"), digest_size=4).digest() for term in terms)
    return np.frombuffer(b"".join(digests), dtype="<i4")


def _hashed(hashes: NDArray[np.int32], weights: NDArray[np.float64], size: int) -> Matrix:
    """Add each weight to the slot that its hash picks. Random signs make collisions cancel on average."""
    return unit(np.bincount(hashes % size, weights * np.sign(hashes), minlength=size).astype(np.float32))
