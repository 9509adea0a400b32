"""`tasuki studio`."""

from tasuki.errors import UsageError


def studio() -> None:
    """Not built yet."""
    raise UsageError("This command is not built yet.")
