"""Teams of LLM agents whose handoffs never break the conversation or repeat a side effect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tasuki._utils.startup import gc_paused

with gc_paused():
    from tasuki.agent import Agent, ToolNode
    from tasuki.approvals import Answer, Approve, Deadline, Decision, Pending, Reject
    from tasuki.commands import Command, Question, Send, ToolOutput
    from tasuki.completion import ChatModel, Listener, Reply, Request
    from tasuki.context import Context
    from tasuki.delegation import AgentTool
    from tasuki.engine.setup import Observer
    from tasuki.errors import (
        AuthenticationError,
        CallbackError,
        ContextOverflow,
        DecisionConflict,
        GuardrailTripped,
        LimitExceeded,
        MissingExtra,
        ModelBehaviorError,
        ModelError,
        ModelRefusal,
        OutcomeUnknown,
        OutputError,
        RateLimitError,
        RemoteAgentError,
        ReplyTruncated,
        ResumeError,
        RunCancelled,
        StateError,
        StoreError,
        TasukiError,
        TeamError,
        ThreadBusy,
        ThreadNotFound,
        ToolError,
        UsageError,
    )
    from tasuki.events import END, START
    from tasuki.expose import Expose
    from tasuki.filters import redact
    from tasuki.graph import Graph
    from tasuki.guardrails import Guardrail, Rewrite, ToolResult, ToolUse
    from tasuki.handoff import Handoff
    from tasuki.hosted import CodeExecution, ProviderTool, WebFetch, WebSearch
    from tasuki.limits import Limits, Window
    from tasuki.messages import Attachment, Citation, HostedCall, Message, ToolCall
    from tasuki.middleware import Middleware
    from tasuki.models import Model, Price, Profile
    from tasuki.nodes import Human
    from tasuki.notices import Notice
    from tasuki.page_tools import PageTools
    from tasuki.patterns import pipeline, supervisor, swarm
    from tasuki.remote_agent import RemoteAgent
    from tasuki.result import BackgroundJob, Event, Result
    from tasuki.routing import BaseRouter, Choice, Route, Router
    from tasuki.stores import Claim, Store, ThreadInfo
    from tasuki.team import Team
    from tasuki.threads import Threads
    from tasuki.tools import Tool, Toolset, tool
    from tasuki.usage import Usage

if TYPE_CHECKING:
    from tasuki.evals import Case, Turn, evaluate, evaluate_sync, replay
    from tasuki.mcp import MCPServer as MCPServer
    from tasuki.mcp import OAuth as OAuth
    from tasuki.server import create_app as create_app
    from tasuki.teamfile import load_team
    from tasuki.tracing.otel import OpenTelemetry as OpenTelemetry

# These load on first use. Those that need an extra are not in __all__, so that `import *` works without it.
_LAZY = {
    "Case": "evals",
    "Turn": "evals",
    "replay": "evals",
    "evaluate": "evals",
    "evaluate_sync": "evals",
    "MCPServer": "mcp",
    "OAuth": "mcp",
    "create_app": "server",
    "load_team": "teamfile",
    "OpenTelemetry": "tracing.otel",
}

__all__ = [
    "END",
    "START",
    "Agent",
    "AgentTool",
    "Answer",
    "Approve",
    "Attachment",
    "AuthenticationError",
    "BackgroundJob",
    "BaseRouter",
    "CallbackError",
    "Case",
    "ChatModel",
    "Choice",
    "Citation",
    "Claim",
    "CodeExecution",
    "Command",
    "Context",
    "ContextOverflow",
    "Deadline",
    "Decision",
    "DecisionConflict",
    "Event",
    "Expose",
    "Graph",
    "Guardrail",
    "GuardrailTripped",
    "Handoff",
    "HostedCall",
    "Human",
    "LimitExceeded",
    "Limits",
    "Listener",
    "Message",
    "Middleware",
    "MissingExtra",
    "Model",
    "ModelBehaviorError",
    "ModelError",
    "ModelRefusal",
    "Notice",
    "Observer",
    "OutcomeUnknown",
    "OutputError",
    "PageTools",
    "Pending",
    "Price",
    "Profile",
    "ProviderTool",
    "Question",
    "RateLimitError",
    "Reject",
    "RemoteAgent",
    "RemoteAgentError",
    "Reply",
    "ReplyTruncated",
    "Request",
    "Result",
    "ResumeError",
    "Rewrite",
    "Route",
    "Router",
    "RunCancelled",
    "Send",
    "StateError",
    "Store",
    "StoreError",
    "TasukiError",
    "Team",
    "TeamError",
    "ThreadBusy",
    "ThreadInfo",
    "ThreadNotFound",
    "Threads",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolNode",
    "ToolOutput",
    "ToolResult",
    "ToolUse",
    "Toolset",
    "Turn",
    "Usage",
    "UsageError",
    "WebFetch",
    "WebSearch",
    "Window",
    "evaluate",
    "evaluate_sync",
    "load_team",
    "pipeline",
    "redact",
    "replay",
    "supervisor",
    "swarm",
    "tool",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'tasuki' has no attribute {name!r}")
        return getattr(import_module(f"tasuki.{_LAZY[name]}"), name)
