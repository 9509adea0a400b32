"""A host plans a dinner with three helpers. They are its tools: they work at once, and it keeps control.

tasuki run examples/hub_and_spoke.py "Risotto for 6 at 19:30. My recipe serves 4: 320 g rice, 40 minutes."
"""

from datetime import date, datetime, time, timedelta

from tasuki import Agent, Team


def scale(grams: dict[str, float], serves: int, guests: int) -> dict[str, int]:
    """Scale a recipe's ingredients to the number of guests."""
    return {ingredient: round(weight * guests / serves) for ingredient, weight in grams.items()}


def start_time(ready_at: time, minutes: int) -> str:
    """Say when to start a dish that takes some minutes."""
    return f"{datetime.combine(date.today(), ready_at) - timedelta(minutes=minutes):%H:%M}"


shopper = Agent("shopper", "Work out how much of everything to buy.", tools=[scale])
timekeeper = Agent("timekeeper", "Work out when the cooking must start.", tools=[start_time])
sommelier = Agent("sommelier", "Name one drink that suits the dish.")

host = Agent(
    "host",
    "Plan the dinner. Ask all your helpers at once, then give the plan in a few lines.",
    tools=[
        shopper.as_tool("plan_shopping"),
        timekeeper.as_tool("plan_timing"),
        sommelier.as_tool("pick_drink"),
    ],
)

team = Team(host)
