"""`tasuki check --live` and the live suite, on the strict provider."""

import json
from itertools import product

import pytest
from live import handoffs
from pydantic import BaseModel
from typer.testing import CliRunner

from tasuki import Agent, HostedCall, ModelError, Team, WebSearch
from tasuki.checks import check_live
from tasuki.cli import app
from tasuki.completion import FINAL_ANSWER
from tasuki.testing import Reply, StrictProvider, call

APIS = ["openai-chat", "openai-responses", "anthropic", "gemini"]


class Verdict(BaseModel):
    score: int


def obliging(request):
    """Searches if it may, calls the first tool once, and then gives the code."""
    has_called = any(message.role == "tool" for message in request.messages[-1:])
    if request.brief.hosted:
        return Reply("Found.", hosted_calls=[HostedCall("web_search", '{"query": "q"}')])
    if request.tools and not has_called:
        return call(request.tools[0], **{"order_id": "A17"} if "find_order" in request.tools else {})
    if FINAL_ANSWER in request.tools:
        return call(FINAL_ANSWER, tracking_code=handoffs.CODE)
    return f"It is {handoffs.CODE}."


def refund() -> str:
    raise AssertionError("A check must run no tool.")


def statuses(probes):
    return {(probe.model.partition(":")[0], probe.feature): probe.status for probe in probes}


def test_each_model_is_tried_with_each_feature_that_it_is_used_for():
    with StrictProvider([obliging], repeat=True) as provider:
        careful = provider.model("anthropic", fallback=provider.model("google"))
        billing = Agent("billing", model=careful, tools=[refund, WebSearch()])
        judge = Agent("judge", output=Verdict)
        roamer = Agent("roamer", model=lambda ctx: careful)
        triage = Agent("triage", handoffs=[billing, judge, roamer], must_route=True)
        probes = check_live(Team(triage, model=provider.model("openai")))
    basics = ["a reply", "streaming", "a handoff"]
    expected = [
        *product(
            ["openai"], [*basics, "the tools of 'triage', with a required call", "the output of 'judge'"]
        ),
        *product(["anthropic", "google"], [*basics, "the tools of 'billing'", "WebSearch()"]),
    ]
    assert statuses(probes) == dict.fromkeys(expected, "ok") | {("-", "agent 'roamer'"): "skipped"}
    assert len(provider.requests) == 20  # each call, and each search, is also sent back once


def test_a_refusal_is_told_from_a_passing_fault_and_no_fallback_hides_it():
    def picky(request):
        if request.tools:
            return ModelError("This model takes no tools.", status=400)
        return ModelError("Busy.", status=503) if request.messages[-1].role == "system" else "OK."

    with StrictProvider([picky], repeat=True) as provider, StrictProvider([obliging], repeat=True) as spare:
        model = provider.model("groq", retries=0, fallback=spare.model("google"))
        probes = check_live(Team(Agent("triage", handoffs=[Agent("billing")]), model=model))
    assert [probe.status for probe in probes] == ["ok", "ok", "failed", "refused", *["ok"] * 4]
    assert probes[3].detail == "This model takes no tools. (HTTP 400)"


def test_the_command_says_what_was_refused(tmp_path, monkeypatch):
    path = tmp_path / "team.yaml"
    path.write_text("version: 1\nmodel: openai:gpt-5.5\nagents: {clerk: {instructions: Help.}}\n")
    with StrictProvider(["OK.", "OK.", ModelError("Wrong key.", status=401)]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url())
        passed = CliRunner().invoke(app, ["check", "--live", str(path)])
        refused = CliRunner().invoke(app, ["check", "--live", "--json", str(path)])
    assert (passed.exit_code, passed.stdout.splitlines()[1]) == (0, "ok      openai:gpt-5.5  streaming")
    first, rest = json.loads(refused.stdout)["live"]
    assert (refused.exit_code, first["detail"], rest["status"]) == (1, "Wrong key. (HTTP 401)", "skipped")


@pytest.mark.parametrize(("first", "second"), list(zip(APIS, [*APIS[1:], APIS[0]], strict=True)))
async def test_the_live_suite_passes_on_a_model_that_does_as_it_is_told(first, second, tmp_path):
    with StrictProvider([obliging], repeat=True) as provider:
        one, other = provider.model(first), provider.model(second)
        await handoffs.test_a_handoff_and_a_tool_whole_and_then_streamed(one, other)
        await handoffs.test_a_typed_answer_beside_tools(one)
        await handoffs.test_an_approval_across_a_restart(one, tmp_path)
        if first != "openai-chat":
            await handoffs.test_a_web_search_reaches_the_next_agent(one, other)
