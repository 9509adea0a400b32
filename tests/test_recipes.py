"""The manual's recipes are short, and the one that needs a server works against one.

`test_docs.py` runs them all, and checks what they print.
"""

import re
from pathlib import Path

import pytest
from mcp.server import MCPServer as Server
from mcp_hosting import hosting

from tasuki import LimitExceeded, Reply, Usage
from tasuki.testing import ScriptedModel, call

PAGE = Path(__file__).parent.parent / "docs/recipes.md"
RECIPES = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def test_each_recipe_is_under_thirty_lines():
    assert len(RECIPES) >= 5
    assert max(len(recipe.splitlines()) for recipe in RECIPES) < 30


async def test_each_tenant_has_its_own_budget_and_token():
    server, tokens = Server("crm"), set()
    server.add_tool(lambda: "Ann", name="customer")
    [recipe] = [recipe for recipe in RECIPES if "class Budget" in recipe]
    with hosting(server, gate=lambda headers: tokens.add(headers["authorization"])) as url:
        names = {"__name__": __name__}
        exec(
            compile(re.sub(r"http://localhost:\d+/mcp", url, recipe), "recipe", "exec", dont_inherit=True),
            names,
        )
        rich, poor = names["Tenant"]("rich", 100), names["Tenant"]("poor", 5)
        lookup = Reply(calls=[call("customer")], usage=Usage(requests=1, input_tokens=10))
        async with names["team"].override(model=ScriptedModel([lookup, "It is Ann.", lookup])) as team:
            assert (await team.run("Who?", deps=rich)).messages[-2].content == "Ann"
            with pytest.raises(LimitExceeded, match="budget is spent"):
                await team.run("Who?", deps=poor)
    assert (tokens, rich.tokens_left) == ({"Bearer rich", "Bearer poor"}, 90)
