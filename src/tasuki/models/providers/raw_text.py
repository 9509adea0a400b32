"""Find the reasoning and the tool calls that an open-weight host left in a reply's text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from tasuki.messages import ToolCall
from tasuki.models.providers import text_calls

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_FINAL_CHANNEL = re.compile(r"\s*(<\|start\|>assistant)?<\|channel\|>final<\|message\|>")
_CLOSE = "</think>"
# The tag is only mentioned if it is in backticks, or stands between words.
_LONE_CLOSE = re.compile(r"(?<![` ])</think>|(?<= )</think>(?=\s*\n|\s*\Z)")
_MARKERS = (_CLOSE, "<|channel|>", "<|start|>", *text_calls.MARKERS)
_MARKER = re.compile("|".join(map(re.escape, _MARKERS)))
_LONGEST_MARKER = max(map(len, _MARKERS))
_MARKER_STARTS = frozenset(marker[:end] for marker in _MARKERS for end in range(1, len(marker)))


class Parsed(Struct, gc=False):
    text: str
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    opened_in_reasoning: bool = False  # the chat template wrote the opening tag


def parse(text: str, tools: Sequence[str]) -> Parsed:
    """Split a whole reply into its reasoning, its words and its calls."""
    parsed = _split_reasoning(text)
    header = _FINAL_CHANNEL.match(parsed.text)
    if header:
        parsed.text = parsed.text[header.end() :].removesuffix("<|return|>")
    parsed.text, parsed.calls = text_calls.find_calls(parsed.text, tools)
    return parsed


def _split_reasoning(text: str) -> Parsed:
    start = text.lstrip()
    for opening, closing in _REASONING_TAGS.items():
        if start.startswith(opening):
            reasoning, _, answer = start[len(opening) :].partition(closing)
            return Parsed(answer.lstrip(), reasoning)
    close = _LONE_CLOSE.search(text) if _CLOSE in text else None
    if close is None:
        return Parsed(text)
    before = text[: close.start()]
    if "<think>" in before or before.count("```") % 2:
        return Parsed(text)
    return Parsed(text[close.end() :].lstrip(), before, opened_in_reasoning=True)


class Gate:
    """Passes on streamed text while it is plainly words. `parse` decides about the rest, at the end."""

    def __init__(self, tools: Sequence[str], *, opens_in_reasoning: bool) -> None:
        self.sent: list[str] = []
        self.reasoning_sent = 0
        self._tools = tools
        self._state: Literal["start", "unsure", "reasoning", "answer", "words", "closed"] = "start"
        self._may_be_reasoning = opens_in_reasoning
        self._closing = _CLOSE
        self._held = ""

    def reasoning_is_parsed(self) -> None:
        """Note that the server sends reasoning in a field, so the text does not open with it."""
        self._may_be_reasoning = False

    def feed(self, delta: str) -> tuple[str, str]:
        """Return the reasoning and the words that can be shown now."""
        if self._state == "words" and not (self._held or "<" in delta or "[" in delta):
            self.sent.append(delta)
            return "", delta
        if self._state == "closed":
            return "", ""
        self._held += delta
        reasoning = ""
        if self._state == "start":
            self._read_opening()
        if self._state in ("reasoning", "unsure"):
            reasoning = self._read_reasoning()
        if self._state == "answer":
            self._held = self._held.lstrip()
            self._read_first_words()
        return reasoning, self._read_words() if self._state == "words" else ""

    def _read_opening(self) -> None:
        start = self._held.lstrip()
        for opening, closing in _REASONING_TAGS.items():
            if start.startswith(opening):
                self._state = "reasoning"
                self._closing = closing
                self._held = start[len(opening) :]
                return
            if opening.startswith(start):
                return
        if self._may_be_reasoning:
            self._state = "unsure"
        else:
            self._read_first_words()

    def _read_reasoning(self) -> str:
        reasoning, closed, answer = self._held.partition(self._closing)
        if not closed:
            reasoning = self._held[: -len(self._closing)]
        is_sure = self._state == "reasoning"
        if closed:
            self._state = "answer"
            self._held = answer
        else:
            self._held = self._held[len(reasoning) :]
        if not is_sure:
            return ""
        self.reasoning_sent += len(reasoning)
        return reasoning

    def _read_first_words(self) -> None:
        start = self._held.lstrip()
        verdict = text_calls.opens_like_a_call(start, self._tools) if start else None
        if verdict is not None:
            self._state = "closed" if verdict else "words"

    def _read_words(self) -> str:
        held = self._held
        marker = _MARKER.search(held)
        if marker:
            self._state = "closed"
            end = marker.start()
        else:
            tails = range(max(0, len(held) - _LONGEST_MARKER), len(held))
            end = next((start for start in tails if held[start:] in _MARKER_STARTS), len(held))
        self._held = held[end:]
        self.sent.append(held[:end])
        return held[:end]
