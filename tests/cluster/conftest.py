import asyncio

import httpx
import pytest
from cluster import shop
from cluster.fleet import Fleet
from postgres_fixtures import postgres_url  # noqa: F401

from tasuki.cluster import Cluster, Worker
from tasuki.server import create_app


@pytest.fixture
def fleet(postgres_url, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(shop, "FOLDER", tmp_path)
    with Fleet(postgres_url, tmp_path) as fleet:
        yield fleet


@pytest.fixture
async def team(fleet):
    async with shop.team.override(store=fleet.url) as team:
        yield team


@pytest.fixture
async def cluster(team):
    cluster = Cluster(team)
    yield cluster
    await cluster.drain(0)


@pytest.fixture
async def client(team, cluster):
    transport = httpx.ASGITransport(create_app(team, turns=cluster))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        yield client


@pytest.fixture
async def worker(team):
    """One in this process. Awaiting what the fixture gives stops it."""
    stop, ready = asyncio.Event(), asyncio.Event()
    working = asyncio.create_task(Worker(team, deps=shop.deps, drain_seconds=0).run(stop, ready.set))
    await asyncio.wait([working, asyncio.create_task(ready.wait())], return_when=asyncio.FIRST_COMPLETED)

    async def stopped():
        stop.set()
        await working

    yield stopped
    await stopped()
