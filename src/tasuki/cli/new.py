"""`tasuki new`."""

from tasuki.errors import UsageError


def new() -> None:
    """Not built yet."""
    raise UsageError("This command is not built yet.")
