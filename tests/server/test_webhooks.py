"""The webhook, against a receiver on loopback. OpenAI's SDK checks signatures by the same standard."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from background.desk import Desk
from server.kit import Support, as_, auth, send, serving

from tasuki import UsageError
from tasuki.server import Webhook
from tasuki.testing import call

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
NEWER = "whsec_" + base64.b64encode(bytes(range(1, 33))).decode()


class Receiver:
    """Answers with each of `statuses`, and then with 204."""

    def __init__(self, statuses):
        self.url = ""
        self.paths = []
        self._statuses = list(statuses)
        self._requests = asyncio.Queue()

    async def handle(self, request):
        self.paths.append(request.path)
        self._requests.put_nowait((await request.read(), request.headers))
        status = self._statuses.pop(0) if self._statuses else 204
        return web.Response(status=status, headers={"Location": "/elsewhere"})

    async def next(self, secret=SECRET):
        body, headers = await asyncio.wait_for(self._requests.get(), 30)
        openai.OpenAI(api_key="unused").webhooks.verify_signature(body, headers, secret=secret)
        return json.loads(body) | {"id": headers["webhook-id"]}


@asynccontextmanager
async def receiving(*statuses):
    receiver = Receiver(statuses)
    app = web.Application()
    app.router.add_route("*", "/{path}", receiver.handle)
    async with TestServer(app) as server:
        receiver.url = str(server.make_url("/hook?token=PRIVATE"))
        yield receiver


async def test_it_tells_of_a_waiting_approval_and_of_the_answer_and_the_callback_still_runs():
    desk = Desk(is_open=True)
    async with receiving() as receiver:
        webhook = Webhook(receiver.url, f"{SECRET} {NEWER}")
        async with serving(desk.team(tool={"approval": True}), auth=auth, webhook=webhook) as client:
            await send(client, "!refund order=A7", who="alice", metadata={"channel": "sms"})
            paused = await receiver.next()
            [pending] = paused["data"]["pending"]
            decisions = {"decisions": {pending["id"]: {"decision": "approve"}}}
            await client.post(
                f"/threads/{paused['data']['thread']}/resume", json=decisions, headers=as_("ops")
            )
            answered = await receiver.next(NEWER)
    assert (paused["type"], pending["arguments"]) == ("thread.paused", {"order": "A7"})
    data = answered["data"]
    assert (answered["type"], data["output"]) == ("thread.answered", "Outcome: refunded A7")
    assert (data["owner"], data["metadata"]) == ("alice", {"channel": "sms"})
    assert data["seq"] > paused["data"]["seq"]
    assert desk.notices[0].kind == "paused"


async def test_an_operators_resume_is_an_answer_that_the_user_does_not_wait_for():
    support = Support([call("refund", order="A7"), "Refunded."])
    async with (
        receiving() as receiver,
        serving(support.team, auth=auth, webhook=Webhook(receiver.url, SECRET)) as client,
    ):
        [pending] = (await send(client, who="alice")).json()["pending"]
        decisions = {"decisions": {pending["id"]: {"decision": "approve"}}}
        await client.post("/threads/alice:t/resume", json=decisions, headers=as_("ops"))
        assert [(await receiver.next())["type"] for _ in range(2)] == ["thread.paused", "thread.answered"]


async def test_it_retries_under_one_id_follows_no_redirect_and_gives_up(caplog):
    team = Desk().team(tool={"approval": True})
    async with receiving(500, 307, 503) as receiver:
        async with serving(team, webhook=Webhook(receiver.url, SECRET, retry_after=[0.01, 0.01])) as client:
            await send(client, "!refund order=A")
            assert len({(await receiver.next())["id"] for _ in range(3)}) == 1
            async with asyncio.timeout(30):
                while "After 3 attempts" not in caplog.text:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        assert receiver.paths == ["/hook"] * 3
    assert "PRIVATE" not in "".join(record.message for record in caplog.records if record.name == "tasuki")


async def test_a_request_outlives_its_process_but_not_its_thread(tmp_path):
    def build():
        return Desk().team(tool={"approval": True, "background": False}, store=tmp_path / "t.db")

    async with receiving() as receiver:
        async with Webhook(receiver.url, SECRET).attach(build()) as team:
            await team.run("!refund order=A", thread="erased")
            await team.run("!refund order=B", thread="kept")
            await team.threads.delete("erased")
        async with serving(build(), webhook=Webhook(receiver.url, SECRET)):
            assert (await receiver.next())["data"]["thread"] == "kept"
        assert len(receiver.paths) == 1


@pytest.mark.parametrize(
    ("url", "secret", "problem"),
    [
        ("localhost/hook", SECRET, "is a URL"),
        ("http://localhost:port/", SECRET, "is a URL"),
        ("http://localhost/", None, "TASUKI_WEBHOOK_SECRET"),
        ("http://localhost/", "PRIVATE", "24 random bytes"),
    ],
)
def test_a_bad_address_or_secret_is_refused_at_once(url, secret, problem, monkeypatch):
    monkeypatch.delenv("TASUKI_WEBHOOK_SECRET", raising=False)
    with pytest.raises(UsageError, match=problem) as caught:
        Webhook(url, secret)
    assert "PRIVATE" not in str(caught.value)
