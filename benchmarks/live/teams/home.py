"""A lead with three delegates."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def list_events(day: str) -> str:
    """List the events of a day."""
    return f"{day}: dentist at 9:30, book club at 19:00."


def add_event(title: str, day: str) -> str:
    """Add an event to the calendar."""
    return f"Added {title} on {day}."


def read_list() -> str:
    """Read the shopping list."""
    return "The list has rice, lemons and soap."


def add_item(item: str) -> str:
    """Add an item to the shopping list."""
    return f"Added {item} to the list."


def lights_off(room: str) -> str:
    """Turn off the lights in a room."""
    return f"The {room} lights are off."


def set_thermostat(degrees: int) -> str:
    """Set the temperature."""
    return f"The thermostat is set to {degrees} degrees."


TEAM = TeamSpec(
    shape="lead",
    agents=[
        AgentSpec(
            name="assistant",
            description="A household assistant.",
            instructions=(
                "You are a household assistant. Give each request to the right helper, then tell the user "
                "what happened."
            ),
        ),
        AgentSpec(
            name="calendar",
            description="Reads the calendar and adds events to it.",
            instructions="You manage the calendar with your tools.",
            reads=[list_events],
            effects=[add_event],
        ),
        AgentSpec(
            name="shopping",
            description="Reads the shopping list and adds items to it.",
            instructions="You manage the shopping list with your tools.",
            reads=[read_list],
            effects=[add_item],
        ),
        AgentSpec(
            name="devices",
            description="Controls the lights and the thermostat.",
            instructions="You control the home devices with your tools.",
            effects=[lights_off, set_thermostat],
        ),
    ],
)
