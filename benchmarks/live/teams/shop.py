"""A hub with one-line instructions that never mention handing back."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def track_order(order_id: str) -> str:
    """Track an order."""
    return f"Order {order_id} has shipped and arrives on Friday."


def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    return f"Order {order_id} is cancelled."


def get_invoice(invoice_id: str) -> str:
    """Look up an invoice."""
    return f"Invoice {invoice_id}: $59.00, paid on 2 May."


def refund_invoice(invoice_id: str) -> str:
    """Refund an invoice."""
    return f"Invoice {invoice_id} is refunded."


def change_address(address: str) -> str:
    """Change the delivery address."""
    return f"The address is now {address}."


def unsubscribe(email: str) -> str:
    """Stop the newsletter for an email address."""
    return f"{email} is unsubscribed."


TEAM = TeamSpec(
    shape="hub",
    agents=[
        AgentSpec(
            name="triage",
            description="Sends the customer to the right department.",
            instructions="Route the customer to the right agent.",
        ),
        AgentSpec(
            name="orders",
            description="Order tracking and cancellation.",
            instructions="You handle orders for an online shop.",
            reads=[track_order],
            effects=[cancel_order],
        ),
        AgentSpec(
            name="billing",
            description="Invoices and refunds.",
            instructions="You handle billing for an online shop.",
            reads=[get_invoice],
            effects=[refund_invoice],
        ),
        AgentSpec(
            name="account",
            description="The customer's address and newsletter.",
            instructions="You handle customer accounts for an online shop.",
            effects=[change_address, unsubscribe],
        ),
    ],
)
