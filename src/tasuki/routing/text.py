"""Text split into words, for comparing spellings."""

from __future__ import annotations

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")


def words(text: str) -> list[str]:
    """Return the words of `text`, in lower case and without punctuation."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def normalized(text: str) -> str:
    """Return the same string for texts that differ only in case, spacing and punctuation."""
    return " ".join(words(text))


def letter_sequences(word: str) -> set[str]:
    """Return each run of 3 to 5 letters in `word`, with a space marking its start and its end."""
    padded = f" {word} "
    return {padded[start : start + size] for size in (3, 4, 5) for start in range(len(padded) - size + 1)}
