"""Arguments of plain types skip pydantic, and must come out as they would with it."""

import inspect
import json
import subprocess
import sys
from typing import Annotated

from hypothesis import given, settings
from hypothesis import strategies as st

from tasuki import TasukiError, Tool

NAMES = st.sampled_from(["a", "b", "title", "c_d"])
PARAMETERS = st.dictionaries(NAMES, st.tuples(st.sampled_from([str, int, float, bool]), st.booleans()))
VALUES = st.sampled_from(["x", "é", "\ud800", "7", "true", 7, 2**70, 0.5, 7.0, float("nan"), True, None, []])


def tool_with(parameters, annotate):
    def function(**arguments):
        return arguments

    function.__signature__ = inspect.Signature(
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=annotate(kind),
            default=kind() if has_default else inspect.Parameter.empty,
        )
        for name, (kind, has_default) in parameters.items()
    )
    return Tool(function)


def parsed(tool, arguments):
    try:
        return repr(tool.parse(arguments))
    except TasukiError as error:
        return str(error)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(PARAMETERS, st.data())
def test_schema_values_and_errors_are_those_that_pydantic_gives(parameters, data):
    plain = tool_with(parameters, lambda kind: kind)
    annotated = tool_with(parameters, lambda kind: Annotated[kind, object()])
    assert json.dumps(plain.schema) == json.dumps(annotated.schema)
    fitting = {name: kind(1) for name, (kind, _) in reversed(parameters.items())}
    odd = data.draw(st.dictionaries(NAMES, VALUES, max_size=2))
    for arguments in (fitting, fitting | odd, odd):
        assert parsed(plain, arguments) == parsed(annotated, arguments)


def test_a_run_with_such_a_tool_does_not_load_pydantic():
    program = """
import sys
from tasuki import Agent, Team
from tasuki.testing import ScriptedModel, call

def add(a: int, b: int = 1):
    print(a + b)
    return "Added."

Team(Agent("a", tools=[add]), model=ScriptedModel([call("add", a=2), "ok"])).run_sync("Go.")
print("pydantic" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["3", "False"]
