"""Everything that has been said in one conversation, in order."""

from __future__ import annotations

from collections.abc import Sequence

from tasuki.messages import Message


class Transcript:
    """An append-only list of messages, each with its author.

    Attributes:
        held: Messages that wait for the results of open calls, or None if no call is open.
        request: The user's current message, or a delegate's task.
        request_index: Its index in `messages`.
    """

    __slots__ = ("_indexed", "_positions", "held", "messages", "request", "request_index")

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages
        self.request: Message | None = None
        self.request_index = 0
        self.held: list[Message] | None = None
        self._positions: dict[Message, int] = {}
        self._indexed = 0

    def add(self, message: Message) -> None:
        """Append a message. While calls await their results, hold it back until after them."""
        if self.held is None:
            self.messages.append(message)
        else:
            self.held.append(message)
        if message.tool_calls:
            self.held = []

    def add_results(self, results: Sequence[Message]) -> None:
        self.messages += results
        self.messages += self.held or ()
        self.held = None

    def add_input(self, messages: Sequence[Message]) -> None:
        start = len(self.messages)
        self.messages += messages
        for index in reversed(range(start, len(self.messages))):
            if self.messages[index].role == "user":
                self.request = self.messages[index]
                self.request_index = index
                break

    def positions(self) -> dict[Message, int]:
        """Return where each message first stands. Each call indexes only what is new."""
        for index in range(self._indexed, len(self.messages)):
            self._positions.setdefault(self.messages[index], index)
        self._indexed = len(self.messages)
        return self._positions

    def copy(self) -> Transcript:
        copied = Transcript(self.messages.copy())
        copied.request = self.request
        copied.request_index = self.request_index
        return copied
