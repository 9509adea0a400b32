import json
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def shared_cache(tmp_path_factory, monkeypatch):
    """One cache of embeddings for these tests, apart from the user's."""
    monkeypatch.setenv("TASUKI_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "embeddings"))


@pytest.fixture
def cold_cache(shared_cache, tmp_path, monkeypatch):
    """An empty cache, and the folder in it where embeddings go."""
    monkeypatch.setenv("TASUKI_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "router"


@pytest.fixture(scope="session")
def helpdesk():
    """Four agents, each with 15 `examples` and 12 other messages to `asks`, and some `off_topic` ones."""
    return json.loads(Path(__file__).with_name("helpdesk.json").read_text())
