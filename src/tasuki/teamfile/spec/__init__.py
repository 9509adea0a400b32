"""Version 1 of the team file. The published JSON Schema is made from these classes."""

from tasuki.teamfile.spec.calls import DeadlineSpec, HookSpec, HostedToolSpec, MiddlewareSpec, ToolSpec
from tasuki.teamfile.spec.edges import DelegateSpec, EdgeSpec, HandoffSpec
from tasuki.teamfile.spec.members import (
    AgentSpec,
    HoldDeadlineSpec,
    NodeSpec,
    PersonSpec,
    RemoteAgentSpec,
    RouterSpec,
    WindowSpec,
)
from tasuki.teamfile.spec.models import MODEL_ACCESS, ModelSpec, PriceSpec
from tasuki.teamfile.spec.servers import OAuthSpec, ServerSpec
from tasuki.teamfile.spec.team import VERSION, ExposeSpec, GuardrailSpec, LimitsSpec, TeamSpec

__all__ = [
    "MODEL_ACCESS",
    "VERSION",
    "AgentSpec",
    "DeadlineSpec",
    "DelegateSpec",
    "EdgeSpec",
    "ExposeSpec",
    "GuardrailSpec",
    "HandoffSpec",
    "HoldDeadlineSpec",
    "HookSpec",
    "HostedToolSpec",
    "LimitsSpec",
    "MiddlewareSpec",
    "ModelSpec",
    "NodeSpec",
    "OAuthSpec",
    "PersonSpec",
    "PriceSpec",
    "RemoteAgentSpec",
    "RouterSpec",
    "ServerSpec",
    "TeamSpec",
    "ToolSpec",
    "WindowSpec",
]
