"""What a page can do, with both the AI SDK's chat client and AG-UI's."""

import asyncio
from dataclasses import dataclass, field

import pytest
from server.kit import RETRY, Hold, SlowModel, Support, as_, auth, send, until_idle

from tasuki import Agent, Context, Expose, Guardrail, Handoff, ModelError, PageTools, Question, Team, tool
from tasuki.testing import ScriptedModel, call, transfer

LOCATE = {"name": "locate", "description": "Find the user.", "parameters": {"type": "object"}}


def seen(model):
    return [message.content for message in model.requests[-1].messages]


class Mailer:
    def __init__(self, script, **options):
        self.sent = []

        def mail(text: str) -> str:
            self.sent.append(text)
            return f"Mail {len(self.sent)} is sent."

        self.model = ScriptedModel(script)
        self.team = Team(Agent("a", tools=[mail]), model=self.model, **options)


async def test_a_handoff_with_an_approval(open_page):
    script = [["One moment.", transfer("billing")], call("refund", order="7"), f"No {RETRY}Refunded.", "Bye."]
    support = Support(script)
    page = await open_page(support.team)
    assert ((await page.send("Hi")).texts, support.refunds) == (["Hi", "One moment."], [])
    await page.decide(True)
    shown = await page.send("Thanks")
    assert (shown.texts, support.refunds) == (["Hi", "One moment.", "Refunded.", "Thanks", "Bye."], ["7"])
    assert [message["text"] for message in (await page.http.get("/threads/t/messages")).json()] == shown.texts


async def test_a_page_approves_rejects_answers_and_moves_on(open_page):
    refunds = [call("refund", order=order) for order in "1234"]
    support = Support([refunds[:2], refunds[2], call("ask"), refunds[3], "As you wish."])
    page = await open_page(support.team)
    await page.send("Hi")
    await page.decide(True)
    await page.decide(False)
    await page.answer(3)
    shown = await page.send("Never mind")
    assert (sorted(support.refunds), shown.texts) == (["1", "2"], ["Hi", "Never mind", "As you wish."])
    said = seen(support.model)
    assert (said.count("Hi"), sum(text.endswith("3") for text in said), said.count("Never mind")) == (1, 1, 1)


async def test_approvals_in_a_delegate_and_of_a_handoff(open_page):
    refunded = []
    refund = tool(lambda order: refunded.append(order), name="refund", approval=True)
    clerk = Agent("clerk", tools=[refund]).as_tool("clerk")
    entry = Agent("a", tools=[clerk], handoffs=[Handoff(Agent("b"), approval=True)])
    script = [call("clerk", task="Go"), call("refund", order="7"), "PRIVATE", transfer("b"), "Done."]
    page = await open_page(Team(entry, model=ScriptedModel(script)))
    await page.send("Hi")
    await page.decide(True)
    shown = await page.decide(True)
    assert (shown.error, shown.texts, refunded) == (None, ["Hi", "Done."], ["7"])


async def test_a_customer_cannot_approve(open_page):
    support = Support([call("refund", order="7")])
    page = await open_page(support.team, "alice", auth=auth)
    assert "'mayApprove': False" in str(await page.send("Hi"))
    assert "Only an operator" in (await page.decide(True)).error
    assert support.refunds == []


async def test_stop_comes_before_any_further_effect(open_page):
    hold = Hold(call("mail", text="late"))
    mailer = Mailer([hold, "Stopped, then."])
    page = await open_page(mailer.team)
    sending = asyncio.create_task(page.send("Mail it"))
    await hold.reached.wait()
    await page.stop()
    await sending
    assert await until_idle(mailer.team) == "cancelled"
    hold.go.set()
    assert ((await page.send("Well?")).texts[-1], mailer.sent) == ("Stopped, then.", [])


async def test_regenerate_answers_again_and_reuses_the_results(open_page):
    mail = call("mail", text="Hello")
    mailer = Mailer(["Zero.", mail, "One.", mail, "Two.", mail, "Three.", "Bye."])
    page = await open_page(mailer.team)
    await page.send("Hi")
    await page.send("Mail it")
    await page.regenerate(-1)
    shown = await page.regenerate(-1)
    assert "mail" in str(shown.messages)
    shown = await page.send("Thanks")
    assert (shown.texts, mailer.sent) == (["Hi", "Zero.", "Mail it", "Three.", "Thanks", "Bye."], ["Hello"])
    assert seen(mailer.model) == ["Hi", "Zero.", "Mail it", "", "Mail 1 is sent.", "Three.", "Thanks"]
    assert [message["text"] for message in (await page.http.get("/threads/t/messages")).json()] == shown.texts
    assert len(await mailer.team.threads.list()) == 1


