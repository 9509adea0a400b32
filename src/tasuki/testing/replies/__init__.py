"""Replies as each API writes them. Nothing here uses Tasuki's codecs, so it can judge them."""

from tasuki.testing.replies.anthropic import AnthropicWriter
from tasuki.testing.replies.chat import ChatWriter
from tasuki.testing.replies.gemini import GeminiWriter
from tasuki.testing.replies.responses import ResponsesWriter
from tasuki.testing.replies.writer import PausedReply, Writer

__all__ = ["WRITERS", "PausedReply", "Writer"]

WRITERS: dict[str, type[Writer]] = {
    "openai-chat": ChatWriter,
    "openai-responses": ResponsesWriter,
    "anthropic": AnthropicWriter,
    "gemini": GeminiWriter,
}
