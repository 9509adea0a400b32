"""Recognising a reply that says that it hands off, but makes no transfer."""

from __future__ import annotations

import re

from tasuki._utils.names import TRANSFER_PREFIX

# These take milliseconds to compile, so `re` does that on first use.
_MOVE = r"(?:transfer|hand|pass|connect|rout|redirect|forward)\w*"
_WHOM = r"(?:you|(?:the|this|your) (?:conversation|chat))\b"
_I_DO = r"(?:I|we)(?:['’](?:ve|ll|m|re)| have| will| am| are)?|let me"
_ANNOUNCEMENT = (
    rf"(?:\b(?:{_I_DO})(?: now| just| going to)? {_MOVE}|^\W*{_MOVE}ing) "
    rf"{_WHOM}(?: back| over)? (?:to|with|now)\b"
    rf"|\b{_WHOM}(?: ha(?:s|ve) been| (?:is|are) being|['’]ve been) (?:transferred|handed)\b"
    rf"|^\W*{TRANSFER_PREFIX}\w+\W*$"
)
_OFFER = r"\?|\b(?:if|once|when|after|before|earlier)\b"
_SENTENCE = r"[^.!?\n]+[.!?]?"
_LONGEST = 400  # a longer reply is an answer, whatever else it says


def announces_transfer(text: str) -> bool:
    """Return True if a short reply says, in English, that it hands the conversation on. An offer does not."""
    if len(text) > _LONGEST:
        return False
    return any(
        re.search(_ANNOUNCEMENT, sentence, re.IGNORECASE) and not re.search(_OFFER, sentence, re.IGNORECASE)
        for sentence in re.findall(_SENTENCE, text)
    )
