"""A hub that was kept aside from tuning, with longer instructions."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def send_towels(room: str) -> str:
    """Send fresh towels to a room."""
    return f"Towels reach room {room} in 10 minutes."


def clean_room(room: str) -> str:
    """Have a room cleaned."""
    return f"Room {room} will be cleaned by 13:00."


def todays_menu() -> str:
    """Get today's menu."""
    return "Today: pumpkin soup, grilled trout, and plum tart."


def reserve_table(guests: int, time: str) -> str:
    """Reserve a table."""
    return f"A table for {guests} is reserved at {time}."


def room_bill(room: str) -> str:
    """Get the bill of a room."""
    return f"Room {room} owes 418 francs."


def late_checkout(room: str) -> str:
    """Grant a late checkout."""
    return f"Room {room} may check out at 14:00."


TEAM = TeamSpec(
    shape="hub",
    agents=[
        AgentSpec(
            name="concierge",
            description="Takes any request and finds who can help.",
            instructions=(
                "You are the concierge of the Hotel Aurora, a lakeside hotel with 120 rooms. You do not carry"
                " out requests yourself. Hand every request to the department that is responsible for it."
            ),
        ),
        AgentSpec(
            name="housekeeping",
            description="Cleaning, towels and pillows.",
            instructions=(
                "You run housekeeping at the Hotel Aurora. You can send towels to a room and have a room "
                "cleaned. Guests expect warm, short answers. Confirm what you did, and do not offer "
                "discounts. Requests that are not yours go back to the concierge."
            ),
            effects=[send_towels, clean_room],
        ),
        AgentSpec(
            name="restaurant",
            description="The menu and table reservations.",
            instructions=(
                "You run the Hotel Aurora's restaurant. You can read out the menu and reserve tables. Guests "
                "expect warm, short answers. Confirm what you did, and do not offer discounts. Requests that "
                "are not yours go back to the concierge."
            ),
            reads=[todays_menu],
            effects=[reserve_table],
        ),
        AgentSpec(
            name="checkout",
            description="Room bills and late checkout.",
            instructions=(
                "You run the checkout desk of the Hotel Aurora. You can look up the bill of a room and grant "
                "a late checkout. Guests expect warm, short answers. Confirm what you did, and do not offer "
                "discounts. Requests that are not yours go back to the concierge."
            ),
            reads=[room_bill],
            effects=[late_checkout],
        ),
    ],
)
