"""A forced chain that was kept aside from tuning."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def get_application(candidate: str) -> str:
    """Look up a candidate's application."""
    return f"{candidate} applied for the role of data analyst."


def schedule_interview(candidate: str, day: str) -> str:
    """Schedule an interview."""
    return f"{candidate} has an interview on {day} in the Birch room."


TEAM = TeamSpec(
    shape="chain",
    agents=[
        AgentSpec(
            name="screener",
            description="Looks up candidates.",
            instructions="Look up the candidate in the request, and say which role they applied for.",
            reads=[get_application],
        ),
        AgentSpec(
            name="coordinator",
            description="Schedules interviews.",
            instructions=(
                "Schedule an interview with the candidate on the day in the request, and confirm the day and "
                "the room."
            ),
            effects=[schedule_interview],
        ),
    ],
)
