"""The starter teams that `tasuki new` and the studio offer."""

from __future__ import annotations

import json
import textwrap
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from tasuki.teamfile.document import parse
from tasuki.teamfile.schemas import Expansion
from tasuki.teamfile.spec import AgentSpec, HandoffSpec

_NAMES = ("classify", "research", "summarize")


@dataclass(frozen=True, slots=True)
class Template:
    """A starter. `yaml` is a whole team file, which needs no other."""

    name: str
    description: str
    yaml: str

    @property
    def python(self) -> str:
        """The same team as a Python module."""
        spec = parse(self.yaml).spec
        # A starter lists each agent before those that it leads to, and Python needs them the other way.
        agents = [_agent(name, agent) for name, agent in reversed(spec.agents.items())]
        head = f'"""{self.description}"""\n\nfrom tasuki import Agent, Handoff, Team'
        tail = f'# To choose a model: Team({spec.entry}, model="openai:gpt-5.5")\nteam = Team({spec.entry})\n'
        return "\n\n".join([head, *agents, tail])


def templates() -> dict[str, Template]:
    """The starters, by name."""
    folder = files("tasuki.teamfile") / "starters"
    texts = {name: (folder / f"{name}.yaml").read_text(encoding="utf-8") for name in _NAMES}
    return {name: Template(name, parse(text).spec.description or "", text) for name, text in texts.items()}


def _agent(name: str, agent: AgentSpec) -> str:
    options = {
        "description": agent.description and json.dumps(agent.description),
        "tools": _listed([f"{edge.to}.as_tool({_options(edge.given('to'))})" for edge in agent.delegates]),
        "handoffs": _listed([_handoff(edge) for edge in agent.handoffs]),
        "output": agent.output
        and json.dumps(Expansion({}).of(agent.output, ()), indent=4).replace(": false", ": False"),
    }
    instructions = textwrap.wrap(str(agent.instructions), 96, drop_whitespace=False)
    arguments = [json.dumps(name), "\n".join(map(json.dumps, instructions))]
    arguments += [f"{key}={value}" for key, value in options.items() if value]
    return f"{name} = Agent(\n" + textwrap.indent("".join(f"{text},\n" for text in arguments), "    ") + ")"


def _handoff(edge: HandoffSpec) -> str:
    return f"Handoff({edge.to}, {_options(edge.given('to'))})"


def _options(options: dict[str, Any]) -> str:
    return ", ".join(f"{key}={json.dumps(value)}" for key, value in options.items())


def _listed(items: list[str]) -> str:
    return f"[{', '.join(items)}]" if items else ""
