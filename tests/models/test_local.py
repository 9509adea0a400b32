"""The embedded model, for real: these tests download the default model once, and run it."""

import asyncio
import datetime
import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from types import SimpleNamespace
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from tasuki._utils.hub import hub_path
from tasuki.completion import AgentPrompt, Request, ToolSpec
from tasuki.errors import ContextOverflow, ModelError, ReplyTruncated, TeamError
from tasuki.messages import Message, ToolCall
from tasuki.models import Model
from tasuki.models.local import DEFAULT_MODEL, LocalModel, gguf_path, runtime

NAME = f"local:{DEFAULT_MODEL}"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the weather in a city.", CITY)
TIME = ToolSpec("get_time", "Tell the time.", {"type": "object", "properties": {}})
STORY = "Write a very long story about a fox."
AFTER_A_CALL = [
    Message("user", "What is the weather in Oslo?"),
    Message("assistant", tool_calls=(ToolCall("c1", "get_weather", '{"city": "Oslo"}'),)),
    Message("tool", "It is 17 degrees in Oslo.", call_id="c1", name="get_weather"),
]

TEMPLATE_WITHOUT_TOOLS = """\
{%- for message in messages -%}
<|start_of_role|>{{ message.role }}<|end_of_role|>{{ message.content }}<|end_of_text|>
{% endfor -%}
<|start_of_role|>assistant<|end_of_role|>"""


class Collector:
    streaming = True

    def __init__(self):
        self.deltas = []
        self.started = asyncio.Event()

    def text(self, delta):
        self.deltas.append(delta)
        self.started.set()


async def ask(messages, *, model=None, listener=None, require_tool=False, **brief):
    view = [Message("user", messages)] if isinstance(messages, str) else messages
    request = Request("clerk", AgentPrompt(**brief), view, require_tool)
    return await (model or Model(NAME)).complete(request, listener or Collector())


def only(number):
    return {"type": "object", "properties": {"n": {"const": number}}, "required": ["n"]}


def python(code, **env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | env, text=True, **pipes)


async def test_text_streams_and_costs_nothing():
    listener = Collector()
    reply = await ask("What is the capital of France?", listener=listener)
    assert reply.text == "The capital of France is Paris."
    assert len(listener.deltas) > 3
    assert "".join(listener.deltas) == reply.text
    assert (reply.model, reply.usage.requests, reply.usage.cost) == (NAME, 1, 0)
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0


async def test_it_calls_the_tool_that_fits_and_says_nothing_of_it():
    listener = Collector()
    reply = await ask("What is the weather in Oslo?", tools=(TIME, WEATHER), listener=listener)
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [
        ("get_weather", {"city": "Oslo"})
    ]
    assert (reply.text, listener.deltas, reply.usage.requests) == ("", [], 1)


async def test_small_talk_gets_text_unless_a_tool_is_required():
    free = await ask("Hello there", tools=(TIME, WEATHER))
    forced = await ask("Hello there", tools=(TIME, WEATHER), require_tool=True)
    assert (bool(free.text), len(free.calls)) == (True, 0)
    assert (forced.text, len(forced.calls)) == ("", 1)


async def test_after_a_call_it_answers_from_the_result():
    reply = await ask(AFTER_A_CALL, tools=(TIME, WEATHER))
    assert not reply.calls
    assert "17 degrees" in reply.text


class Line(BaseModel):
    kind: Literal["food", "travel"]
    cents: int = Field(gt=0)


class Claim(BaseModel):
    day: datetime.date
    lines: list[Line] = Field(min_length=1, max_length=1)
    flags: set[bool] = Field(max_length=1)  # uniqueItems is a keyword that the grammar engine lacks


async def test_output_fits_its_schema():
    reply = await ask("Tell me a joke.", output=Claim.model_json_schema())
    assert len(Claim.model_validate_json(reply.text).lines) == 1


async def test_a_forced_call_fits_a_schema_with_definitions():
    tools = (ToolSpec("file_claim", "File an expense claim.", Claim.model_json_schema()),)
    [call] = (await ask("Hello there", tools=tools, require_tool=True)).calls
    assert len(Claim.model_validate_json(call.arguments).lines) == 1


async def test_a_long_list_is_not_cut_short():
    numbers = {"type": "array", "items": {"type": "integer"}}
    schema = {"type": "object", "properties": {"numbers": numbers}, "required": ["numbers"]}
    reply = await ask(f"Copy these numbers: {list(range(1, 21))}", output=schema)
    assert json.loads(reply.text)["numbers"] == list(range(1, 21))


async def test_a_pattern_that_no_grammar_can_hold_still_gives_json():
    code = {"type": "string", "pattern": "^(?!x)", "maxLength": 5}
    schema = {"type": "object", "properties": {"code": code}, "required": ["code"]}
    jsonschema.validate(json.loads((await ask("Tell me a joke.", output=schema)).text), schema)


async def test_a_reply_that_is_cut_off_raises():
    with pytest.raises(ReplyTruncated, match="max_tokens") as caught:
        await ask(STORY, model=Model(NAME, max_tokens=3))
    assert (caught.value.agent, caught.value.usage.output_tokens) == ("clerk", 3)


async def test_a_long_conversation_overflows():
    with pytest.raises(ContextOverflow, match="8192 tokens"):
        await ask("word " * 9000)


