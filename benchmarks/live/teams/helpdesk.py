"""A swarm with long instructions and tools that answer in JSON."""

from benchmarks.live.spec import AgentSpec, TeamSpec


def unlock_account(username: str) -> str:
    """Unlock an account after too many failed logins."""
    return f'{{"user": "{username}", "locked": false}}'


def reset_password(username: str) -> str:
    """Send a link to choose a new password."""
    return f'{{"user": "{username}", "link_sent": true, "expires_in_minutes": 30}}'


def check_warranty(asset_tag: str) -> str:
    """Look up a device's warranty."""
    return f'{{"asset": "{asset_tag}", "covered": true, "until": "June 2028"}}'


def book_repair(asset_tag: str) -> str:
    """Book a repair for a device."""
    return f'{{"asset": "{asset_tag}", "ticket": "R-5512", "pickup": "Monday"}}'


def service_status(application: str) -> str:
    """Check whether an application is up."""
    return f'{{"application": "{application}", "status": "degraded", "fix_by": "16:00"}}'


def grant_licence(username: str, application: str) -> str:
    """Give a user a licence for an application."""
    return f'{{"user": "{username}", "application": "{application}", "granted": true}}'


TEAM = TeamSpec(
    shape="swarm",
    agents=[
        AgentSpec(
            name="dispatcher",
            description="First contact for IT requests.",
            instructions=(
                "You are the dispatcher of Marlow & Finch's internal IT helpdesk. You have no access to any "
                "system. Your only job is to work out which team should handle a request and to hand it over "
                "at once. Logins go to identity, laptops and other equipment go to hardware, and applications"
                " go to software."
            ),
        ),
        AgentSpec(
            name="identity",
            description="Passwords and locked accounts.",
            instructions=(
                "You work in the identity team of Marlow & Finch's IT helpdesk. You can unlock accounts and "
                "reset passwords. Employees are often in a hurry, so keep each answer to one or two "
                "sentences. Never ask for a password, and never promise a time that a tool did not give you. "
                "Do not guess: every fact in your answer must come from a tool."
            ),
            effects=[unlock_account, reset_password],
        ),
        AgentSpec(
            name="hardware",
            description="Laptops, monitors, printers: warranties and repairs.",
            instructions=(
                "You work in the hardware team of Marlow & Finch's IT helpdesk. You can check warranties and "
                "book repairs. Every device has an asset tag. Employees are often in a hurry, so keep each "
                "answer to one or two sentences. Never ask for a password, and never promise a time that a "
                "tool did not give you. Do not guess: every fact in your answer must come from a tool."
            ),
            reads=[check_warranty],
            effects=[book_repair],
        ),
        AgentSpec(
            name="software",
            description="Applications: outages and licences.",
            instructions=(
                "You work in the software team of Marlow & Finch's IT helpdesk. You can check whether an "
                "application is up and grant licences. Employees are often in a hurry, so keep each answer to"
                " one or two sentences. Never ask for a password, and never promise a time that a tool did "
                "not give you. Do not guess: every fact in your answer must come from a tool."
            ),
            reads=[service_status],
            effects=[grant_licence],
        ),
    ],
)
