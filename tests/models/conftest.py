import os

import pytest
from models.canned import Server


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, request):
    """Keep the developer's keys, addresses and proxies out of the providers' tests."""
    if request.path.name.startswith("test_local"):
        return
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL", "_AUTH_TOKEN")) or name.startswith(
            "GOOGLE_"
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with Server() as server:
        yield server
