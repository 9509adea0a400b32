"""A swarm that was kept aside from tuning, whose tools have short docstrings."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def show_bill(month: str) -> str:
    """Show the bill for a month."""
    return f"The bill for {month} is $64.20, and is unpaid."


def pay_bill(month: str) -> str:
    """Pay the bill for a month."""
    return f"The bill for {month} is paid."


def check_outage(postcode: str) -> str:
    """Check for an outage."""
    return f"There is an outage in {postcode}, until about 18:00."


def restart_router(serial: str) -> str:
    """Restart a router remotely."""
    return f"Router {serial} is restarting."


def plan_details(plan: str) -> str:
    """Describe a plan."""
    return f"{plan}: 50 GB for $29 a month."


def switch_plan(plan: str) -> str:
    """Move the customer to another plan."""
    return f"The plan is now {plan}."


TEAM = TeamSpec(
    shape="swarm",
    agents=[
        AgentSpec(
            name="triage",
            description="Works out who should help.",
            instructions="You are the triage agent of a phone company. Hand off to the right specialist.",
        ),
        AgentSpec(
            name="billing",
            description="Bills and payments.",
            instructions="You are the billing specialist. Use your tools. Hand off anything else.",
            reads=[show_bill],
            effects=[pay_bill],
        ),
        AgentSpec(
            name="technical",
            description="Outages and router problems.",
            instructions="You are the technical specialist. Use your tools. Hand off anything else.",
            reads=[check_outage],
            effects=[restart_router],
        ),
        AgentSpec(
            name="plans",
            description="Mobile plans and upgrades.",
            instructions="You are the plans specialist. Use your tools. Hand off anything else.",
            reads=[plan_details],
            effects=[switch_plan],
        ),
    ],
)
