"""What you test your teams with, offline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tasuki.completion import Reply, Request
from tasuki.testing.context import FakeContext
from tasuki.testing.scripted import ScriptedModel, ScriptError, call, transfer

if TYPE_CHECKING:
    from tasuki.testing.cassette import ReplayError
    from tasuki.testing.recording import Recording
    from tasuki.testing.replies import PausedReply
    from tasuki.testing.rules import broken_rules
    from tasuki.testing.strict import BrokenStream, StrictProvider

# These load on first use: the server alone takes longer to import than the rest of Tasuki.
_LAZY = {
    "BrokenStream": "strict",
    "PausedReply": "replies",
    "Recording": "recording",
    "ReplayError": "cassette",
    "StrictProvider": "strict",
    "broken_rules": "rules",
}

__all__ = [
    "BrokenStream",
    "FakeContext",
    "PausedReply",
    "Recording",
    "ReplayError",
    "Reply",
    "Request",
    "ScriptError",
    "ScriptedModel",
    "StrictProvider",
    "broken_rules",
    "call",
    "transfer",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'tasuki.testing' has no attribute {name!r}")
        return getattr(import_module(f"tasuki.testing.{_LAZY[name]}"), name)
