"""A desk whose refunds wait for a manager while the conversation goes on. Try: "Please refund order A-1001."

tasuki serve desk.py
"""

import csv
from datetime import timedelta
from pathlib import Path

from tasuki import Agent, Deadline, Notice, Reject, Team, ToolError, tool

PAYMENTS = Path("refunds.csv")  # in the working directory, like the store
ORDERS = {
    "A-1001": {"item": "Teapot", "price": "$42.00", "status": "delivered"},
    "A-1002": {"item": "Sencha, 200 g", "price": "$18.50", "status": "shipped"},
}


@tool(idempotent=True)
def look_up_order(order: str) -> dict[str, str]:
    """Get an order's item, price and status."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


# With `background`, the approval stays open across the customer's later messages.
@tool(approval=True, background=True, deadline=Deadline(timedelta(days=2), Reject("No manager was free.")))
def refund(order: str) -> str:
    """Refund an order."""
    price = look_up_order(order)["price"]
    with PAYMENTS.open("a", newline="", encoding="utf-8") as payments:
        csv.writer(payments).writerow([order, price])
    return f"Refunded {price} for order {order}."


def tell(notice: Notice) -> None:
    """A real desk would page the manager, and text the customer."""
    if notice.kind == "paused":
        for pending in notice.result.pending:
            print(f"To the manager: {notice.thread} asks for {pending.tool} {pending.arguments}", flush=True)
    elif notice.kind == "answered":
        print(f"To {notice.thread}: {notice.result.output}", flush=True)


desk = Agent(
    "desk",
    "You help a tea shop's customers with their orders. It opens from nine to six. Answer briefly.",
    tools=[look_up_order, refund],
)

team = Team(desk, notify=tell, on_busy="steer")
