"""Checks on remote agents that need none to be reached."""

from __future__ import annotations

from collections.abc import Iterator

from tasuki._utils.headers import has_credentials, is_unencrypted
from tasuki.checks.findings import Finding
from tasuki.checks.flow import Flow
from tasuki.remote_agent import RemoteAgent


def remote_agent_mistakes(flow: Flow) -> Iterator[Finding]:
    for name, agent in flow.members.items():
        if isinstance(agent, RemoteAgent) and is_unencrypted(agent.url) and has_credentials(agent.headers):
            message = (
                f"The url of {agent!r} is plain HTTP, so its credentials travel unencrypted. Use https://."
            )
            yield Finding("warning", "unencrypted-credentials", message, name)
