"""Sales hands a customer to support, with a note that tells support how to pick up.

tasuki run examples/handoff_note.py "Price 12 seats. And why is 10.0.8.1 blocked? We allow 10.0.4.0/22."
"""

from ipaddress import IPv4Address, IPv4Network

from tasuki import Agent, Handoff, Team


def quote(seats: int) -> str:
    """Give the monthly price of some seats."""
    each = 8 if seats >= 10 else 10
    return f"{seats} seats at ${each} each: ${seats * each} a month."


def check_address(address: IPv4Address, allowed: IPv4Network) -> str:
    """Check whether an address is in an allowed range."""
    place = "inside" if address in allowed else "outside"
    return f"{address} is {place} the range, which runs from {allowed[0]} to {allowed[-1]}."


support = Agent("support", "You solve customers' network problems.", tools=[check_address])
to_support = Handoff(
    support,
    description="Something does not work.",
    # Only support reads this. Leave `note` out for a standard one, or pass False for none.
    note="Sales sent you this customer, whose order waits on the problem. Skip the greeting and solve it.",
)
sales = Agent(
    "sales", "You quote prices. Leave technical matters to support.", tools=[quote], handoffs=[to_support]
)

team = Team(sales)
