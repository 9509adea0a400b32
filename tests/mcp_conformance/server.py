"""Serves a team over MCP for the conformance suite, and prints its URL."""

from tasuki import Agent, Team, create_app
from tasuki.server import serve
from tasuki.testing import ScriptedModel

team = Team(Agent("support", description="Answers questions."), model=ScriptedModel(["Hello."], repeat=True))
serve(create_app(team, mcp=True), port=0, on_ready=lambda url: print(f"{url}/mcp", flush=True))
