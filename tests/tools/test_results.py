"""A result reaches the model whole, as data, or the call says that it could not be sent."""

import collections
import io
import itertools
import json
import sqlite3
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import httpx
import numpy as np
import pandas as pd
import pytest
from helpers import of_type, result_message, result_of
from PIL import Image
from pydantic import BaseModel, ConfigDict, SecretStr, computed_field

from tasuki import END, Agent, Attachment, Command, OutputError, Team, Tool, pipeline, tool
from tasuki.testing import ScriptedModel, call
from tasuki.tools import results


def png():
    file = io.BytesIO()
    Image.new("RGB", (2, 2)).save(file, "PNG")
    return file.getvalue()


CHART = Attachment("image/png", png())


def giving(make):
    return Tool(lambda: make(), name="give")


def query(sql, row_factory=None):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = row_factory
    return connection.execute(sql)


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    body: object
    key: SecretStr = SecretStr("hunter2")

    @computed_field
    def pages(self) -> int:
        return 2


@dataclass
class Box:
    item: object


class Order:
    def __init__(self):
        self.total = Decimal("1.50")


class Ticket:
    def __init__(self):
        self._id = 7

    def __str__(self):
        return f"T-{self._id}"


async def pages():
    yield {"page": 1}


FRAME = pd.DataFrame(
    {"city": ["Oslo", "Rome"], "n": pd.array([1, None]), "on": pd.to_datetime(["2027", None])}
)
ROWS = [{"city": "Oslo", "n": 1, "on": "2027-01-01T00:00:00"}, {"city": "Rome", "n": None, "on": None}]
DATA = {
    "frame": (lambda: {"found": FRAME}, {"found": ROWS}),
    "index": (lambda: FRAME.set_index("city"), ROWS),
    "series": (lambda: FRAME.city.value_counts(), {"Oslo": 1, "Rome": 1}),
    "long array": (lambda: np.arange(5000), list(range(5000))),
    "numpy": (lambda: [np.float32(0.1), np.int8(1), np.nan, -np.inf], [0.1, 1, None, "-Infinity"]),
    "named array": (lambda: np.array([("2027-01-02",)], dtype=[("on", "M8[D]")]), [{"on": "2027-01-02"}]),
    "cursor": (lambda: query("select 1 as id, 2 as id"), [{"id": 1, "id (2)": 2}]),
    "rows": (lambda: query("select 'lamp' as item", sqlite3.Row).fetchall(), [{"item": "lamp"}]),
    "named tuple": (lambda: collections.namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    "lazy": (lambda: Box(map(str, range(2))), {"item": ["0", "1"]}),
    "async": (pages, [{"page": 1}]),
    "command": (lambda: Command(result=query("select 1 as n")), [{"n": 1}]),
    "objects": (lambda: [Order(), Ticket()], [{"total": "1.50"}, "T-7"]),
    "keys": (lambda: {date(2027, 1, 2): 1, (1, 2): 2}, {"2027-01-02": 1, "[1,2]": 2}),
    "model": (lambda: Report(body=FRAME), {"body": ROWS, "key": "**********", "pages": 2}),
    "bytes": (lambda: [b"caf\xc3\xa9", b"\xff\x00"], ["café", {"base64": "/wA="}]),
    "file": (lambda: [io.StringIO("text")], ["text"]),
    "response": (lambda: httpx.Response(404, text="No."), {"status": 404, "body": "No."}),
}


@pytest.mark.parametrize("case", DATA)
async def test_a_result_arrives_as_data(case):
    make, expected = DATA[case]
    assert json.loads(await result_of(giving(lambda: make()))) == expected


@pytest.mark.parametrize("file", [CHART, png(), io.BytesIO(png()), Image.new("RGB", (2, 2))], ids=type)
@pytest.mark.parametrize("holder", [lambda f: f, lambda f: {"a": [Box(f)]}, lambda f: Report(body=f)])
async def test_an_image_is_attached_from_any_depth(file, holder):
    message = await result_message(giving(lambda: holder(file)))
    assert [Image.open(io.BytesIO(each.data)).size for each in message.attachments] == [(2, 2)]
    assert "attach" in message.content


class Detached:
    def __str__(self):
        raise RuntimeError("the password is hunter2")


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def doubled():
    value = ["x"]
    for _ in range(60):
        value = [value, value]
    return value


async def endless():
    while True:
        yield "x"


UNSENDABLE = {
    "opaque": (lambda: {"lock": threading.Lock()}, "no form as data"),
    "raising": (Detached, "raised RuntimeError"),
    "failing": (lambda: (1 / n for n in (1, 0)), "raised ZeroDivisionError"),
    "binary": (lambda: b"\xff" * 5000, "5,000 bytes"),
    "long": (lambda: "x" * 10_001, "limit of 10,000 characters"),
    "endless": (itertools.count, "limit of 10,000 characters"),
    "endless async": (endless, "limit of 10,000 characters"),
    "doubled": (doubled, "limit of 10,000 characters"),
    "deep": (lambda: nested(5000), "more than 100 deep"),
    "files": (lambda: [Attachment("image/png", png() + bytes(17_000_000))] * 2, "limit of 32 MB"),
}


@pytest.mark.parametrize("case", UNSENDABLE)
async def test_a_result_that_cannot_be_sent_says_so_and_why(case, monkeypatch):
    monkeypatch.setattr(results, "MAX_CHARACTERS", 10_000)
    make, reason = UNSENDABLE[case]
    message = await result_message(giving(make))
    assert message.error
    assert message.content.startswith("The tool ran, but its result could not be sent")
    assert reason in message.content
    assert "hunter2" not in message.content


async def test_the_deepest_result_allowed_is_stored_and_read_back(tmp_path):
    deepest = nested(results.MAX_DEPTH)
    agent = Agent("a", tools=[giving(lambda: deepest)])
    async with Team(agent, model=ScriptedModel([call("give"), "ok"]), store=tmp_path / "t.db") as team:
        await team.run("go", thread="t")
        [finished] = of_type(await team.threads.events("t"), "tool_finished")
    assert json.loads(finished.content) == deepest


async def test_a_tool_whose_result_was_lost_is_not_repeated_unasked():
    paid = []
    pay = tool(lambda: paid.append(1) or object(), name="pay")
    result = await Team(Agent("a", tools=[pay]), model=ScriptedModel([call("pay"), call("pay")])).run("go")
    assert (result.status, paid) == ("paused", [1])


async def test_a_hook_gets_the_data_of_a_result_that_can_be_read_only_once():
    outputs = []
    tools = [giving(lambda: query("select 1 as n"))]
    agent = Agent("a", tools=tools, after_tool=lambda result: outputs.append(result.output))
    await Team(agent, model=ScriptedModel([call("give"), "ok"])).run("go")
    assert outputs == [[{"n": 1}]]


async def test_a_table_can_be_the_answer_that_a_tool_ends_with():
    agent = Agent("a", tools=[giving(lambda: Command(goto=END, result=FRAME))])
    assert (await Team(agent, model=ScriptedModel([call("give")])).run("go")).output == ROWS


async def test_code_is_told_of_a_result_that_could_not_be_sent():
    async def caller(ctx):
        return await ctx.call(giving(object))

    assert "could not be sent" in await result_of(caller)
    with pytest.raises(OutputError, match="no form as data"):
        await pipeline(lambda ctx: object()).run("go")
