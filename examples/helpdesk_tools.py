"""The tools of helpdesk.yaml."""

from tasuki import ToolError, tool

ORDERS = {"A-17": {"total": 40, "times_charged": 2, "days_old": 3}}


def look_up_order(order: str) -> dict[str, int]:
    """Give an order's total, its age and how often it was charged."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(approval=True)
def refund(order: str) -> str:
    """Refund one charge of an order."""
    return f"Refunded ${look_up_order(order)['total']}."
