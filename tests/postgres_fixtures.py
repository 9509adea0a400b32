"""PostgreSQL for tests: `from postgres_fixtures import postgres_cluster, postgres_url  # noqa: F401`."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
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


@contextmanager
def pgbouncer(url, mode, size=2):
    """Run PgBouncer on loopback in front of the database at `url`, and give the URL that goes through it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("needs pgbouncer")
    target = urlsplit(url)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # It refuses to run as root.
        Path(folder, "users").write_text(f'"{target.username}" "{target.password}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host={target.hostname} port={target.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {folder}/users\npool_mode = {mode}\ndefault_pool_size = {size}\n"
            "log_connections = 0\nlog_disconnections = 0\nlog_stats = 0\n"
        )
        user = "nobody" if os.getuid() == 0 else None
        with subprocess.Popen(
            [program, f"{folder}/ini"], user=user, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert any("process up" in line for line in process.stderr), "PgBouncer did not start"
                yield target._replace(netloc=f"{target.username}:{target.password}@127.0.0.1:{port}").geturl()
            finally:
                process.kill()


@contextmanager
def limited_role(url, connections):
    """Give the URL of a role that may use the database at `url`, with only so many connections."""
    import psycopg

    target = urlsplit(url)
    role = f"tasuki_test_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'test' CONNECTION LIMIT {connections}")
        admin.execute(f"GRANT ALL ON SCHEMA public TO {role}")
        admin.execute(f"GRANT ALL ON DATABASE {target.path[1:]} TO {role}")
        try:
            yield target._replace(netloc=f"{role}:test@{target.hostname}:{target.port}").geturl()
        finally:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s", (role,)
            )
            admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
