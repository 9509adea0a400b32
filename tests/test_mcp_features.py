import asyncio
import copy
import json
import random
import sys

import pytest

pytest.importorskip("mcp")

from mcp.server.mcpserver import Context as ServerContext
from mcp.server.mcpserver import MCPServer as Server
from mcp_hosting import hosting, last_result, use
from pydantic import Field, create_model

from tasuki import Agent, Attachment, MCPServer, Message, Team, ToolError
from tasuki._utils.schema import SchemaValidationError, TypeSchema
from tasuki.mcp.schemas import standard_schema
from tasuki.testing import ScriptedModel, call

PNG = b"\x89PNG\r\n\x1a\n"


def library():
    server = Server("library", instructions="Unlock before you read.", log_level="CRITICAL")

    @server.tool()
    async def unlock(ctx: ServerContext) -> str:
        server.add_tool(lambda: "x", name="extra")
        if ctx.protocol_version < "2026":
            await ctx.session.send_tool_list_changed()
        else:
            await ctx.notify_tools_changed()
        return "Open."

    @server.tool()
    async def index(books: int, context: ServerContext, ctx: str = "") -> str:
        for done in range(1, books + 1):
            await context.report_progress(done, books, f"Book {done}")
        return f"Indexed {ctx}."

    server.resource("doc://rules", name="rules", description="House rules.")(lambda: "No food.")
    server.resource("doc://map", name="map", mime_type="image/png")(lambda: PNG)
    server.resource("doc://books/{isbn}", name="book")(lambda isbn: f"Book {isbn}")
    server.prompt(name="review")(lambda title: f"Review {title}.")
    return server


@pytest.fixture(params=["current", "sessions", "sse"])
def url(request):
    with hosting(library(), request.param) as url:
        yield url


async def test_progress_changes_and_instructions_on_each_transport(url):
    server = MCPServer(url, name="library", prefix="lib")
    model = ScriptedModel([call("lib_index", books=3, ctx="all"), call("lib_unlock"), "Done."])
    async with Team(Agent("a", "Help.", tools=[server]), model=model) as team:
        events = [event async for event in team.stream("Go")]
        async with asyncio.timeout(30):  # half the time after which it would be listed again anyway
            while "lib_extra" not in [tool.name for tool in await server.tools()]:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    started, *progress, finished = [event for event in events if getattr(event, "call_id", "")][:5]
    assert [event.data for event in progress] == [
        {"progress": done, "total": 3, "message": f"Book {done}"} for done in (1, 2, 3)
    ]
    assert {event.call_id for event in progress} == {started.call_id}
    assert finished.content == "Indexed all."
    assert model.shown("a").instructions == (
        "Help.\n\nThe server library says this about its tools, whose names here start with lib_:\n"
        "Unlock before you read."
    )


async def test_resources_and_prompts_from_code_and_from_a_model():
    reads = [call("read_resource", uri=uri) for uri in ("doc://books/7", "doc://map", "doc://nothing")]
    model = ScriptedModel([[call("list_resources"), *reads], "Done."])
    with hosting(library()) as url:
        server = MCPServer(url, resources=True, instructions=False)
        async with Team(Agent("a", tools=[server]), model=model) as team:
            assert [each.name for each in await server.list_resources()] == ["rules", "map"]
            assert await server.read_resource("doc://rules") == ["No food."]
            assert await server.read_resource("doc://map") == [Attachment("image/png", PNG)]
            assert [each.name for each in await server.list_prompts()] == ["review"]
            with pytest.raises(ToolError, match="Unknown prompt"):
                await server.get_prompt("nothing")
            prompt = await server.get_prompt("review", {"title": "Emma"})
            assert prompt == [Message("user", "Review Emma.")]
            await team.run(prompt)
    listed, book, picture, missing = model.shown("a").messages[-4:]
    assert [each["name"] for each in json.loads(listed.content)] == ["rules", "map", "book"]
    assert book.content == "Book 7"
    assert picture.attachments == (Attachment("image/png", PNG),)
    assert missing.error
    assert "may have run" not in missing.content
    assert model.shown("a").instructions == ""


BARE_SERVER = """
import json, sys
results = json.loads(sys.argv[1])
about = {"name": "bare", "version": "1"}
results["initialize"] = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def bare(results, **options):
    """A server that sends what the SDK's own would not."""
    return MCPServer(sys.executable, ["-c", BARE_SERVER, json.dumps(results)], name="bare", **options)


def listing(*tools, content=({"type": "text", "text": "Ran."},)):
    return {"tools/list": {"tools": tools}, "tools/call": {"content": content}}


