"""A hub whose specialists hand back, with instructions of a few sentences."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def flight_status(flight: str) -> str:
    """Get the status of a flight by its number."""
    return f"{flight} departs at 14:35 from gate B12, 20 minutes late."


def change_seat(booking: str, seat: str) -> str:
    """Move a booking to another seat."""
    return f"Booking {booking} now has seat {seat}."


def trace_bag(tag: str) -> str:
    """Find a bag by its tag number."""
    return f"Bag {tag} is in Lisbon and will be delivered on Thursday."


def add_bag(booking: str) -> str:
    """Add one checked bag to a booking."""
    return f"One bag was added to {booking} for 35 euros."


def refund_quote(booking: str) -> str:
    """Say how much cancelling a booking would refund."""
    return f"Cancelling {booking} would refund 212 euros."


def cancel_booking(booking: str) -> str:
    """Cancel a booking."""
    return f"Booking {booking} is cancelled."


TEAM = TeamSpec(
    shape="hub",
    agents=[
        AgentSpec(
            name="reception",
            description="Handles any other request, by finding the right specialist.",
            instructions=(
                "You greet passengers of Kestrel Air and route them. Do not answer questions yourself: hand "
                "each one to the specialist who can deal with it."
            ),
        ),
        AgentSpec(
            name="flights",
            description="Flight status and seat changes.",
            instructions=(
                "You are the flights agent of Kestrel Air. Check flight status and change seats with your "
                "tools. If the passenger asks about anything else, transfer back to reception."
            ),
            reads=[flight_status],
            effects=[change_seat],
        ),
        AgentSpec(
            name="baggage",
            description="Lost bags and extra baggage.",
            instructions=(
                "You are the baggage agent of Kestrel Air. Trace bags and add checked bags with your tools. "
                "If the passenger asks about anything else, transfer back to reception."
            ),
            reads=[trace_bag],
            effects=[add_bag],
        ),
        AgentSpec(
            name="refunds",
            description="Cancellations and refunds.",
            instructions=(
                "You are the refunds agent of Kestrel Air. Quote refunds and cancel bookings with your tools."
                " If the passenger asks about anything else, transfer back to reception."
            ),
            reads=[refund_quote],
            effects=[cancel_booking],
        ),
    ],
)
