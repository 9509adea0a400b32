"""A bank's support desk: triage and three specialists, whose tools work on a small SQLite ledger.

tasuki run examples/support.py "I lost my debit card, please freeze it."
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from tasuki import Agent, Router, Team, ToolError, tool

LEDGER = user_cache_path("tasuki") / "example-bank.db"  # delete it to start afresh
OPENING = """
    CREATE TABLE IF NOT EXISTS cards (kind TEXT PRIMARY KEY, ending TEXT, status TEXT);
    CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, party TEXT, cents INT, refunds INT UNIQUE);
    INSERT OR IGNORE INTO cards VALUES ('debit', '4821', 'active'), ('virtual', '7730', 'active');
    INSERT OR IGNORE INTO entries (id, party, cents) VALUES
        (1, 'Salary', 240000), (2, 'City Rail', -3200), (3, 'Corner Cafe', -450), (4, 'Corner Cafe', -450);
"""


def sql(statement: str, *values: object) -> list[Any]:
    """Run one statement on the ledger, which is created on first use."""
    LEDGER.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(LEDGER, isolation_level=None)) as ledger:
        ledger.executescript(OPENING)
        return ledger.execute(statement, values).fetchall()


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def list_cards() -> str:
    """Show which cards the customer has, and their status."""
    rows = sql("SELECT kind, ending, status FROM cards")
    return " ".join(f"The {kind} card ending {ending} is {status}." for kind, ending, status in rows)


@tool(idempotent=True)
def freeze_card(card: Literal["debit", "virtual"]) -> str:
    """Freeze a card that was lost or stolen."""
    [(ending,)] = sql("UPDATE cards SET status = 'frozen' WHERE kind = ? RETURNING ending", card)
    return f"The {card} card ending {ending} is now frozen."


def recent_payments() -> str:
    """List the customer's recent payments."""
    rows = sql("SELECT party, -cents FROM entries WHERE cents < 0 ORDER BY id DESC LIMIT 5")
    return "\n".join(f"Paid {dollars(cents)} to {party}." for party, cents in rows)


@tool(approval=True)  # it moves money, so the run pauses until a person agrees
def refund(merchant: str) -> str:
    """Refund the last payment to a merchant."""
    refunded = sql(
        """INSERT INTO entries (party, cents, refunds)
           SELECT party, -cents, id FROM entries AS payment
           WHERE party = ? COLLATE NOCASE AND cents < 0
             AND NOT EXISTS (SELECT 1 FROM entries WHERE refunds = payment.id)
           ORDER BY id DESC LIMIT 1 RETURNING cents""",
        merchant,
    )
    if not refunded:
        raise ToolError(f"There is no payment to {merchant} left to refund.")
    return f"Refunded {dollars(refunded[0][0])} from {merchant}."


def balance() -> str:
    """Show how much money is in the account."""
    [(cents,)] = sql("SELECT sum(cents) FROM entries")
    return f"The balance is {dollars(cents)}."


cards = Agent(
    "cards",
    "You look after the customer's bank cards. Answer briefly.",
    description="Cards: lost, stolen, new or not working; PINs and cash machines.",
    tools=[list_cards, freeze_card],
)
payments = Agent(
    "payments",
    "You look after the customer's payments and transfers. Answer briefly.",
    description="Payments and transfers: charges, fees, refunds and exchange rates.",
    tools=[recent_payments, refund],
)
account = Agent(
    "account",
    "You look after the customer's bank account. Answer briefly.",
    description="The account: balance, top-ups, identity checks and personal details.",
    tools=[balance],
)
triage = Agent(
    "triage",
    "Pass the customer to the right specialist.",
    handoffs=[cards, payments, account],
    must_route=True,
    # A message that is like these model-written examples is routed with no model call. The embedded model
    # routes worse than an unsure router does, so the bar is low: on a capable model, leave out both options.
    router=Router(
        examples=Path(__file__).with_name("support_examples.csv"), precision=0.7, trust_examples=True
    ),
)

team = Team(triage, sticky=False)  # every message starts at triage, so a new topic finds its specialist
