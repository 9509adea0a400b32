"""The starter teams that `tasuki new` and the studio offer."""

from __future__ import annotations

import json
import textwrap
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from tasuki.teamfile.document import parse
from tasuki.teamfile.spec import AgentSpec, HandoffSpec

_NAMES = ("classify", "research", "summarize")
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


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
        types = [_output_type(name, agent.output) for name, agent in spec.agents.items() if agent.output]
        imports = ["from typing import Literal", "from pydantic import BaseModel"] if types else []
        head = [f'"""{self.description}"""', *imports, "from tasuki import Agent, Handoff, Team", *types]
        tail = f'# To choose a model: Team({spec.entry}, model="openai:gpt-5.5")\nteam = Team({spec.entry})\n'
        return "\n\n".join([*head, *agents, tail])


def templates() -> dict[str, Template]:
    """The starters, by name."""
    folder = files("tasuki.teamfile") / "starters"
    texts = {name: (folder / f"{name}.yaml").read_text(encoding="utf-8") for name in _NAMES}
    return {name: Template(name, parse(text).spec.description or "", text) for name, text in texts.items()}


def _output_type(agent: str, fields: dict[str, str]) -> str:
    hints = {
        name: _TYPES.get(kind, f"Literal{json.dumps(kind.split(' | '))}") for name, kind in fields.items()
    }
    body = "".join(f"    {name}: {hint}\n" for name, hint in hints.items())
    return f"\nclass {agent.title()}Output(BaseModel):\n{body}"


def _agent(name: str, agent: AgentSpec) -> str:
    options = {
        "description": agent.description and json.dumps(agent.description),
        "tools": _listed([f"{edge.to}.as_tool({_options(edge.given('to'))})" for edge in agent.delegates]),
        "handoffs": _listed([_handoff(edge) for edge in agent.handoffs]),
        "output": agent.output and f"{name.title()}Output",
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
