"""How a command ends: its exit code, and one sentence in place of a traceback."""

from __future__ import annotations

import io
import logging
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from tasuki import errors
from tasuki.cli.terminal import RED, YELLOW, note, one_line


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3
    LIMIT = 4
    INTERRUPTED = 130


def exit_code(error: BaseException) -> ExitCode:
    match error:
        case errors.UsageError() | errors.TeamError() | errors.MissingExtra() | errors.ThreadNotFound():
            return ExitCode.USAGE
        case errors.StateError(result=None):  # no run began, so --state is wrong
            return ExitCode.USAGE
        case errors.LimitExceeded():
            return ExitCode.LIMIT
        case errors.RunCancelled() | KeyboardInterrupt():
            return ExitCode.INTERRUPTED
    return ExitCode.FAILED


def report(error: Exception) -> None:
    """Say what went wrong, on stderr."""
    if logging.getLogger("tasuki").level == logging.DEBUG:
        note("".join(traceback.format_exception(error)).rstrip())
    if isinstance(error, errors.TasukiError | OSError):
        note(f"Error: {error}", RED)
    else:
        note(f"Error: {type(error).__name__}: {error} (--debug shows the traceback)", RED)


class _BriefLog(logging.Handler):
    """The library's warnings, such as a tool's exception, on one line each."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        cause = f" {type(error).__name__}: {error} (--debug shows the traceback)" if error else ""
        note(f"Warning: {one_line(record.getMessage() + cause)}", YELLOW)


@contextmanager
def error_boundary(debug: bool) -> Iterator[None]:
    """Around the whole program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model may write what the locale lacks
    log = logging.getLogger("tasuki")
    log.setLevel(logging.DEBUG if debug else logging.WARNING)
    log.addHandler(logging.StreamHandler() if debug else _BriefLog())
    log.propagate = False
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
    except Exception as error:
        report(error)
        sys.exit(exit_code(error))
    finally:
        # Python now waits for sync tools that are still at work. Ctrl-C ends that wait with no traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
