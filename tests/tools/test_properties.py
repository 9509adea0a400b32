"""Random signatures and values go through schema, call and result with nothing lost."""

import enum
import inspect
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, TypedDict
from uuid import UUID

import jsonschema
from helpers import result_of
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tasuki import Tool


class Colour(enum.Enum):
    RED = "red"
    DARK_RED = "dark red"


class Line(TypedDict):
    sku: str
    count: int


@dataclass
class Stop:
    on: date
    lines: list[Line]


class Route(BaseModel):
    days: list[date]
    colour: Colour | None


TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(["null", "[1]", "5", ""])
LINES = st.fixed_dictionaries({"sku": TEXT, "count": st.integers()})
STOPS = st.builds(Stop, st.dates(), st.lists(LINES, max_size=2))
LEAVES = [
    (str, TEXT),
    (int, st.integers()),
    (bool, st.booleans()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (date, st.dates()),
    (UUID, st.uuids()),
    (Decimal, st.decimals(-1000, 1000, places=2)),
    (Colour, st.sampled_from(Colour)),
    (Literal["a", "A", 3], st.sampled_from(["a", "A", 3])),
    (Line, LINES),
    (Stop, STOPS),
    (
        Route,
        st.builds(Route, days=st.lists(st.dates(), max_size=2), colour=st.none() | st.sampled_from(Colour)),
    ),
]


def containers(inner):
    """From pairs of an annotation and its values, those of the containers that hold them."""
    return st.one_of(
        inner.map(lambda pair: (list[pair[0]], st.lists(pair[1], max_size=2))),
        inner.map(lambda pair: (dict[str, pair[0]], st.dictionaries(TEXT, pair[1], max_size=2))),
        inner.map(lambda pair: (tuple[int, pair[0]], st.tuples(st.integers(), pair[1]))),
        inner.map(lambda pair: (pair[0] | None, st.none() | pair[1])),
    )


TYPES = st.recursive(st.sampled_from(LEAVES), containers, max_leaves=3)
NAMES = ["city", "schema", "model_config", "_private", "self", "function", "value", "größe"]
KINDS = [
    inspect.Parameter.POSITIONAL_ONLY,
    inspect.Parameter.POSITIONAL_OR_KEYWORD,
    inspect.Parameter.KEYWORD_ONLY,
]


@st.composite
def calls(draw):
    """A signature, the arguments that a model gives, and those that the function must then have."""
    parameters, sent, expected = [], {}, {}
    for name in draw(st.lists(st.sampled_from(NAMES), unique=True, max_size=4)):
        annotation, values = draw(TYPES)
        default = draw(st.just(inspect.Parameter.empty) | values)
        annotation = Annotated[annotation, f"Annotated {name}."]
        kind = draw(st.sampled_from(KINDS)) if default is inspect.Parameter.empty else KINDS[-1]
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
        expected[name] = default
        if default is inspect.Parameter.empty or draw(st.booleans()):
            sent[name] = expected[name] = draw(values)
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind)), sent, expected


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(calls())
async def test_nothing_is_lost_between_a_function_and_a_model(case):
    signature, sent, expected = case
    received = {}

    def echo(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        received.update(bound.arguments)
        return received

    entries = "".join(f"    {name}: Documented {name}.\n" for name in signature.parameters)
    echo.__signature__ = signature
    echo.__doc__ = f"Echo.\n\nArgs:\n{entries}\nAsk first."
    made = Tool(echo)

    assert made.description.endswith("Ask first.")
    for name, parameter in signature.parameters.items():
        field = made.schema["properties"][name]
        assert field["description"] == f"Annotated {name}.\nDocumented {name}."
        if parameter.default is not parameter.empty:
            assert field["default"] == to_jsonable_python(parameter.default)
    jsonschema.validate(to_jsonable_python(sent), made.schema)

    result = await result_of(made, **sent)
    assert received == expected
    assert json.loads(result) == to_jsonable_python(expected)
