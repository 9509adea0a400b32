"""A swarm that was kept aside from tuning."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def book_appointment(doctor: str, day: str) -> str:
    """Book an appointment with a doctor."""
    return f"Booked with {doctor} on {day} at 10:15. The appointment id is AP-77."


def cancel_appointment(appointment_id: str) -> str:
    """Cancel an appointment."""
    return f"Appointment {appointment_id} is cancelled."


def prescription_details(rx_number: str) -> str:
    """Look up a prescription."""
    return f"{rx_number}: metformin 500 mg, 2 refills left."


def request_refill(rx_number: str) -> str:
    """Request a refill of a prescription."""
    return f"The refill of {rx_number} will be ready at 15:00."


def test_result(test_id: str) -> str:
    """Get the result of a lab test."""
    return f"Test {test_id}: cholesterol 182, which is normal."


def email_report(test_id: str, email: str) -> str:
    """Email the report of a lab test."""
    return f"The report of {test_id} was sent to {email}."


TEAM = TeamSpec(
    shape="swarm",
    agents=[
        AgentSpec(
            name="front_desk",
            description="Directs patients.",
            instructions=(
                "You answer the phone at Elm Street Clinic. Find out what the patient needs and pass them to "
                "the right colleague."
            ),
        ),
        AgentSpec(
            name="scheduling",
            description="Books and cancels appointments.",
            instructions=(
                "You manage appointments at Elm Street Clinic. Always use a tool, and answer in a sentence."
            ),
            effects=[book_appointment, cancel_appointment],
        ),
        AgentSpec(
            name="pharmacy",
            description="Prescriptions and refills.",
            instructions=(
                "You manage prescriptions at Elm Street Clinic. Always use a tool, and answer in a sentence."
            ),
            reads=[prescription_details],
            effects=[request_refill],
        ),
        AgentSpec(
            name="lab",
            description="Lab tests and their results.",
            instructions=(
                "You manage lab tests at Elm Street Clinic. Always use a tool, and answer in a sentence."
            ),
            reads=[test_result],
            effects=[email_report],
        ),
    ],
)
