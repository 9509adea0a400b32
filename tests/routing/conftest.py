import json
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where this test's fits are cached."""
    monkeypatch.setenv("TASUKI_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "router"


@pytest.fixture(scope="session")
def helpdesk():
    """Four agents, each with 15 `examples` and 12 other messages to `asks`, and some `off_topic` ones."""
    return json.loads(Path(__file__).with_name("helpdesk.json").read_text())
