"""Whatever a conversation holds, no request breaks its API's rules. TASUKI_TEST_SEEDS sets the size."""

import os
from itertools import pairwise, product

import pytest
from providers.prefixes import assert_grows
from providers.scenario import MODELS, Scenario
from providers.vendor_types import check_types

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "4")))
PAIRS = list(product(MODELS, repeat=2))


@pytest.mark.parametrize(("first", "second"), PAIRS)
@pytest.mark.parametrize("seed", SEEDS)
async def test_no_request_breaks_a_rule(seed, first, second, tmp_path, record_property):
    scenario = Scenario(seed, first, second, tmp_path / "threads.db")
    with scenario.provider as provider:
        await scenario.play()
    assert provider.requests
    for request in provider.requests:
        check_types(request.api, request.host, request.body)
    record_property("requests", len(provider.requests))


@pytest.mark.parametrize(("first", "second"), PAIRS)
@pytest.mark.parametrize("seed", SEEDS[::4])
async def test_a_request_starts_with_the_agents_last_one(seed, first, second, tmp_path):
    scenario = Scenario(seed, first, second, tmp_path / "threads.db", steady=True)
    with scenario.provider as provider:
        await scenario.play()
    lines = {}
    for request in provider.requests:
        if request.agent != "helper":  # each delegation is a conversation of its own
            model = request.body.get("model") or request.path.partition(":")[0]
            # An agent with no handoff gains one, once, when a message first comes straight to it.
            way_back = "transfer_to_front" in str(request.body.get("tools"))
            key = (request.agent, request.api, request.host, model, way_back)
            lines.setdefault(key, []).append(request.body)
    for bodies in lines.values():
        for earlier, later in pairwise(bodies):
            assert_grows(earlier, later)
