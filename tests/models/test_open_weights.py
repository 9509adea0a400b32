"""Replies of hosts that leave calls and reasoning in the text, or stream calls oddly."""

import json
import random

import pytest
from models.canned import Answer, Ear, says, streams

from tasuki import Agent, Model, Team
from tasuki.completion import AgentPrompt, Request, ToolSpec
from tasuki.messages import Message

PROMPT = AgentPrompt(
    "", tuple(ToolSpec(name, "", {}) for name in ("weather", "clock", "transfer_to_billing"))
)
CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
OSLO = [("weather", {"city": "Oslo"})]
TRANSFER = [("transfer_to_billing", {})]
STOP = {"choices": [{"finish_reason": "stop"}]}


async def read(server, answer, ear, model=None, prompt=PROMPT):
    server.answers = [answer]
    model = model or Model("llamacpp:mine", base_url=server.url, retries=0)
    return await model.complete(Request("a", prompt, [Message("user", "Hi.")]), ear)


def streamed(text, size):
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    return streams(*({"choices": [{"delta": {"content": piece}}]} for piece in pieces), STOP)


async def read_every_way(server, text, prompt=PROMPT):
    """The reply, which must be the same whole and however it is streamed."""
    reply = await read(server, says(text), Ear(streaming=False), prompt=prompt)
    for size in (1, 7, len(text)):
        ear = Ear()
        other = await read(server, streamed(text, size), ear, prompt=prompt)
        assert (other.text, ear.heard, other.calls, ear.thought) == (
            reply.text,
            reply.text,
            reply.calls,
            reply.reasoning,
        )
    return reply


def calls_of(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (CALL, OSLO),
        (f"```json\n{CALL}\n```", OSLO),
        (f"[{CALL}, {CALL}]", OSLO * 2),
        (f'{{"type": "function", "function": {CALL}}}', OSLO),
        ('{"name": "weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}', OSLO),
        ('{"name": "transfer_to_nobody"}', [("transfer_to_nobody", {})]),
        (f"<tool_call>\n{CALL}\n</tool_call>", OSLO),
        (f"<tool_call>{CALL}", OSLO),
        (f"{CALL}\n</tool_call>", OSLO),
        (f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call>", OSLO * 2),
        (f"```xml\n<tool_call>{CALL}</tool_call>\n```", OSLO),
        (f"<think>Hm.</think>\n<tool_call>{CALL}</tool_call>", OSLO),
        (f"<think>Hm.</think>\n{CALL}", OSLO),
        ('<tool_call>{"name": "unknown", "arguments": {}}</tool_call>', [("unknown", {})]),
        (
            "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
            OSLO,
        ),
        ("<tool_call>\n<function=transfer_to_billing>\n</function>\n</tool_call>", TRANSFER),
        ("<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>", OSLO),
        ('<function=weather>{"city": "Oslo"}</function>', OSLO),
        ('<function=weather>{"name": "Oslo"}</function>', [("weather", {"name": "Oslo"})]),
        ('<function_calls><invoke name="weather"><parameter name="city">Oslo</parameter></invoke>', OSLO),
        ('<|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}', OSLO),
        (f"<|tool_call|>[{CALL}]", OSLO),
        (f"[TOOL_CALLS][{CALL}]", OSLO),
        ('[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}[TOOL_CALLS]clock[ARGS]{}', [*OSLO, ("clock", {})]),
        ('[weather(city="Oslo")]', OSLO),
        ('<|tool_call_start|>[weather(city="Oslo")]<|tool_call_end|>', OSLO),
        ("transfer_to_billing()", TRANSFER),
        ('<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}', OSLO),
        ('<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city": "Oslo"}', OSLO),
        (
            '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{"city": "Oslo"}',
            OSLO,
        ),
        ('<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{"city": "Oslo"}\n```', OSLO),
    ],
)
async def test_a_call_written_as_text_is_a_call(server, text, calls):
    reply = await read_every_way(server, text)
    assert (reply.text, calls_of(reply)) == ("", calls)


@pytest.mark.parametrize("words", ["Let me look.\n", "Let me look. "])
async def test_the_words_before_such_a_call_are_kept(server, words):
    reply = await read_every_way(server, f"{words}<tool_call>{CALL}</tool_call>")
    assert (reply.text, calls_of(reply)) == (words, OSLO)


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"Write `<tool_call>{CALL}</tool_call>`",
        f"The model wrote <tool_call>{CALL}</tool_call> and stopped.",
        f"You could send {CALL}",
        f"{CALL} is what you would send.",
        '{"name": "Ada", "arguments": {}}',
        '{"name": "weather", "temperature": 3}',
        "[1] weather(city) is a function",
        "```python\nprint(1)\n```",
        "weather is fine <b>today</b> [really]",
        "Close it with `</think>`, or with </think> alone.",
        "Use <think> and\n</think>\nas a pair.",
        "<thin",
    ],
)
async def test_an_answer_that_only_shows_a_call_or_a_tag_is_left_alone(server, text):
    reply = await read_every_way(server, text)
    assert (reply.text, reply.calls) == (text, [])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "weather", "arguments": {"city": "Os</tool_call>',
        '{"name": "weather", "arguments": {"city": Oslo}}',
        "<tool_call>???</tool_call>",
        "<function=weather><parameter=city>Os",
        'weather("Oslo")',
    ],
)
def test_a_broken_call_is_sent_back_and_never_run(server, text):
    ran = []

    def weather(city: str = "") -> str:
        ran.append(city)
        return "Sunny."

    server.answers = [says(text), says("A real answer.")]
    result = Team(Agent("a", tools=[weather]), model=Model("vllm:mine", base_url=server.url)).run_sync("Hi.")
    assert (result.output, ran) == ("A real answer.", [])
    assert json.loads(server.seen[1].body)["messages"][-1]["role"] == "tool"


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hm.</think>\n\nYes.",
        "\n[THINK]Hm.[/THINK]Yes.",
        "Hm.</think>Yes.",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
    ],
)
async def test_reasoning_stays_out_of_the_answer(server, text):
    reply = await read_every_way(server, text)
    assert (reply.text, reply.reasoning) == ("Yes.", "Hm.")


