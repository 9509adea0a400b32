"""Whatever an author wrote about a tool reaches the model, and any ordinary callable works."""

import enum
import functools
import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Annotated, Generic, Literal, NotRequired, TypedDict, TypeVar, Unpack

import pytest
from helpers import result_of
from pydantic import BaseModel, Field, SecretStr
from typing_extensions import Doc, TypeAliasType

from tasuki import Agent, Approve, Context, Team, TeamError, Tool, tool
from tasuki.testing import FakeContext, ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal

    from no_such_module import Deps, ShopContext

    import tasuki

T = TypeVar("T")

RULE = "Only call this after the customer has confirmed."
DOCSTRINGS = {
    "google": f"""Refund an order.

Args:
    order (str): Its number,
        as printed: A-1.
    cents (int, optional): How much.
    ctx: The run.

{RULE}""",
    "numpy": f"""Refund an order.

Parameters
----------
order : str
    Its number,
    as printed: A-1.
cents : int, optional
    How much.

{RULE}""",
    "sphinx": f"""Refund an order.

:param str order: Its number,
    as printed: A-1.
:param cents: How much.
:type cents: int

{RULE}""",
    "markdown": f"""Refund an order.

Parameters:
- `order`: Its number,
  as printed: A-1.
- `cents` - How much.

{RULE}""",
}


def documented(text):
    def refund(order: str, ctx: Context, cents: int = 0, **extra): ...

    refund.__doc__ = text
    return Tool(refund)


def descriptions(made):
    return {name: field.get("description") for name, field in made.schema["properties"].items()}


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_parameters_move_to_the_schema_and_the_rest_of_a_docstring_stays(style):
    made = documented(DOCSTRINGS[style])
    assert made.description == f"Refund an order.\n\n{RULE}"
    assert descriptions(made) == {"order": "Its number,\nas printed: A-1.", "cents": "How much."}


def test_other_sections_and_unknown_entries_stay_in_the_description():
    rest = "    colour: An extra.\n\nReturns:\n    order: The new one.\n\nRaises:\n    ToolError: Too late."
    made = documented(f"Refund.\n\nArgs:\n    cents (in euro cents): How much.\n{rest}")
    assert made.description == f"Refund.\n\nArgs:\n{rest}"
    assert descriptions(made) == {"order": None, "cents": "(in euro cents) How much."}


def test_with_a_schema_of_its_own_the_docstring_stays_whole():
    made = documented(DOCSTRINGS["google"]).replace(schema={"properties": {"order": {}}})
    assert made.description == DOCSTRINGS["google"]


@dataclass
class Leg:
    city: Annotated[str, "An airport code"]


class Trip(BaseModel):
    legs: Annotated[list[Leg], "In order"] = Field(alias="Legs")


def test_the_text_of_annotations_reaches_the_model():
    def book(
        trip: Trip,
        name: Annotated[str, Doc("As in the passport")],
        seats: list[Annotated[str, "Such as 12A"]] | None,
        start: Annotated[date, "The first day", Field(alias="from")],
    ) -> Annotated[int, "The price in cents"]:
        """Book.

        Args:
            start: Not in the past.
        """

    made = Tool(book)
    assert made.description == "Book.\n\nReturns: The price in cents"
    assert descriptions(made) == {
        "trip": None,
        "name": "As in the passport",
        "seats": "Such as 12A",
        "from": "The first day\nNot in the past.",
    }
    assert made.schema["$defs"]["Leg"]["properties"]["city"]["description"] == "An airport code"
    assert made.schema["$defs"]["Trip"]["properties"]["Legs"]["description"] == "In order"


class Cabin(enum.Enum):
    ECONOMY = "economy"


def test_defaults_reach_the_model_but_for_secrets_and_live_objects():
    secret, client = SecretStr("hunter2"), object()

    def search(limit=10, cabin: Cabin = Cabin.ECONOMY, tags=("a",), key: SecretStr = secret, http=client): ...

    defaults = {name: field.get("default") for name, field in Tool(search).schema["properties"].items()}
    assert defaults == {"limit": 10, "cabin": "economy", "tags": ["a"], "key": "**********", "http": None}


async def test_a_default_that_looks_like_a_credential_reaches_only_the_function():
    received = []

    @tool(approval=True)
    def search(
        sort_key: str = "price",
        api_key: str = "hunter2-a",
        key: str = "hunter2-0123456789",
        token: str = Field("hunter2-b"),
        headers: dict = {"X-Key": "hunter2-c"},  # noqa: B006
        database: str = "postgresql://shop:hunter2-d@db/shop",
    ):
        received.extend([api_key, token])

    team = Team(Agent("clerk", tools=[search]), model=ScriptedModel([call("search"), "Done."]))
    [pending] = (await team.run("Search.", thread="t")).pending
    await team.resume("t", {pending.id: Approve()})

    assert pending.arguments == {"sort_key": "price"}
    assert received == ["hunter2-a", "hunter2-b"]
    assert "hunter2" not in await team.threads.export("t")


def weekday(day: date, offset: int = 0) -> int:
    """Give a weekday."""
    return day.weekday() + offset


class Counted:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


class Weekday:
    """Give a weekday."""

    async def __call__(self, day: "date") -> int:
        return day.weekday()