async def test_text_cannot_end_its_own_turn():
    one_token, marker = await ask("a", output=only(1)), await ask("<|end_of_text|>", output=only(1))
    assert marker.usage.input_tokens > one_token.usage.input_tokens


async def test_concurrent_calls_on_two_loops_share_one_copy():
    path = await asyncio.to_thread(gguf_path)
    replies = await asyncio.gather(
        ask("Hello", output=only(1)),
        ask("Hello", output=only(2), model=LocalModel(str(path))),
        asyncio.to_thread(asyncio.run, ask("Hello", output=only(3), model=LocalModel())),
    )
    assert [reply.text for reply in replies] == ['{"n": 1}', '{"n": 2}', '{"n": 3}']
    with pytest.raises(ModelError, match="already loaded with context_window=8192"):
        await ask("Hello", model=LocalModel(str(path), context_window=512))


async def test_cancelling_stops_the_generation(monkeypatch):
    loaded = await runtime.load(DEFAULT_MODEL, 8192, None)
    server, chunks = loaded._server, []

    def counted(body, on_chunk):
        server.handle_chat_completions(body, lambda chunk: chunks.append(chunk) or on_chunk(chunk))

    monkeypatch.setattr(loaded, "_server", SimpleNamespace(handle_chat_completions=counted))
    listener = Collector()
    counting = asyncio.create_task(ask("Count from 1 to 1000, with commas.", listener=listener))
    await listener.started.wait()
    counting.cancel()
    await ask("Hello", output=only(1))  # calls take turns, so the first has ended
    assert len(chunks) < 100  # of some 800


async def test_its_port_wants_a_key():
    address = (await runtime.load(DEFAULT_MODEL, 8192, None))._server.listening_address
    assert address.startswith("http://127.0.0.1:")
    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", '{"messages": []}')
    assert connection.getresponse().status == 401
    connection.close()


def test_a_process_exits_quietly_in_mid_reply():
    gguf_path()
    process = python(f"""
import asyncio, sys
from tasuki.completion import AgentPrompt, Request
from tasuki.messages import Message
from tasuki.models.local import LocalModel

class Quits:
    streaming = True
    def text(self, delta):
        sys.exit(7)

asyncio.run(LocalModel().complete(Request("a", AgentPrompt(), [Message("user", {STORY!r})]), Quits()))
""")
    assert (process.communicate(), process.returncode) == (("", ""), 7)


@pytest.fixture
def folder(tmp_path):
    """The default model as a user's own folder, with a chat template that has no tool calls."""
    gguf_path()
    names = ["config.json", "tokenizer.json", "model.safetensors", "tokenizer_config.json"]
    source = hub_path(DEFAULT_MODEL, names, extra="local")
    folder = tmp_path / "my model"
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(source / name)
    (folder / "chat_template.jinja").write_text(TEMPLATE_WITHOUT_TOOLS)
    return folder


async def test_a_folder_is_converted_once_and_uses_its_own_template(folder, tmp_path):
    code = f"from tasuki.models.local import gguf_path; print(gguf_path({str(folder)!r}), end='')"
    racers = [python(code, TASUKI_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2)]
    paths, logs = zip(*[racer.communicate() for racer in racers], strict=True)
    [file] = (tmp_path / "cache").rglob("*.gguf")
    assert paths == (str(file), str(file))
    assert "".join(logs).count("Converting") == 1

    model = Model(f"local:{file}")
    assert "Paris" in (await ask("What is the capital of France?", model=model)).text
    with pytest.raises(ModelError, match=r"no tool calls.*trained for tools"):
        await ask("Hello", model=model, tools=(WEATHER,))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("config.json", '{"model_type": "qwen3"}', "its architecture is 'qwen3'.*GGUF build"),
        ("config.json", '{"model_type": "llama", "rope_scaling": {"factor": 8}}', "RoPE scaling"),
        ("config.json", '{"model_type": "granitemoehybrid", "layer_types": ["mamba"]}', "Mamba"),
        ("config.json", "{}", "its files lack 'model_type'"),
        ("tokenizer.json", '{"pre_tokenizer": null}', "its tokenizer"),
        ("model.safetensors", "cut short", "Cannot convert"),
    ],
)
def test_a_folder_that_cannot_be_converted_says_why(folder, tmp_path, monkeypatch, name, content, complaint):
    monkeypatch.setenv("TASUKI_CACHE_DIR", str(tmp_path / "cache"))
    (folder / name).unlink()
    (folder / name).write_text(content)
    with pytest.raises(ModelError, match=complaint):
        gguf_path(str(folder))
    assert {file.suffix for file in (tmp_path / "cache").rglob("*.*")} <= {".lock"}


async def test_a_missing_or_broken_file_is_a_sentence(tmp_path, capfd):
    with pytest.raises(ModelError, match="There is no file or folder"):
        await ask("Hello", model=Model("local:models/typo.gguf"))
    (tmp_path / "broken.gguf").write_text("<html>Not found</html>")
    with pytest.raises(ModelError, match="could not load"):
        await ask("Hello", model=Model(f"local:{tmp_path}/broken.gguf"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [({"api_key": "k"}, "takes no 'api_key'"), ({"thread": 2}, "'threads'"), ({"threads": 0}, "above 0")],
)
def test_a_wrong_setting_fails_at_once(setting, complaint):
    with pytest.raises(TeamError, match=complaint):
        Model(NAME, **setting)
