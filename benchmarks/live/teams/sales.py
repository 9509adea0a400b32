"""A lead with delegates that was kept aside from tuning."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def find_customer(company: str) -> str:
    """Look up a customer by company name."""
    return f"{company}: the contact is Ines Duarte, and the plan is Gold."


def save_note(company: str, note: str) -> str:
    """Save a note about a customer."""
    return f"Saved for {company}: {note}"


def get_price(product: str) -> str:
    """Get a product's price."""
    return f"{product} costs $340."


def send_quote(company: str, product: str) -> str:
    """Send a quote for a product to a company."""
    return f"A quote for {product} was sent to {company}."


TEAM = TeamSpec(
    shape="lead",
    agents=[
        AgentSpec(
            name="manager",
            description="Assists a sales team.",
            instructions=(
                "You assist a sales team. Delegate each request to one of your colleagues and report their "
                "answer."
            ),
        ),
        AgentSpec(
            name="crm",
            description="Looks up customers and saves notes about them.",
            instructions="You work with the customer database.",
            reads=[find_customer],
            effects=[save_note],
        ),
        AgentSpec(
            name="pricing",
            description="Knows prices and sends quotes.",
            instructions="You work with prices and quotes.",
            reads=[get_price],
            effects=[send_quote],
        ),
    ],
)
