"""The team behind the chat page. Try: "Please refund order A-1001."

tasuki serve shop.py --origin http://localhost:5173
"""

from tasuki import Agent, Context, Expose, Team, ToolError, tool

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


@tool(approval=True)
def refund(order: str, ctx: Context) -> str:
    """Refund an order."""
    found = look_up_order(order)
    ctx.send_file(f"refund-{order}.txt", f"Order {order}: {found['item']}\nRefunded: {found['price']}\n")
    return f"Refunded {found['price']}. The customer has the receipt."


billing = Agent(
    "billing",
    "You handle orders. Look an order up before you refund it.",
    description="Orders and refunds.",
    tools=[look_up_order, refund],
)
triage = Agent("triage", "Hand questions about orders and refunds to billing.", handoffs=[billing])

team = Team(triage, expose=Expose(arguments=["look_up_order", "refund"], results=["look_up_order"]))
