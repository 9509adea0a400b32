"""Telling a message that stands alone from one that leans on the conversation.

It errs towards leaning, which only costs a model call. Its words are English; in other languages, only the
length counts.
"""

from __future__ import annotations

import re

_FEWEST_WORDS = 4
_SHORT = 8

# Scripts that are written without spaces take about two characters to a word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}")
_WORD = re.compile(r"\w+(?:'\w+)?")
_CONTINUES = re.compile(
    r"^(yes|yeah|yep|no|nope|not|ok|okay|sure|and|but|or|so|then|because|same|(what|how) about|i meant?)\b"
)
_POINTS_BACK = re.compile(
    r"\b((this|that|first|second|third|last|other|same|previous|which) (one|ones|option|thing)"
    r"|the (same|former|latter|above)|you (just )?(said|mentioned|suggested|told|asked)|as i said|instead)\b"
)
_PRONOUN = re.compile(
    r"\b(it|its|that|them|they|those|these|both|either|he|she|him|her)\b|\b(this|there|too)$"
)


def needs_conversation(message: str) -> bool:
    """Whether `message`, sent in mid-conversation, may mean something else than it says by itself."""
    spaced = _UNSPACED.sub(r" \g<0> ", message.casefold().replace("’", "'"))
    words = _WORD.findall(spaced)
    text = " ".join(words)
    # Counted by spaces, so that an address, a code or a word with vowel signs is one word.
    length = sum(bool(_WORD.search(part)) for part in spaced.split())
    if length < _FEWEST_WORDS or _CONTINUES.search(text) or _POINTS_BACK.search(text):
        return True
    # A longer message has room to name what its pronouns stand for, unless it starts with one.
    return bool(_PRONOUN.search(text if len(words) <= _SHORT else " ".join([*words[:3], "..."])))