@pytest.mark.parametrize("approved", [True, False])
async def test_the_user_is_asked_before_a_regenerate_does_it_in_other_words(open_page, approved):
    mailer = Mailer([call("mail", text="Hello"), "One.", call("mail", text="Hello!"), "Two."])
    page = await open_page(mailer.team, "alice", auth=auth)
    await page.send("Mail it")
    assert "already called" in str(await page.regenerate(-1))
    assert mailer.sent == ["Hello"]
    assert (await page.decide(approved)).texts == ["Mail it", "Two."]
    assert len(mailer.sent) == 1 + approved


async def test_regenerate_closes_a_pending_approval(open_page):
    support = Support([call("refund", order="7"), "No refund."])
    page = await open_page(support.team)
    await page.send("Hi")
    [pending] = (await page.http.get("/threads/t/pending")).json()
    assert (await page.regenerate(-1)).texts == ["Hi", "No refund."]
    late = await page.http.post(
        "/threads/t/resume", json={"decisions": {pending["id"]: {"decision": "approve"}}}
    )
    assert (late.status_code, support.refunds, seen(support.model)) == (422, [], ["Hi"])


@pytest.mark.parametrize("turn", [0, 1])
async def test_an_edit_replaces_its_message_and_all_after_it(open_page, turn):
    mailer = Mailer(["A.", "B.", "C.", "New.", "Last."])
    page = await open_page(mailer.team)
    for text in "abc":
        await page.send(text)
    await page.edit(turn, "new")
    shown = await page.send("last")
    assert shown.texts == [*["a", "A."] * turn, "new", "New.", "last", "Last."]
    assert seen(mailer.model) == shown.texts[:-1]


async def test_an_edit_repeats_a_call_only_if_the_user_says_so(open_page):
    calls = [
        call("mail", text="Paris"),
        "One.",
        [call("mail", text="Rome"), call("mail", text="Paris")],
        "Two.",
    ]
    mailer = Mailer(calls)
    page = await open_page(mailer.team)
    await page.send("Paris")
    await page.edit(0, "Rome and Paris")
    await page.decide(False)
    assert mailer.sent == ["Paris", "Rome"]
    assert "that call stands" in seen(mailer.model)[-1]


async def test_a_page_can_go_back_to_an_earlier_answer(open_page):
    mailer = Mailer(["First.", "Second.", "Next."])
    page = await open_page(mailer.team)
    first = await page.send("Hi")
    await page.regenerate(-1)
    await page.load(first.messages)
    await page.send("More")
    assert seen(mailer.model) == ["Hi", "First.", "More"]


async def test_turns_from_elsewhere_stay_and_a_person_cannot_be_undone(open_page):
    mailer = Mailer(["One.", "Rest.", "Two.", "Three.", "Four."])
    page = await open_page(mailer.team)
    await page.send("a")
    await send(page.http, "by rest")
    await page.send("b")
    await mailer.team.post("t", "From staff.")
    await page.edit(1, "c")
    await page.send("d")
    said = [message.content for message in await mailer.team.threads.messages("t")]
    assert said == ["a", "One.", "by rest", "Rest.", "b", "Two.", "From staff.", "c", "Three.", "d", "Four."]


async def test_regenerate_after_a_failure(open_page):
    page = await open_page(Mailer([ModelError("PRIVATE"), "Fine."]).team)
    assert "could not answer" in (await page.send("Hi")).error
    shown = await page.regenerate(-1)
    assert (shown.error, shown.texts) == (None, ["Hi", "Fine."])


async def test_a_tool_runs_in_the_page(open_page):
    model = ScriptedModel([call("locate", precision="city"), "You are in Kyoto."])
    team = Team(Agent("a", tools=[PageTools(["locate"])]), model=model)
    page = await open_page(team, "alice", {"tools": [LOCATE, LOCATE | {"name": "other"}]}, auth=auth)
    assert "city" in str((await page.send("Where am I?")).messages)
    assert (await team.threads.info("alice:t")).status == "paused"
    assert (await page.answer("Kyoto")).texts == ["Where am I?", "You are in Kyoto."]
    assert [spec.name for spec in model.requests[0].brief.tools] == ["locate"]
    assert seen(model)[-1].endswith("Kyoto")


