"""The model that a request is written for."""

from __future__ import annotations

import re

from msgspec.structs import replace

from tasuki.completion import AgentPrompt
from tasuki.models.extra_body import replaces_output_format
from tasuki.models.hosts import Host
from tasuki.models.profiles import Profile, find_profile
from tasuki.models.settings import Settings


class Target:
    """A model, its host and its settings: all that transcripts and readers know of their codec."""

    def __init__(self, name: str, host: Host, settings: Settings, profile: Profile | None = None) -> None:
        self.name = name
        self.model = name.partition(":")[2]
        self.host = host
        self.settings = settings
        self.profile = profile or _profile(host, self.model, settings)
        self.effort = self.profile.nearest_effort(settings.reasoning)
        self.opens_in_reasoning = self.profile.opens_in_reasoning  # each reply shows whether it does
        self.is_legal_id = re.compile(host.call_id).fullmatch

    def has_hosted_tools(self, prompt: AgentPrompt) -> bool:
        return bool(prompt.hosted or self.settings.extra_body.get("tools"))


def _profile(host: Host, model: str, settings: Settings) -> Profile:
    profile = find_profile(host.name, settings.like.partition(":")[2] or model)
    if replaces_output_format(settings.extra_body):
        profile = replace(profile, output_schema=False)
    return replace(profile, **settings.profile)
