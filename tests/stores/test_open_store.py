import subprocess
import sys
from pathlib import Path

import pytest

from tasuki.errors import UsageError
from tasuki.stores import MemoryStore, open_store


def test_a_location_chooses_the_store(tmp_path):
    store = MemoryStore()
    assert open_store(store) is store
    assert repr(open_store(None)) == repr(open_store(":memory:")) == "MemoryStore()"
    assert open_store("threads.db").path == str(Path.cwd() / "threads.db")
    assert open_store("~/threads.db").path == str(Path.home() / "threads.db")


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", " Postgres"])
def test_a_postgres_url_is_recognised(scheme):
    pytest.importorskip("psycopg")
    store = open_store(f"{scheme}://me:secret@127.0.0.1:5432/shop")
    assert repr(store) == "PostgresStore('postgresql://127.0.0.1:5432/shop')"


@pytest.mark.parametrize("location", ["", 7, "sqlite:///x.db", "redis://x", Path("postgresql://x/y"), "a\0b"])
def test_other_locations_are_refused(location):
    with pytest.raises(UsageError, match="path of a SQLite file"):
        open_store(location)


def test_drivers_load_only_when_needed():
    code = """
import sys
from tasuki.stores import open_store
assert not {"sqlite3", "psycopg"} & set(sys.modules)
sys.modules["psycopg"] = None
open_store("postgresql://127.0.0.1/shop")
"""
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingExtra: A PostgreSQL store needs the 'postgres' extra" in errors
