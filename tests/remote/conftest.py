import pytest
from remote.services import Services


@pytest.fixture
async def serve(monkeypatch):
    """Starts a `Service` with the steps that it is given."""
    monkeypatch.setattr("tasuki.remote.exchange.FIRST_RETRY_SECONDS", 0.001)
    async with Services() as services:
        yield services
