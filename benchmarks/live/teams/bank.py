"""A swarm with short instructions."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def freeze_card(last_four: str) -> str:
    """Freeze a card."""
    return f"Card {last_four} is frozen."


def order_replacement(last_four: str) -> str:
    """Order a replacement card."""
    return f"A new card for {last_four} arrives in 5 days."


def payment_status(payment_id: str) -> str:
    """Look up a payment."""
    return f"Payment {payment_id}: $82.40 to Nordic Gym, settled on 3 March."


def dispute_payment(payment_id: str) -> str:
    """Open a dispute about a payment."""
    return f"Dispute D-310 is open for {payment_id}."


def get_balance(account: str) -> str:
    """Get the balance of the checking or savings account."""
    return f"The {account} balance is $1,204.55."


def update_email(email: str) -> str:
    """Change the customer's email address."""
    return f"The email address is now {email}."


TEAM = TeamSpec(
    shape="swarm",
    agents=[
        AgentSpec(
            name="triage",
            description="Routes the customer to a specialist.",
            instructions="You are the front desk of a bank. Transfer the customer to the right specialist.",
        ),
        AgentSpec(
            name="cards",
            description="Debit and credit cards: freezing and replacing them.",
            instructions="You help with bank cards. Use your tools. Be brief.",
            effects=[freeze_card, order_replacement],
        ),
        AgentSpec(
            name="payments",
            description="Payments and charges: their status, and disputes.",
            instructions="You help with payments. Use your tools. Be brief.",
            reads=[payment_status],
            effects=[dispute_payment],
        ),
        AgentSpec(
            name="accounts",
            description="Account balances and contact details.",
            instructions="You help with accounts. Use your tools. Be brief.",
            reads=[get_balance],
            effects=[update_email],
        ),
    ],
)
