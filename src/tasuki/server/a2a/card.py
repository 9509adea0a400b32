"""The agent card, which anyone who can reach the server may read."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

from a2a import types as a2a
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol

from tasuki.remote_agent import TASUKI_EXTENSION
from tasuki.server.peers import public_description, public_name
from tasuki.team import Team

INPUT_MODES = (
    "text/plain",
    "text/markdown",
    "text/csv",
    "application/json",
    "application/pdf",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
)
_VERSION = version("tasuki")


def agent_card(team: Team[Any, Any, Any], url: str, *, needs_credentials: bool) -> a2a.AgentCard:
    name = public_name(team)
    description = public_description(team)
    card = a2a.AgentCard(
        name=name,
        description=description,
        version=_VERSION,
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding=binding.value, protocol_version=PROTOCOL_VERSION_1_0)
            for binding in (TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON)
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=INPUT_MODES,
        default_output_modes=["text/plain", "application/json"],
        skills=[a2a.AgentSkill(id="talk", name=name, description=description, tags=["conversation"])],
    )
    card.capabilities.extensions.add(uri=TASUKI_EXTENSION, params={"handsBack": team.can_hand_back})
    if needs_credentials:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add(schemes={"bearer": a2a.StringList()})
    return card
