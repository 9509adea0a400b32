"""What you test your teams with, offline."""

from tasuki.completion import Reply, Request
from tasuki.testing.context import FakeContext
from tasuki.testing.scripted import ScriptedModel, ScriptError, call, transfer

__all__ = ["FakeContext", "Reply", "Request", "ScriptError", "ScriptedModel", "call", "transfer"]