async def test_one_bad_tool_does_not_take_its_server_down(caplog):
    usable = [
        {"name": "no_schema"},
        {"name": "no_type", "inputSchema": {"properties": None, "required": None}, "description": None},
        {"name": "odd_extras", "inputSchema": {}, "annotations": 3, "outputSchema": {"type": "array"}},
        {"name": "final_answer", "inputSchema": {"type": "object", "properties": {"any": True}}},
    ]
    broken = [
        None,
        {"inputSchema": {}},
        {"name": "text", "inputSchema": "none"},
        {"name": "array", "inputSchema": {"type": "array"}},
        {"name": "bad_bound", "inputSchema": {"properties": {"n": {"minimum": "one"}}}},
    ]
    model = ScriptedModel([call("no_schema"), last_result])
    server = bare(listing(*broken, *usable), approval=["array"])
    async with Team(Agent("a", tools=[server]), model=model) as team:
        assert (await team.run("Go")).output == "Ran."
    offered = [tool.name for tool in model.shown("a").brief.tools]
    assert offered == ["no_schema", "no_type", "odd_extras", "final_answer_tool"]
    assert all(name in caplog.text for name in ("no name", "'text'", "'array'", "'bad_bound'"))


async def test_a_server_may_have_no_tools_and_a_broken_list_is_named_by_its_field():
    async with bare({}) as server:
        assert await server.tools() == []
        assert await server.list_prompts() == []
    with pytest.raises(ToolError, match=r"breaks the protocol \(tools"):
        await bare({"tools/list": {"tools": "none"}}).__aenter__()


async def test_a_misspelt_approval_still_guards_where_tools_differ_by_user():
    server = bare(listing({"name": "refund"}), env={"USER": lambda ctx: "ann"}, approval=["refnd", "admin"])
    async with Team(Agent("a", tools=[server]), model=ScriptedModel([call("refund")])) as team:
        assert (await team.run("Go")).status == "paused"


async def test_an_empty_or_mislabelled_image_is_not_passed_on_as_it_is():
    images = [{"type": "image", "mimeType": "image/png", "data": data} for data in ("", "/9j/4A==")]
    async with bare(listing({"name": "look"}, content=images)) as server:
        text, *files = await use(server, "look")
    assert "damaged" in text
    assert files == [Attachment("image/jpeg", b"\xff\xd8\xff\xe0")]


PET = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
PET_REFERENCE = {"$ref": "#/components/schemas/Pet"}


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, [1], [0]),
        ({"type": "number", "maximum": 5, "exclusiveMaximum": False}, [5], [6]),
        ({"type": "string", "enum": ["a"], "nullable": True}, ["a", None], ["b"]),
        ({"type": "string", "nullable": False}, ["a"], [None]),
        ({"allOf": [PET_REFERENCE], "nullable": True}, [None, {"id": 1}], [{}]),
        ({"type": "array", "items": {**PET_REFERENCE, "x-nullable": True}}, [[None, {"id": 1}]], [[1]]),
        ({"$ref": "#/components/schemas/Missing"}, [1, {}], []),
        ({"$ref": "https://schemas.example/pet.json"}, [1], []),
        ({"properties": {"a": {"type": "file", "required": True}}}, [{"a": "x"}], [{}, {"a": 1}]),
        ({"properties": {"id": {"readOnly": True}}, "required": ["id", "a", "a"]}, [{"a": 1}], [{}]),
        (
            {"properties": {"nullable": {"type": "boolean"}, "type": {}}},
            [{"nullable": True}],
            [{"nullable": 1}],
        ),
        ({"items": [{"type": "string"}], "additionalItems": False}, [["a"]], [[1], ["a", "b"]]),
        ({"oneOf": [PET, PET], "discriminator": {"propertyName": "id"}}, [{"id": 1}], [{}]),
        ({"type": "string", "pattern": r"^\p{L}+$", "examples": {"one": {"value": "é"}}}, ["é"], [1]),
        ({"patternProperties": {r"\p{L}": {}}, "additionalProperties": False}, [{"é": 1}], []),
    ],
)
def test_schemas_from_openapi_mean_what_they_meant(field, good, bad):
    written = {"properties": {"x": field}, "components": {"schemas": {"Pet": PET}}}
    schema = TypeSchema(standard_schema(copy.deepcopy(written)))
    for value in good:
        schema.load({"x": value})
    for value in bad:
        with pytest.raises(SchemaValidationError):
            schema.load({"x": value})


def test_a_pattern_is_told_to_the_model_and_data_is_not_taken_for_a_schema():
    data = {"default": {"pattern": "*.py", "nullable": True, "type": None}}
    fields = standard_schema({"properties": {"word": {"pattern": r"\p{L}"}, "filter": copy.deepcopy(data)}})
    assert fields["properties"] == {"word": {"description": r"It must match /\p{L}/."}, "filter": data}


def test_standard_schemas_are_left_as_they_are():
    rng = random.Random(1)

    def kind(depth):
        if depth == 0:
            return rng.choice([int, str, float, bool])
        inner = kind(depth - 1)
        return rng.choice([list[inner], dict[str, inner], tuple[inner, int], inner | None, model(depth - 1)])

    def model(depth):
        names = rng.sample(["type", "nullable", "required", "example", "items", "pattern"], 2)
        fields = {name: (kind(depth), rng.choice([..., None, Field(description="A.")])) for name in names}
        return create_model(f"Model{rng.randrange(10**9)}", **fields)

    for _ in range(20):
        schema = model(2).model_json_schema()
        assert standard_schema(copy.deepcopy(schema)) == schema
