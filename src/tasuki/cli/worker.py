"""`tasuki worker`."""

from tasuki.errors import UsageError


def worker() -> None:
    """Not built yet."""
    raise UsageError("This command is not built yet.")