class Calendar:
    offset = 0

    @tool
    def weekday(self, day: date) -> int:
        """Give a weekday."""
        return day.weekday() + self.offset

    @tool(name="weekday")
    @classmethod
    def of_class(cls, day: date) -> int:
        """Give a weekday."""
        return day.weekday() + cls.offset

    @tool(name="weekday")
    @staticmethod
    def static(day: date) -> int:
        """Give a weekday."""
        return day.weekday()


@pytest.mark.parametrize(
    "function",
    [
        Counted(weekday),
        functools.cache(weekday),
        functools.wraps(weekday)(lambda **kw: weekday(**kw)),
        partial(Counted(weekday), offset=0),
        Weekday(),
        Calendar().weekday,
        Calendar.of_class,
        Calendar().static,
        tool(tool(weekday)),
    ],
    ids=range(9),
)
async def test_a_callable_keeps_its_name_description_and_types(function):
    made = function if isinstance(function, Tool) else Tool(function)
    assert (made.name.lower(), made.description) == ("weekday", "Give a weekday.")
    assert await result_of(made, day="2027-03-02") == "1"


async def test_a_class_and_a_builtin_are_tools():
    assert await result_of(Leg, city="OSL") == '{"city":"OSL"}'
    assert await result_of(Trip, Legs=[{"city": "OSL"}]) == '{"Legs":[{"city":"OSL"}]}'
    assert await result_of(math.sqrt, x=9) == "3.0"


class Options(TypedDict):
    day: date
    note: NotRequired[str]


async def test_every_kind_of_parameter_is_filled():
    def positional(ctx: Context, a: int, b: int = 2, /, c: int = 3, *rest: date, d: int, **more: date):
        return [ctx.agent, a, b, c, [day.year for day in rest], d, {k: v.year for k, v in more.items()}]

    def unpacked(numbers: Iterable[int] | None, **options: Unpack[Options]):
        return [sum(numbers), options["day"].year]

    day = "2027-03-01"
    assert await result_of(positional, a=1, rest=[day], d=4, e=day) == '["a",1,2,3,[2027],4,{"e":2027}]'
    assert await result_of(unpacked, numbers=[1, 2], day=day) == "[3,2027]"
    assert Tool(unpacked).schema["required"] == ["numbers", "day"]


async def test_names_that_only_a_type_checker_imports_do_not_stop_a_tool():
    def price(amount: "Decimal", run: "tasuki.Context[Deps]", ctx: "ShopContext") -> "Deps":
        return f"{amount!r} {run.agent} {ctx.agent}"

    assert await result_of(price, amount="1.50") == "Decimal('1.50') a a"


async def test_a_string_annotation_can_name_a_local_class():
    class Seat(BaseModel):
        row: int

    def reserve(seat: "Seat"):
        return seat.row

    assert await result_of(Tool(reserve), seat={"row": 4}) == "4"


def test_the_context_is_known_under_an_alias():
    alias = TypeAliasType("alias", Context[T, None], type_params=(T,))

    def act(first: alias[int], second: Annotated[Context, "the run"], third: FakeContext | None = None): ...

    assert Tool(act).schema["properties"] == {}


class Node(TypedDict):
    """A tree."""

    day: Annotated[date, "When"]
    children: NotRequired["list[Node]"]


class Page(TypedDict, Generic[T], total=False):
    items: list[T]


@dataclass
class Forest:
    trees: dict[str, Page[Node]]


async def test_a_typed_dict_works_at_any_depth():
    def year(forest: Forest, kind: Literal["a"] = "a"):
        return forest.trees["x"]["items"][0]["children"][0]["day"].year

    tree = {"day": "2026-01-01", "children": [{"day": "2027-01-01"}]}
    assert await result_of(year, forest={"trees": {"x": {"items": [tree]}, "y": {}}}) == "2027"
    assert '"When"' in str(Tool(year).schema).replace("'", '"')


async def test_a_partial_of_a_tool_still_needs_approval():
    pay = tool(lambda account, cents: "paid", name="pay", approval=True)
    team = Team(Agent("a", tools=[partial(pay, account="mine")]), model=ScriptedModel([call("pay", cents=1)]))
    assert (await team.run("go")).status == "paused"


@tool(approval=True)
def address() -> str:
    return "Main Street"


@pytest.mark.parametrize("made", [address, address.replace(name="where"), Tool(weekday), Calendar().weekday])
def test_a_tool_can_be_pickled_after_use(made):
    spec = made.spec
    copy = pickle.loads(pickle.dumps(made))
    assert (copy.spec, copy.approval) == (spec, made.approval)


def opaque(thing: Counted): ...
def unresolved(thing: "Deps"): ...


@pytest.mark.parametrize(
    ("function", "complaint"), [(opaque, "tool 'opaque'"), (unresolved, "'thing'.*Deps"), (max, "Wrap it")]
)
def test_a_function_that_cannot_be_a_tool_is_refused(function, complaint):
    with pytest.raises(TeamError, match=complaint):
        Team(Agent("a", tools=[function]))


def test_a_misspelt_option_is_named():
    with pytest.raises(TeamError, match="Did you mean 'approval'"):
        tool(weekday, aproval=True)
