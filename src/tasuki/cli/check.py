"""`tasuki check`."""

from tasuki.errors import UsageError


def check() -> None:
    """Not built yet."""
    raise UsageError("This command is not built yet.")
