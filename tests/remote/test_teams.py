"""A remote agent that is itself a served team: its approvals are ours, and it hands the conversation back."""

import pytest
from helpers import of_type, seen
from remote.services import hosted

from tasuki import (
    Agent,
    Answer,
    Approve,
    Attachment,
    Context,
    Human,
    Limits,
    Question,
    Reject,
    RemoteAgent,
    RemoteAgentError,
    Team,
    create_app,
    pipeline,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer

REFUND = call("refund", order="A-1", cents=500)


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def billing(refunds):
    @tool(approval=True)
    def refund(order: str, cents: int, ctx: Context) -> str:
        """Refund an order."""
        refunds.append(order)
        ctx.send_file("receipt.txt", f"{order}: {cents}")
        return "Refunded."

    def ask_count() -> Question:
        """Ask how many."""
        return Question("How many?", answer=int)

    return Agent("billing", description="Refunds.", tools=[refund, ask_count], handoffs=[Human("staff")])


@pytest.fixture
def served(serve, billing):
    """Serves a team that follows a script. Gives it, its model and a `RemoteAgent` for it."""

    async def start(*script, auth=None, make=Team, **options):
        model = ScriptedModel(script)
        team = make(billing, model=model, store=":memory:")
        app = create_app(team, a2a=True, auth=auth)
        url = await serve.enter_async_context(hosted(lambda url: app))
        return team, model, RemoteAgent("billing", url, **options)

    return start


def front_desk(remote, *script, **options):
    model = ScriptedModel(script)
    agent = Agent("triage", **(options or {"handoffs": [remote]}))
    return Team(agent, Human("staff"), model=model, store=":memory:"), model


async def test_a_conversation_goes_there_through_an_approval_and_back(served, refunds):
    _, theirs, remote = await served(REFUND, "It is refunded.", "You are welcome.", call("hand_back"))
    team, ours = front_desk(remote, transfer("billing"), "Sunny.")
    [pending] = (await team.run("Refund A-1.", thread="t")).pending
    assert (pending.kind, pending.agent, pending.tool) == ("approval", "billing", "refund")
    assert repr(sorted(pending.arguments.items())) == "[('cents', 500), ('order', 'A-1')]"

    heard = [event async for event in team.resume_stream("t", {pending.id: Approve()})]
    assert [event.text for event in of_type(heard, "text_delta")] == ["It ", "is ", "refunded."]
    assert [file.data for file in of_type(heard, "file_sent")] == [b"A-1: 500"]
    assert (await team.run("Thanks.", thread="t")).path == ["billing"]
    assert "Refund A-1." in seen(theirs, "billing")

    result = await team.run("And the weather?", thread="t")
    assert (result.output, result.path, refunds) == ("Sunny.", ["billing", "triage"], ["A-1"])
    assert '<quoted from="billing" kind="reply">\nIt is refunded.' in seen(ours, "triage")


async def test_several_calls_wait_at_once_and_each_is_decided(served, refunds):
    _, theirs, remote = await served([REFUND, call("ask_count")], "Done.")
    team = Team(remote, store=":memory:")
    approval, question = (await team.run("go", thread="t")).pending
    assert (await team.resume("t", {approval.id: Reject("Too much.")})).pending == [question]
    assert (await team.resume("t", {question.id: Answer(3)})).output == "Done."
    assert "Too much." in seen(theirs, "billing")
    assert refunds == []


async def test_a_users_word_is_no_approval(served, refunds):
    _, _, remote = await served(REFUND, "Nothing was refunded.")
    team = Team(remote, store=":memory:")
    await team.run("go", thread="t")
    assert (await team.run("approve", thread="t")).output == "Nothing was refunded."
    assert refunds == []


@pytest.mark.parametrize("way", ["message", "transfer", "abandon"])
async def test_closing_our_call_withdraws_its_approval_there(served, way):
    theirs, _, remote = await served(REFUND)
    team, _ = front_desk(remote, call("billing", task="Refund."), "Very well.", tools=[remote.as_tool()])
    await team.run("go", thread="t")
    if way == "message":
        await team.run("Never mind.", thread="t")
    else:
        await (team.transfer("t", "staff") if way == "transfer" else team.abandon("t"))
    assert [(info.status, info.pending) for info in await theirs.threads.list()] == [("cancelled", 0)]


async def test_without_the_right_to_approve_we_wait_for_its_operator(served, refunds):
    theirs, _, remote = await served(REFUND, "Done.", auth=lambda request: "front desk")
    team = Team(remote, store=":memory:")
    [pending] = (await team.run("go", thread="t")).pending
    with pytest.raises(RemoteAgentError, match=r"HTTP 403|refused"):
        await team.resume("t", {pending.id: Approve()})
    [info] = await theirs.threads.list()
    [own] = (await theirs.threads.result(info.id)).pending
    await theirs.resume(info.id, {own.id: Approve()})
    assert ((await team.resume("t")).output, refunds) == ("Done.", ["A-1"])


async def test_a_resume_finds_a_decision_that_was_made_there(served):
    theirs, _, remote = await served(REFUND, "Done.")
    team = Team(remote, store=":memory:")
    await team.run("go", thread="t")
    assert (await team.resume("t")).status == "paused"
    [info] = await theirs.threads.list()
    await theirs.resume(info.id, {p.id: Approve() for p in (await theirs.threads.result(info.id)).pending})
    assert (await team.resume("t")).output == "Done."


async def test_a_person_there_talks_with_our_user(served):
    theirs, _, remote = await served(transfer("staff"))
    team = Team(remote, store=":memory:")
    await team.run("A person, please.", thread="t")
    [info] = await theirs.threads.list()
    await theirs.post(info.id, "Hello, how can I help?")
    assert [pending.question for pending in (await team.resume("t")).pending] == ["Hello, how can I help?"]
    await team.run("It broke.", thread="t")
    assert (await theirs.threads.messages(info.id))[-1].content == "It broke."


async def test_an_attachment_reaches_its_model(served):
    _, theirs, remote = await served("A cat.")
    await Team(remote).run(["What is this?", Attachment("image/png", data=b"png")])
    assert [file.data for file in theirs.shown("billing").messages[0].attachments] == [b"png"]


async def test_a_delegate_is_not_offered_the_way_back(served):
    _, theirs, remote = await served("Done.")
    team, _ = front_desk(remote, call("billing", task="Refund."), "Done.", tools=[remote.as_tool()])
    await team.run("go")
    assert "hand_back" not in theirs.shown("billing").tools


async def test_a_pipeline_cannot_hand_back_so_it_does_not_keep_the_conversation(served):
    _, theirs, remote = await served(
        "A draft.", "Done.", make=lambda a, **o: pipeline(a, Agent("editor"), **o)
    )
    team, _ = front_desk(remote, transfer("billing"), "Sunny.")
    assert (await team.run("go", thread="t")).output == "Done."
    assert (await team.run("And the weather?", thread="t")).path == ["triage"]
    assert not any("hand_back" in request.tools for request in theirs.requests)


async def test_two_teams_that_keep_handing_over_to_each_other_reach_a_limit(serve):
    model = ScriptedModel([transfer("other")], repeat=True)

    def team_for(url):
        other = RemoteAgent("other", url, description="The same team.")
        return Team(Agent("triage", handoffs=[other]), model=model, limits=Limits(depth=3), store=":memory:")

    url = await serve.enter_async_context(hosted(lambda url: create_app(team_for(url), a2a=True)))
    with pytest.raises(RemoteAgentError, match="failed"):
        await team_for(url).run("go")
    assert len(model.requests) == 4
