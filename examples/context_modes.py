"""A hotel's front desk delegates to three specialists, and each sees a different share of the talk.

tasuki run examples/context_modes.py "3 nights from 2031-05-02: the price, a dinner tip, and sum up my stay."
"""

from datetime import date, timedelta

from tasuki import Agent, Team


def price_stay(arrival: date, nights: int) -> str:
    """Price a stay. Friday and Saturday nights cost more."""
    weekdays = [(arrival + timedelta(days=night)).weekday() for night in range(nights)]
    return f"${sum(150 if day in (4, 5) else 110 for day in weekdays)}"


cashier = Agent("cashier", "Work out the price of a stay.", tools=[price_stay])
concierge = Agent("concierge", "Suggest what to eat and do, to suit the guest.")
secretary = Agent("secretary", "Sum up everything that the guest has asked for.")

triage = Agent(
    "triage",
    "You are a hotel's front desk. Ask your specialists, then answer the guest yourself.",
    tools=[
        cashier.as_tool(context="none"),  # the task alone, which is the default
        concierge.as_tool(context="summary"),  # and the last six text messages
        secretary.as_tool(context="full"),  # and the whole conversation
    ],
)

team = Team(triage)
