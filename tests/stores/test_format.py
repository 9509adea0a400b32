"""A store of every format so far must open and go on. If this fails, mend the code, not the fixture."""

import shutil

import pytest
from stores.format_fixture import FIXTURES, RECEIPT, build_team

from tasuki import Answer, Approve, Reject


@pytest.fixture(params=[1])
def location(request, tmp_path):
    return shutil.copy(FIXTURES / f"format-{request.param}.sqlite", tmp_path)


async def test_a_paused_thread_resumes(location):
    script = {
        "auditor": ["Nothing to flag."],
        "billing": ["Refunded 4200 yen."],
        "reviewer": ["All is well."],
    }
    effects = []
    async with build_team(location, script, effects) as team:
        assert [info.id for info in await team.threads.list(metadata={"owner": "alice"})] == ["paused"]
        pending = {call.tool: call.id for call in (await team.threads.result("paused")).pending}
        decisions = {"refund": Approve(), "ask_amount": Answer(4200), "flag": Reject("No need.")}
        result = await team.resume("paused", {pending[tool]: decisions[tool] for tool in decisions})
        messages = await team.threads.messages("paused")
    assert (result.output, result.path) == ("All is well.", ["triage", "billing", "reviewer"])
    assert (effects, result.state.notes) == (["refund A7"], ["found A7", "refunded A7"])
    assert {"Hello", "こんにちは", "I was charged twice"} <= {message.content for message in messages}
    assert [file for message in messages for file in message.attachments] == [RECEIPT]


async def test_a_held_thread_is_handed_back(location):
    async with build_team(location, ["Back with you."], []) as team:
        assert (await team.run("Still there?", thread="held")).status == "held"
        await team.transfer("held", "triage")
        assert (await team.run("Thanks", thread="held")).output == "Back with you."
        assert "How can I help?" in [message.content for message in await team.threads.messages("held")]
