import pytest
from postgres_fixtures import postgres_cluster, postgres_url  # noqa: F401
from stores.journals import Process

from tasuki.stores import open_store


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "threads.db" if request.param == "sqlite" else None


@pytest.fixture
async def store(location):
    store = open_store(location)
    yield store
    await store.aclose()


@pytest.fixture
def spawn():
    processes = []

    def spawn(*arguments):
        processes.append(Process(*arguments))
        return processes[-1]

    yield spawn
    for process in processes:
        process.kill()
