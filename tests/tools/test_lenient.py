"""Arguments and typed answers whose meaning is clear are taken without another model call."""

from typing import Literal

import pytest
from helpers import result_message, result_of, results_shown
from pydantic import BaseModel

from tasuki import Agent, ModelBehaviorError, Team, Tool, ToolCall
from tasuki.testing import ScriptedModel


class Address(BaseModel):
    zip_code: str
    floor: int = 0


def search(
    query: str,
    limit: int = 10,
    tag: str = None,  # noqa: RUF013 (as people write it)
    ids: list[int] = (),
    sort: Literal["price_asc", "C", "C++"] = "C",
    near: Address | None = None,
):
    changed = {"limit": limit != 10, "tag": tag, "ids": ids, "sort": sort != "C", "near": near}
    return f"{query} { {name: value for name, value in locals().items() if changed.get(name)} }"


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ({"limit": None, "tag": None, "ids": None}, {}),
        ({"limit": "", "ids": "null", "near": "None"}, {}),
        ({"ids": "[1, 2]"}, {"ids": [1, 2]}),
        ({"ids": 7}, {"ids": [7]}),
        ({"tag": "[1, 2]", "limit": None}, {"tag": "[1, 2]"}),
        ({"tag": "null", "limit": None}, {"tag": "null"}),
        ({"tag": 1042}, {"tag": "1042"}),
        ({"sort": "Price ASC"}, {"sort": "price_asc"}),
        ({"sort": "c++"}, {"sort": "C++"}),
        ({"Limit": 3}, {"limit": 3}),
        ({"near": "{'zipCode': 10115, 'floor': None}"}, {"near": Address(zip_code="10115")}),
    ],
    ids=str,
)
async def test_a_mistake_of_form_is_put_right(given, taken):
    assert await result_of(search, query="tea", **given) == search("tea", **taken)


@pytest.mark.parametrize(
    "given",
    [
        {"query": None},
        {"query": 1.10},
        {"query": "tea", "ids": "1, 2"},
        {"query": "tea", "ids": "[1, 2"},
        {"query": "tea", "sort": "price"},
        {"query": "tea", "limit": 1, "Limit": 2},
        {"query": "tea", "colour": "red"},
    ],
    ids=str,
)
async def test_an_unclear_call_is_not_guessed_at(given):
    message = await result_message(search, **given)
    assert message.error
    assert "bad arguments" in message.content


async def test_fields_are_found_one_level_up_or_down():
    def ship(to: Address):
        return to.zip_code

    assert await result_of(ship, zip_code="1") == "1"
    assert await result_of(ship, arguments={"to": {"zip_code": "2"}}) == "2"
    assert await result_of(Tool(lambda: "now", name="time"), **{"": ""}) == "now"


async def test_a_json_schema_is_read_as_leniently():
    fields = {"n": {"type": "integer"}, "on": {"type": "boolean"}, "ids": {"$ref": "#/$defs/ids"}}
    schema = {"properties": fields, "$defs": {"ids": {"type": "array", "items": {"type": "string"}}}}
    echo = Tool(lambda **given: given, name="echo", schema=schema)
    assert await result_of(echo, n="5", on=None, ids="[1]") == '{"n":5,"ids":["1"]}'


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"query": "a,]\\nb"}\n```',
        '"{\\"query\\": \\"a,]\\\\nb\\"}"',
        '{"query": "a,]\nb",}',
        "{'query': 'a,]\\nb', 'tag': None}",
        '{"query": "a,]\\nb"}{"query": "a,]\\nb"}',
    ],
    ids=["fence", "twice", "comma and line break", "python", "repeated"],
)
async def test_arguments_are_found_in_text_that_is_nearly_json(text):
    model = ScriptedModel([ToolCall("", "search", text), "ok"])
    await Team(Agent("a", tools=[search]), model=model).run("go")
    assert results_shown(model, "a") == [search("a,]\nb")]


@pytest.mark.parametrize(
    "text", ['{"query": "te', '{"near": {"query": "tea"}', '{"query": "a"}{"query": "b"}']
)
async def test_arguments_that_are_cut_off_or_differ_are_refused(text):
    model = ScriptedModel([ToolCall("", "search", text), "ok"])
    await Team(Agent("a", tools=[search]), model=model).run("go")
    assert "one JSON object" in results_shown(model, "a")[0]


@pytest.mark.parametrize(
    ("kind", "text", "answer"),
    [
        (Address, 'Here it is [1]:\n```json\n{"zip_code": "1"}\n```\nAnything else?', Address(zip_code="1")),
        (Address, 'I {think} so: {"zip_code": "}"}. Done.', Address(zip_code="}")),
        (
            Address,
            '<think>Is it {"zip_code": "2"}?</think>{"zip_code": 1, "floor": null}',
            Address(zip_code="1"),
        ),
        (Address, '{"properties": {"zip_code": "```"}}', Address(zip_code="```")),
        (list[int], "The ids:\n[1, 2]", [1, 2]),
        (Literal["refund", "other"], "**Refund**", "refund"),
        (bool, "True", True),
    ],
    ids=range(7),
)
async def test_a_typed_answer_is_found_in_prose(kind, text, answer):
    assert (await Team(Agent("a", output=kind), model=ScriptedModel([text])).run("go")).output == answer


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Address, 'Either {"zip_code": "1"} or {"zip_code": "2"}.'),
        (Address, '{"wrong": {"zip_code": "1"}, "floor": '),
        (list[int], "I found none [1]."),
        (list[str], "I could not find any."),
        (Literal["refund", "other"], "Not a refund."),
    ],
    ids=range(5),
)
async def test_an_unclear_answer_is_asked_for_again(kind, text):
    with pytest.raises(ModelBehaviorError):
        await Team(Agent("a", output=kind), model=ScriptedModel([text], repeat=True)).run("go")
