"""A shop for the studio's tests: its tools, a team, and a model that plays its agents over HTTP."""

import json

from tasuki.testing import call, transfer

TOOLS = '''
from pathlib import Path

from tasuki import tool


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    with Path(__file__).with_name("refunds.txt").open("a") as ledger:
        print(order, file=ledger)
    return f"Order {order} is refunded."


def look_up(order: str) -> str:
    """Find an order and its charges."""
    return f"Order {order} was charged 2 times."
'''

EXTRAS = '''
def no_cards(text: str):
    """Blocks card numbers."""
    return "4242" not in text


def weather(city: str) -> str:
    return "Fine."
'''

TUNED = """\
    tools:
      # Slow at month's end.
      - use: look_up  # read-only
        approval: true
        timeout: 5
      - shop_tools:refund
"""

EMPTY = """\
# The shop's support team.
version: 1
modules: [shop_tools]  # refunds and orders
"""

TEAM = """\
# The shop's support team.
version: 1
entry: triage
model: openai-chat:gpt-5.5
modules: [shop_tools]  # refunds and orders

agents:
  # Hears everyone first.
  triage:
    instructions: You are triage. Route the customer.
    handoffs:
      - to: billing  # the usual case
        label: money
        context: none
      - tech

  billing:
    instructions: You are billing.
    tools: [refund]

  # Paged at night.
  tech:
    instructions: You are tech.
"""


def crowd():
    """Forty agents: a front desk, six departments, and their specialists, some of whom hand back."""
    departments = {
        "billing": "refunds invoices disputes tax payouts plans",
        "tech": "login outages mobile api integrations performance",
        "shipping": "tracking returns customs damage addresses",
        "sales": "quotes demos renewals partners discounts",
        "accounts": "privacy deletion teams ownership exports",
        "trust": "fraud abuse appeals copyright safety verification",
    }
    lines = ["  triage:", "    instructions: You are triage.", f"    handoffs: [{', '.join(departments)}]"]
    for department, specialists in departments.items():
        names = specialists.split()
        lines += [f"  {department}:", f"    handoffs: [{', '.join(names)}, triage]"]
        for name in names:
            lines += [f"  {name}:", f"    instructions: You know all about {name}."]
        lines += [f"    handoffs: [{department}]"]
    return TEAM[: TEAM.index("  # Hears")] + "\n".join(lines) + "\n"


def play(request):
    """The next step of whichever agent the instructions name."""
    messages = json.loads(request.messages[0].content)["messages"]
    role, last = messages[0]["content"], messages[-1]
    if "You are triage" in role:
        return transfer("tech" if "crash" in last["content"] else "billing")
    if "Paid back." in str(messages):
        return "It is paid back."
    if "You are billing" in role and "two orders" in str(last["content"]):
        return [call("refund", order="A17"), call("refund", order="B2")]
    if "You are billing" in role:
        return f"Done. {last['content']}" if last["role"] == "tool" else call("refund", order="A17")
    if "You are tech" in role:
        return "Please restart the app."
    return "Reviewed, in French." if "French" in role else "Reviewed and correct."
