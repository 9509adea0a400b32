import asyncio
import random
import re

import pytest

from tasuki import Agent, Attachment, Context, ContextOverflow, Model, ModelError, RateLimitError, Team
from tasuki.testing import Recording, ReplayError, StrictProvider, call, transfer

KEY = "sk-very-secret-0123456789"
MODELS = {
    "boss": "openai:gpt-5.5",
    "scout": "google:gemini-3.8-flash",
    "closer": "anthropic:claude-sonnet-5-5",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "deep" / "run.yaml"


def record(path, script, play, **options):
    with StrictProvider(script) as provider, Recording(path, record=True, **options):
        return play(lambda name, **settings: provider.model(name, api_key=KEY, **settings))


def offline(name, **settings):
    """Its server is closed, so a call that gets past the recording fails."""
    with StrictProvider([]) as provider:
        return Model(name, base_url=provider.url(), **settings)


def ask(instructions="Be kind.", text="Hello"):
    return lambda model: Team(Agent("a", instructions), model=model("openai:gpt-5.5")).run_sync(text).output


def test_parallel_calls_and_delegates_replay_in_any_order(path):
    async def visit(city: str, ctx: Context) -> str:
        await asyncio.sleep(delays[city])
        return f"{city}, booked under {ctx.call_id} with {KEY}"

    def play(model):
        scout = Agent("scout", model=model(MODELS["scout"]), tools=[visit])
        closer = Agent("closer", model=model(MODELS["closer"]))
        boss = Agent("boss", model=model(MODELS["boss"]), tools=[scout.as_tool()], handoffs=[closer])
        result = Team(boss).run_sync(
            ["Plan a trip", Attachment.from_url("https://example.com/map.png?sig=SIGNED")],
            on_event=lambda _: None,
        )
        return result.output, result.path, result.usage, [m.content for m in result.messages]

    def scout(request):
        city = request.messages[0].content
        return call("visit", city=city) if len(request.messages) == 1 else f"{city} is fine."

    script = {
        "boss": [[call("scout", task="Oslo"), call("scout", task="Lima")], transfer("closer")],
        "scout": [scout] * 4,
        "closer": ["Go to both."],
    }
    delays = {"Oslo": 0.0, "Lima": 0.1}
    recorded = record(path, script, play)
    delays = {"Oslo": 0.1, "Lima": 0.0}
    with Recording(path):
        assert play(lambda name: offline(name, api_key=KEY)) == recorded
    assert recorded[2].input_tokens > 0
    assert not re.search(f"{KEY}|SIGNED", path.read_text())


def test_recording_twice_gives_the_same_file(path):
    def receipt(ctx: Context) -> str:
        return ctx.call_id

    def play(model):
        Team(Agent("a", tools=[receipt]), model=model("anthropic")).run_sync("Hi")

    files = []
    for _ in range(2):
        record(path, [call("receipt"), "Done."], play)
        files.append(path.read_text())
    assert files[0] == files[1]


def test_a_changed_prompt_shows_the_difference_and_the_mend(path):
    record(path, ["Hi."], ask("Rules:\nBe kind.\nBe brief."))
    with pytest.raises(ReplayError) as caught, Recording(path):
        ask("Rules:\nBe rude.\nBe brief.")(offline)
    assert "-  Be kind.\n+  Be rude.\n" in str(caught.value)
    assert "TASUKI_RECORD=1" in str(caught.value)


def test_a_mismatch_that_a_tool_swallows_still_fails(path):
    def play(instructions):
        def run(model):
            def consult() -> str:
                try:
                    return ask(instructions)(model)
                except ReplayError:
                    return "Hi."

            Team(Agent("b", tools=[consult]), model=model("openai:gpt-5.5")).run_sync("Go")

        return run

    record(path, [call("consult"), "Hi.", "Done."], play("Be kind."))
    with pytest.raises(ReplayError, match="Be rude"), Recording(path):
        play("Be rude.")(offline)


def test_calls_that_are_missing_or_extra_fail(path):
    record(path, ["Hi."], ask())
    with pytest.raises(ReplayError, match="never made"), Recording(path):
        pass
    with pytest.raises(ReplayError, match="after the last one"), Recording(path):
        [ask()(offline) for _ in range(2)]


def test_ignored_text_may_change(path):
    record(path, ["Hi."], ask("Today is 2027-01-02."), ignore=[r"\d{4}-\d\d-\d\d"])
    with Recording(path, ignore=[r"\d{4}-\d\d-\d\d"]):
        assert ask("Today is 2031-05-06.")(offline) == "Hi."


def test_errors_and_fallbacks_replay(path):
    def play(model):
        spare = model("anthropic:claude-haiku-4-5")
        team = Team(Agent("a"), model=model("openai:gpt-5.5", retries=0, fallback=spare))
        with pytest.raises(ContextOverflow, match="context window"):
            team.run_sync("Long")
        return team.run_sync("Short").usage

    usage = record(path, [ContextOverflow(""), RateLimitError("Wait."), "Hi."], play)
    with Recording(path):
        assert play(offline) == usage


async def test_a_call_that_was_cancelled_waits_to_be_cancelled_again(path):
    async def play(model):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(Team(Agent("a"), model=model("openai:gpt-5.5")).run("Hi"), 0.2)

    with StrictProvider([lambda _: asyncio.sleep(60)], repeat=True) as provider, Recording(path, record=True):
        await play(provider.model)
    with Recording(path):
        await play(offline)


def test_a_failed_attempt_keeps_the_old_recording(path):
    record(path, ["Hi."], ask())
    before = path.read_text()
    with pytest.raises(ModelError):
        record(path, [ModelError("Bad.", status=400)], ask())
    assert path.read_text() == before


@pytest.mark.parametrize("content", [None, "", "a: [", "- call: 1\n  continues: 4", "- {call: 1, reply: 3}"])
def test_a_missing_or_damaged_file_says_how_to_record(path, content):
    if content is not None:
        path.parent.mkdir()
        path.write_text(content)
    with pytest.raises(ReplayError, match=rf"(?s){re.escape(str(path))}.*TASUKI_RECORD=1"), Recording(path):
        pass


def test_any_text_survives_and_each_message_is_stored_once(path):
    dice = random.Random(1)
    pieces = [
        *"\n\n\n  \t\r#:-'\"\\|%\x00\x85\u2028\ufeff",
        "é🧾",
        "---",
        "...",
        "no",
        "1e3",
        "null",
        "=",
        "<<",
    ]
    texts = [
        "".join(dice.choices(pieces, k=dice.randint(0, 5))) + dice.choice(["x", "x\n", "x\n "])
        for _ in range(60)
    ]
    texts += ["no", "1e3", "null", "2027-01-02", "=", "<<", "0o7", "1_0"]

    def play(model):
        team = Team(Agent("a", "Stored once."), model=model("openai:gpt-5.5"))
        return [team.run_sync(text, thread="t").output for text in texts]

    assert record(path, texts, play) == texts
    with Recording(path):
        assert play(offline) == texts
    assert path.read_text(encoding="utf-8").count("Stored once.") == 1
    assert path.stat().st_size < 400 * len(texts)
