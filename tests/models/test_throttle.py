"""Many calls to one model: the shared back-off, the caps, and what counts as progress."""

import asyncio
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from models.canned import Answer, Ear, ask, fails, says

from tasuki import Model, errors
from tasuki.models.http import client, throttle
from tasuki.testing import StrictProvider


class VirtualLoop(asyncio.SelectorEventLoop):
    """Its clock jumps to the next timer, so minutes pass at once and nothing depends on the machine."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        select = self._selector.select

        def jump(timeout):
            self.now += timeout or 0
            return select(0)

        self._selector.select = jump

    def time(self):
        return self.now


class Provider:
    """Stands in for the network. `admits` decides about each request as it arrives."""

    secrets = ()

    def __init__(self, admits, headers=None, latency=0.05, status=429):
        self.admits, self.headers, self.latency, self.status = admits, headers or {}, latency, status
        self.arrivals, self.served, self.running, self.most_running = [], [], 0, 0

    @property
    def now(self):
        return asyncio.get_running_loop().time()

    async def post(self, path, body, headers, response):
        self.arrivals.append(self.now)
        if not self.admits(self, body):
            await asyncio.sleep(0.02)
            response.start(self.status, self.headers)
            return response.feed(b'{"error": {"message": "Slow down."}}')
        self.served.append(self.now)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        await asyncio.sleep(self.latency)
        self.running -= 1
        response.start(200, {})
        return response.feed(json.dumps(says("Hello.").body).encode())


def per_second(limit):
    return lambda provider, _: sum(int(at) == int(provider.now) for at in provider.served[-limit:]) < limit


def per_sliding_minute(limit):
    return lambda provider, _: sum(at > provider.now - 60 for at in provider.served[-limit:]) < limit


def at_once(limit):
    return lambda provider, _: provider.running < limit


@pytest.fixture
def crowd(monkeypatch, request):
    """Runs calls at once on a virtual clock, and returns their outcomes and the seconds that they took."""

    def run(provider, texts, models=1, **settings):
        monkeypatch.setattr(client.RemoteModel, "transport", provider)
        loop = VirtualLoop()
        monkeypatch.setattr(throttle, "monotonic", loop.time)
        random.seed(0)
        made = [Model(f"openai-chat:{request.node.name}", api_key="k", **settings) for _ in range(models)]

        async def calls():
            asked = [ask(made[index % models], text=text) for index, text in enumerate(texts)]
            return await asyncio.gather(*asked, return_exceptions=True)

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            outcomes = runner.run(calls())
        return Counter(type(outcome).__name__ for outcome in outcomes), loop.now

    return run


@pytest.mark.parametrize(
    ("provider", "calls", "ideal"),
    [
        (Provider(per_second(50), {"retry-after": "1"}), 500, 10),
        (Provider(per_second(50)), 500, 10),
        (Provider(per_second(50), {"retry-after": "1"}, latency=30), 500, 40),
        (Provider(per_second(50), {"retry-after": "1"}, status=503), 500, 10),
        (Provider(per_second(1), {"retry-after": "1"}), 100, 100),
        (Provider(per_sliding_minute(100), {"retry-after": "30"}), 300, 120),
        (Provider(at_once(10), latency=5), 200, 100),
    ],
)
def test_a_crowd_gets_through_a_rate_limit_at_default_settings(crowd, provider, calls, ideal):
    outcomes, seconds = crowd(provider, ["Hi."] * calls)
    assert outcomes == {"Reply": calls}
    assert seconds < 2.5 * ideal
    assert len(provider.arrivals) < 3 * calls


def test_models_of_one_name_and_key_share_the_back_off(crowd):
    provider = Provider(per_second(10), {"retry-after": "1"})
    assert crowd(provider, ["Hi."] * 100, models=100)[0] == {"Reply": 100}
    assert len(set(provider.arrivals[100:])) > 50  # they come back one by one


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0"}, {"retry-after": "1"}])
@pytest.mark.parametrize("cap", [None, 4])
def test_a_crowd_gives_up_promptly_on_a_provider_that_serves_nobody(crowd, headers, cap):
    provider = Provider(lambda *_: False, headers)
    outcomes, seconds = crowd(provider, ["Hi."] * 300, max_concurrency=cap)
    assert outcomes == {"RateLimitError": 300}
    assert seconds < 15
    assert len(provider.arrivals) <= 3 * 300


def test_a_call_that_is_always_turned_away_fails_alone(crowd):
    admits = per_second(20)
    provider = Provider(lambda self, body: b"Huge." not in body and admits(self, body), {"retry-after": "1"})
    assert crowd(provider, ["Huge.", *["Hi."] * 200])[0] == {"Reply": 200, "RateLimitError": 1}


def test_the_cap_on_concurrency(crowd):
    provider = Provider(lambda *_: True, latency=1)
    assert crowd(provider, ["Hi."] * 20, max_concurrency=4) == ({"Reply": 20}, pytest.approx(5))
    assert provider.most_running == 4


def test_the_cap_on_requests(crowd):
    provider = Provider(per_second(3))
    assert crowd(provider, ["Hi."] * 20, requests_per_minute=120, retries=0)[0] == {"Reply": 20}
    assert provider.arrivals[-1] == pytest.approx(9.5)


def test_the_cap_on_tokens_counts_what_the_provider_reports(crowd):
    provider = Provider(lambda *_: True)  # each reply reports 1,100 tokens
    assert crowd(provider, ["Hi."] * 9, tokens_per_minute=3300, max_concurrency=1)[0] == {"Reply": 9}
    assert Counter(int(at // 60) for at in provider.arrivals) == {0: 3, 1: 3, 2: 3}


def test_a_request_above_the_cap_on_tokens_goes_alone(crowd):
    provider = Provider(lambda *_: True)
    assert crowd(provider, ["word " * 400] * 2, tokens_per_minute=100)[0] == {"Reply": 2}
    assert provider.arrivals == pytest.approx([0, 60])


def test_a_cap_holds_across_threads_and_their_loops():
    running, most, lock = [0], [0], threading.Lock()

    async def step(request):
        with lock:
            running[0] += 1
            most[0] = max(most[0], running[0])
        await asyncio.sleep(0.005)
        with lock:
            running[0] -= 1
        return "Hello."

    with StrictProvider([step], repeat=True) as provider, ThreadPoolExecutor(6) as threads:
        model = provider.model(max_concurrency=2)
        replies = list(threads.map(lambda _: asyncio.run(ask(model)).text, range(12)))
    assert replies == ["Hello."] * 12
    assert most[0] <= 2


async def test_a_cancelled_call_gives_up_its_place(server):
    server.answers = [Answer("", type="text/event-stream", then="stall"), says("Hello.")]
    model = Model("openai-chat:mine", base_url=server.url, max_concurrency=1)
    first, second, third = (asyncio.create_task(ask(model)) for _ in range(3))
    while not server.seen:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    first.cancel()
    second.cancel()
    assert (await third).text == "Hello."
    assert len(server.seen) == 2


async def test_a_provider_that_recovers_is_called_again(server):
    model = Model("openai-chat:mine", base_url=server.url)
    server.answers = [*[fails(429)] * 4, says("Hello.")]
    with pytest.raises(errors.RateLimitError):
        await ask(model)
    assert (await ask(model)).text == "Hello."


@pytest.mark.parametrize(
    ("name", "kind", "filler"),
    [
        ("openai-chat:mine", "text/event-stream", ": keep-alive\n\n"),
        ("openai-chat:mine", "text/event-stream", 'data: {"choices": [{"delta": {"content": ""}}]}\n\n'),
        ("openai-chat:mine", "application/json", " \n"),
        ("openai:gpt-5.5", "text/event-stream", 'data: {"type": "keepalive"}\n\n'),
        ("openai:gpt-5.5", "text/event-stream", 'data: {"type": "response.in_progress"}\n\n'),
        ("anthropic:claude", "text/event-stream", 'data: {"type": "ping"}\n\n'),
        ("google:gemini", "text/event-stream", 'data: {"candidates": [{"content": {"parts": [{}]}}]}\n\n'),
    ],
)
async def test_keep_alive_bytes_are_not_progress(server, name, kind, filler):
    server.answers = [Answer(filler * 10_000, type=kind, piece=len(filler), pause=0.01)]
    with pytest.raises(errors.ModelError, match="timed out") as caught:
        await ask(Model(name, base_url=server.url, timeout=0.1, retries=0), Ear())
    assert caught.value.transient


async def test_keep_alive_bytes_are_not_progress_through_a_client(server):
    server.answers = [Answer(":\n\n" * 10_000, type="text/event-stream", piece=3, pause=0.01)]
    async with openai.AsyncOpenAI(base_url=server.url, api_key="k") as sdk:
        with pytest.raises(errors.ModelError, match="timed out"):
            await ask(Model("openai-chat:mine", client=sdk, timeout=0.1, retries=0), Ear())
