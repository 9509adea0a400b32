"""A forced chain of three, in which each step needs the one before."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def find_item(sku: str) -> str:
    """Find an item in the warehouse."""
    return f"{sku} is in stock, in aisle 14."


def ship_item(sku: str, city: str) -> str:
    """Ship an item to a city."""
    return f"{sku} is on its way to {city}. Tracking number TR-{sum(map(ord, sku + city))}."


TEAM = TeamSpec(
    shape="chain",
    agents=[
        AgentSpec(
            name="stock",
            description="Checks stock.",
            instructions=(
                "You are the first step in a warehouse. Look up the item that the request names, and report "
                "where it is."
            ),
            reads=[find_item],
        ),
        AgentSpec(
            name="shipping",
            description="Ships items.",
            instructions=(
                "You are the second step in a warehouse. Ship the requested item to the requested city, and "
                "report the tracking number."
            ),
            effects=[ship_item],
        ),
        AgentSpec(
            name="writer",
            description="Writes to the customer.",
            instructions=(
                "Write one sentence that tells the customer where the item is going and its tracking number."
            ),
        ),
    ],
)
