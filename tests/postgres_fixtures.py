"""PostgreSQL for tests: `from postgres_fixtures import postgres_cluster, postgres_url  # noqa: F401`."""

import os
import secrets
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "postgres.sh"


def _server_url():
    url = os.environ.get("TASUKI_TEST_POSTGRES")
    if not url:
        pytest.skip("set TASUKI_TEST_POSTGRES to a PostgreSQL URL; scripts/postgres.sh starts a server")
    return url


@pytest.fixture
def postgres_url():
    """The URL of an empty database of this test's own."""
    url, name = _server_url(), f"tasuki_test_{secrets.token_hex(6)}"
    import psycopg

    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Cluster:
    """A server that a test may crash. Its `url` stays the same."""

    def __init__(self):
        # Not under pytest's folder, which the postgres user cannot enter.
        self._folder = tempfile.mkdtemp(prefix="tasuki-postgres-")
        self.url = self.start()

    def start(self):
        return self._run("start")

    def halt(self):
        self._run("halt")

    def restart(self):
        self.halt()
        self.start()

    def remove(self):
        self._run("stop")

    def _run(self, command):
        return subprocess.check_output([SCRIPT, command, self._folder], text=True).strip()


@pytest.fixture
def postgres_cluster():
    """A private server, with `url`, `halt()`, `start()` and `restart()`."""
    _server_url()
    cluster = Cluster()
    yield cluster
    cluster.remove()