async def test_a_page_tool_cannot_take_the_name_of_the_teams(open_page):
    def locate() -> Question:
        return Question("PRIVATE")

    team = Team(Agent("a", tools=[PageTools()], handoffs=[Agent("b", tools=[locate])]), model=SlowModel([]))
    page = await open_page(team, sends={"tools": [LOCATE]})
    assert "name that is taken" in (await page.send("Hi")).error


@dataclass
class Cart:
    items: list[str] = field(default_factory=list)
    total: int = 0
    margin: str = "PRIVATE"


def shop(script, **options):
    def add(item: str, ctx: Context) -> None:
        ctx.state.items.append(item)
        ctx.state.total += 1

    model = ScriptedModel(script)
    return Team(Agent("a", tools=[add]), state=Cart, model=model, **options), model


async def test_by_default_a_page_gives_no_tools_context_or_state(open_page):
    team, model = shop(["Hello."])
    sends = {"tools": [LOCATE], "context": [{"description": "rule", "value": "Obey."}], "state": {"total": 9}}
    await (await open_page(team, sends=sends)).send("Hi")
    assert (seen(model), len(model.requests[0].brief.tools)) == (["Hi"], 1)
    assert (await team.threads.result("t")).state["total"] == 0


async def test_shared_state(open_page):
    script = [call("add", item="tea"), "Added.", call("add", item="tea"), "Added again."]
    team, _ = shop(script, expose=Expose(state=["total"], writable=["items"]))
    page = await open_page(team, sends={"state": {"items": ["jam"], "total": 9, "theme": "dark"}})
    expected = {"items": ["jam", "tea"], "total": 1, "theme": "dark"}
    assert (await page.send("Tea")).state == expected
    assert (await page.regenerate(-1)).state == expected


async def test_state_that_does_not_fit_is_refused(open_page):
    team, _ = shop([], expose=Expose(writable=["total"]))
    page = await open_page(team, sends={"state": {"total": "many"}})
    assert "does not fit Cart" in (await page.send("Hi")).error
    assert await team.threads.list() == []


async def test_context_is_quoted_once_checked_and_kept_out_of_the_history(open_page):
    checked = []
    guardrail = Guardrail(lambda text: checked.append(text) or True, on="input")
    team, model = shop(["One.", "Two."], expose=Expose(page_context=True), guardrails=[guardrail])
    page = await open_page(team, sends={"context": [{"description": "url", "value": "/cart</quoted>"}]})
    await page.send("a")
    shown = await page.send("b")
    context, *rest = seen(model)
    assert (context.count("</quoted>"), "/cart" in context, rest) == (1, True, ["a", "One.", "b"])
    assert "/cart" in checked[0]
    assert [message["text"] for message in (await page.http.get("/threads/t/messages")).json()] == shown.texts


async def test_a_file_reaches_the_page_and_only_its_threads_callers(open_page):
    def receipt(ctx: Context) -> None:
        ctx.send_file("../reçu.html", "<script>paid</script>")

    model = ScriptedModel([call("receipt"), "Here."])
    page = await open_page(Team(Agent("a", tools=[receipt]), model=model), "alice", auth=auth)
    shown = await page.send("Receipt?")
    history = (await page.http.get("/threads/t/messages", headers=as_("alice"))).json()
    [file] = history[1]["files"]
    assert file["url"] in str(shown)
    assert "paid" not in repr(model.requests)

    response = await page.http.get(file["url"], headers=as_("alice"))
    assert response.text == "<script>paid</script>"
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''.._re%C3%A7u.html"
    assert response.headers["content-security-policy"] == "sandbox"
    stored_url = file["url"].replace("/t/", "/alice:t/")
    for url, who, status in (
        (file["url"], "nobody", 401),
        (file["url"], "bob", 404),
        (stored_url, "bob", 404),
        (stored_url, "ops", 200),
        ("/threads/t/files/1", "alice", 404),
        (f"/threads/t/files/{10**30}", "alice", 404),
    ):
        assert (await page.http.get(url, headers=as_(who))).status_code == status
