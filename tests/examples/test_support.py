"""The support example: its tools on a real ledger, and its team on the embedded model."""

import importlib
from pathlib import Path

import pytest

from tasuki import Approve, ToolError
from tasuki.models.local import DEFAULT_MODEL


@pytest.fixture
def support(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    module = importlib.import_module("support")
    monkeypatch.setattr(module, "LEDGER", tmp_path / "bank.db")
    return module


@pytest.fixture
def team(support, router_runs):
    return support.team.override(model=f"local:{DEFAULT_MODEL}")


def test_each_payment_is_refunded_at_most_once(support):
    assert support.balance() == "The balance is $2,359.00."
    assert support.recent_payments().count("$4.50 to Corner Cafe") == 2
    for _ in range(2):
        assert support.refund("corner cafe").startswith("Refunded $4.50")
    for merchant in ("Corner Cafe", "Salary"):
        with pytest.raises(ToolError, match="left to refund"):
            support.refund(merchant)
    assert support.balance() == "The balance is $2,368.00."


async def test_a_lost_card_is_routed_with_no_model_call_and_frozen(support, team):
    result = await team.run("I lost my debit card, please freeze it.")
    assert list(result.path) == ["triage", "cards"]
    assert list(result.usage.by_agent) == ["cards"]
    assert "4821" in result.output
    assert support.sql("SELECT kind FROM cards WHERE status = 'frozen'") == [("debit",)]


async def test_a_change_of_subject_reaches_its_specialist(team):
    await team.run("I lost my debit card, please freeze it.", thread="t")
    result = await team.run("How much money is in my account?", thread="t")
    assert result.agent == "account"
    assert "2,359" in result.output


async def test_a_refund_waits_for_approval(support, team):
    paused = await team.run("Please refund my last payment to Corner Cafe.")
    [pending] = paused.pending
    assert (pending.tool, pending.arguments) == ("refund", {"merchant": "Corner Cafe"})
    assert support.balance() == "The balance is $2,359.00."

    done = await team.resume(paused.thread, {pending.id: Approve()})
    assert "$4.50" in done.output
    assert support.balance() == "The balance is $2,363.50."
