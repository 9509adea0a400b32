import httpx
import pytest
from cluster import shop
from cluster.fleet import Fleet, working
from postgres_fixtures import postgres_url  # noqa: F401

from tasuki.cluster import Cluster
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
    async with working(team, deps=shop.deps) as stopped:
        yield stopped
