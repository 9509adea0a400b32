"""Typed output streams as partial, validated objects."""

import json
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import pytest
from helpers import of_type
from pydantic import BaseModel, Field

from tasuki import Agent, Guardrail, Team, tool
from tasuki.result import event_to_json
from tasuki.testing import ScriptedModel, StrictProvider, call


@dataclass
class Day:
    on: date
    cents: int
    sights: list[str] = field(default_factory=list)


class Trip(BaseModel):
    title: str
    pace: Literal["slow", "very fast"] = Field(alias="Pace")
    days: list[Day] = Field(min_length=2)


DATA = {
    "title": "Two days in Rome",
    "Pace": "very fast",
    "days": [
        {"on": "2027-03-01", "cents": 1200, "sights": ["The old forum"]},
        {"on": "2027-03-02", "cents": 35},
    ],
}


class Typist(ScriptedModel):
    """Writes one character at a time."""

    def __init__(self, text):
        super().__init__([text])
        self.text = text

    async def complete(self, request, listener):
        for character in self.text:
            listener.text(character)
        listener.streaming = False
        return await super().complete(request, listener)


async def partials(output, text, **options):
    events = [
        event async for event in Team(Agent("a", output=output), model=Typist(text), **options).stream("go")
    ]
    return of_type(events, "partial_output")


async def test_each_partial_is_of_the_type_and_holds_only_valid_fields():
    events = await partials(Trip, f"```json\n{json.dumps(DATA)}\n```")
    trips = [event.output for event in events]
    assert all(isinstance(trip, Trip) and DATA["title"].startswith(trip.title) for trip in trips)
    assert (trips[1].title, trips[1].pace, trips[1].days) == ("T", None, None)
    assert {trip.pace for trip in trips} == {None, "very fast"}
    days = [day for trip in trips for day in trip.days or ()]
    assert any(day.sights and day.sights[0] in "The old for" for day in days)
    assert {day.cents for day in days} == {None, 1200, 35}
    assert trips[-1] == Trip(**DATA)
    assert event_to_json(events[1])["output"] == {"title": "T"}


async def test_a_list_and_a_json_schema_stream_too():
    assert [event.output for event in await partials(list[int], '{"value": [10, 20]}')] == [[10], [10, 20]]
    schema = {"type": "object", "properties": {"a": {"enum": ["yes"]}, "b": {}}, "required": ["a", "b"]}
    events = await partials(schema, '{"a": "yes", "b": 1}')
    assert [event.output for event in events] == [{"a": "yes"}, {"a": "yes", "b": 1}]


async def test_a_long_answer_is_read_again_only_as_it_grows():
    events = await partials(list[str], json.dumps(["word"] * 3000))
    assert len(events) < 400
    assert len(events[-1].output) == 3000


async def test_nothing_streams_before_an_output_check():
    assert (
        await partials(Trip, json.dumps(DATA), guardrails=[Guardrail(lambda trip: True, on="output")]) == []
    )


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai-responses"])
async def test_an_answer_that_is_given_by_a_tool_streams_as_well(api):
    agent = Agent("a", tools=[tool(lambda: 1, name="one")], output=Trip)
    with StrictProvider([call("final_answer", **DATA)]) as provider:
        async with Team(agent, model=provider.model(api)) as team:
            events = of_type([event async for event in team.stream("go")], "partial_output")
    assert len(events) > 1
    assert events[-1].output == Trip(**DATA)
