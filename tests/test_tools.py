"""Tools from plain functions."""

import enum
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from helpers import result_of
from pydantic import BaseModel, Field

from tasuki import Agent, Attachment, ChatModel, Context, Team, TeamError, Tool, tool
from tasuki.testing import FakeContext, ScriptedModel, ScriptError, call


class Cabin(enum.Enum):
    ECONOMY = "economy"


class Traveller(BaseModel):
    born: date


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def book(
        city: str,
        ctx: Context[None, None],
        seats: Annotated[int, Field(ge=1)] = 1,
        row: Literal["a", "b"] = "a",
    ):
        """Book a flight.

        Only for today.

        Args:
            city: Where to fly.
        """
        return f"{seats} to {city}"

    assert book.description == "Book a flight.\n\nOnly for today."
    assert book.schema["required"] == ["city"]
    assert book.schema["properties"] == {
        "city": {"type": "string", "description": "Where to fly."},
        "seats": {"type": "integer", "minimum": 1, "default": 1},
        "row": {"type": "string", "enum": ["a", "b"], "default": "a"},
    }
    assert book("Oslo", FakeContext()) == "1 to Oslo"


async def test_arguments_arrive_typed_whatever_their_names():
    def book(who: Traveller, cabin: Cabin, schema: str, _private: int, model_name: int = Field(3, gt=0)):
        return [who.born.year, cabin.name, schema, _private, model_name]

    given = {"who": {"born": "1990-02-03"}, "cabin": "economy", "schema": "s", "_private": "1"}
    assert await result_of(book, **given) == '[1990,"ECONOMY","s",1,3]'


async def test_a_model_cannot_supply_the_context_or_what_a_partial_has_fixed():
    def query(text: str, password: str, ctx: Context | None = None):
        return password

    fixed = Tool(partial(query, password="hunter2"))
    assert list(fixed.schema["properties"]) == ["text"]
    assert "hunter2" not in repr(fixed.spec)
    assert "Extra inputs" in await result_of(fixed, text="x", password="mine")
    assert "Extra inputs" in await result_of(fixed, text="x", ctx="mine")


async def test_methods_and_callable_objects_are_tools():
    class Shop:
        price = 3

        @tool
        def quote(self, count: int) -> int:
            return self.price * count

        async def __call__(self, count: int) -> int:
            return -count

    assert [await result_of(each, count=2) for each in (Shop().quote, Shop())] == ["6", "-2"]


async def test_with_a_schema_the_function_takes_keywords_and_is_still_checked():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}
    double = Tool(lambda **arguments: arguments["n"] * 2, name="double", schema=schema)
    assert await result_of(double, n=4) == "8"
    assert "greater than the maximum" in await result_of(double, n=6)


async def test_a_schema_whose_reference_leads_nowhere_fails_the_call_alone():
    broken = Tool(lambda p: "ran", name="broken", schema={"properties": {"p": {"$ref": "#/nope"}}})
    assert "$ref '/nope' leads nowhere" in await result_of(broken, p=1)


async def test_instructions_may_hold_half_a_surrogate_pair():
    team = Team(Agent("a", "Be kind \ud83d"), model=ScriptedModel(["ok"]))
    assert (await team.run("go")).output == "ok"


@dataclass
class Seat:
    row: int


class Opaque:
    def __str__(self):
        return "an opaque thing"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (None, "null"),
        (Seat(4), '{"row":4}'),
        ({"on": date(2027, 1, 2)}, '{"on":"2027-01-02"}'),
        (Opaque(), "an opaque thing"),
    ],
)
async def test_any_result_can_be_shown(value, shown):
    assert await result_of(Tool(lambda: value, name="give")) == shown


async def test_a_result_can_hold_an_image():
    chart = Attachment("image/png", b"png")
    with ScriptedModel([call("plot"), "ok"]) as model:
        await Team(Agent("a", tools=[Tool(lambda: ["Sales.", chart], name="plot")]), model=model).run("go")
    shown = model.shown("a").messages[-1]
    assert (shown.content, shown.attachments) == ("Sales.", (chart,))


async def test_a_fake_context_tests_one_tool():
    async def plan(ctx: Context):
        ctx.state["plan"] = await ctx.run("planner", ctx.deps), await ctx.call(lambda n: n + 1, n=1)

    ctx = FakeContext(deps="Oslo", answers={"planner": "Walk."})
    await plan(ctx)
    assert (ctx.state, ctx.delegated) == ({"plan": ("Walk.", 2)}, [("planner", "Oslo")])


async def test_a_script_fails_on_a_surprise_and_on_an_unused_step():
    with pytest.raises(ScriptError, match="no step left for 'a'"):
        await Team(Agent("a"), model=ScriptedModel({"b": ["ok"]})).run("go")
    with pytest.raises(ScriptError, match="unused"), ScriptedModel(["one", "two"]) as model:
        await Team(Agent("a"), model=model).run("go")


class Incomplete:
    async def complete(self, request): ...


class Silent(ChatModel):
    async def complete(self, request, listener): ...


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (Incomplete(), r"lacks `async def complete\(self, request, listener\)` and `name`"),
        (Silent, "an instance"),
    ],
)
def test_a_custom_model_is_told_what_it_lacks(model, complaint):
    with pytest.raises(TeamError, match=complaint):
        Team(Agent("a"), model=model)


async def test_a_custom_model_must_return_a_reply():
    with pytest.raises(TeamError, match="returns a Reply"):
        await Team(Agent("a"), model=Silent()).run("go")
