"""`tasuki serve`."""

from tasuki.errors import UsageError


def serve() -> None:
    """Not built yet."""
    raise UsageError("This command is not built yet.")