@pytest.mark.parametrize(("name", "restarts"), [("vllm:qwen3", [0, 0]), ("vllm:mine", [1, 0])])
async def test_reasoning_that_the_template_opened_is_not_streamed_once_it_is_known(server, name, restarts):
    model = Model(name, base_url=server.url)
    for count in restarts:
        ear = Ear()
        await read(server, streamed("Stall them.\n</think>\n\nYes.", 3), ear, model)
        assert (ear.heard, len(ear.retries)) == ("Yes.", count)


async def test_a_model_that_does_not_open_in_reasoning_streams_from_its_second_reply(server):
    model, ears = Model("vllm:qwen3", base_url=server.url), [Ear(), Ear()]
    for ear in ears:
        await read(server, streamed("Yes, it is.", 4), ear, model)
    assert [ear.deltas for ear in ears] == [["Yes, it is."], ["Yes,", " it ", "is."]]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai:qwen3", lambda text: {"output": [{"type": "message", "content": [text("output_text")]}]}),
        ("anthropic:qwen3", lambda text: {"content": [text("text")]}),
    ],
)
async def test_other_apis_of_an_open_weight_host_are_read_alike(server, name, body):
    answer = Answer(body(lambda kind: {"type": kind, "text": f"<think>Hm.</think><tool_call>{CALL}"}))
    reply = await read(server, answer, Ear(), Model(name, base_url=server.url))
    assert (reply.text, calls_of(reply)) == ("", OSLO)


async def test_a_vendors_text_is_never_taken_for_a_call(server):
    reply = await read(server, says(CALL), Ear(), Model("openai-chat:gpt-5.5", base_url=server.url))
    assert (reply.text, reply.calls) == (CALL, [])


async def test_any_text_is_streamed_as_it_is_read_whole(server):
    bits = ["<think>", "</think>", "<tool_call>", "</tool_call>", CALL, "```", "\n", " ", "Hi", "[", "<", "`"]
    for seed in range(60):
        dice = random.Random(seed)
        text, ear = "".join(dice.choices(bits, k=dice.randint(1, 7))), Ear()
        reply = await read(server, streamed(text, dice.randint(1, 9)), ear)
        assert ear.heard == reply.text == (await read(server, says(text), Ear(streaming=False))).text, text


def part(arguments=None, index=0, id=None, name=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


START, END, WHOLE = '{"city":', '"Oslo"}', '{"city":"Oslo"}'
BOTH = [*OSLO, ("weather", {"city": "Rome"})]


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([part("", 0, "a", "weather"), part(START, 0), part(END, 1)], OSLO),
        ([part(START, None, "a", "weather"), part(END, None, "")], OSLO),
        ([part(START, 0, "a", "weather"), part(END, 0, "b")], OSLO),
        ([part(START, 0, "a", "weather"), part(END, 1, "b")], OSLO),
        ([part(START, 0, "a", "weather"), part(END, 0, "b", "weather")], OSLO),
        ([part(START, "0", 7, "weather"), part(END, "0", 7, "weather")], OSLO),
        ([part("{}", 0, "a", "weather"), part(START), part(END)], OSLO),
        ([part(START, 0, "a", "weather"), part(END), part("{}")], OSLO),
        ([part(START, 0, "a", "weather"), part(END), part(WHOLE, 0, "a", "weather")], OSLO),
        ([part(START, 0, "a", "weather"), part(WHOLE)], OSLO),
        ([part(None, 0, "a", "wea"), part(WHOLE, 0, None, "ther")], OSLO),
        ([part(None, 0, "a"), part(WHOLE, 0, None, "weather"), part("", 1, "", "")], OSLO),
        ([part(json.dumps(WHOLE), 0, "a", "weather")], OSLO),
        ([{}, part(WHOLE, 1, "a", "weather")], OSLO),
        ([part(WHOLE, 0, "a", "weather"), part('{"city":"Rome"}', 0, "b", "weather")], BOTH),
        ([part(WHOLE, 0, "a", "weather"), part('{"city":"Rome"}', 0, "a", "weather")], BOTH),
        ([part(WHOLE, 0, "a", "weather"), part(START, 1, "a", "weather"), part('"Rome"}', 1, "a")], BOTH),
        ([part(WHOLE, None, None, "weather"), part(WHOLE, None, None, "weather")], OSLO * 2),
        ([part("", 0, "a", "clock"), part("", 0, "b", "clock")], [("clock", {})] * 2),
        (
            [
                part(START, 0, "a", "weather"),
                part(START, 1, "b", "weather"),
                part(END, 0),
                part('"Rome"}', 1),
            ],
            BOTH,
        ),
        (
            [
                part(START, None, "a", "weather"),
                part("", None, "b", "clock"),
                part(END, None, "a"),
            ],
            [*OSLO, ("clock", {})],
        ),
    ],
)
async def test_streamed_calls_survive_odd_ids_indexes_and_placeholders(server, fragments, calls):
    events = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    assert calls_of(await read(server, streams(*events, STOP), Ear())) == calls
