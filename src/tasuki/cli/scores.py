"""An evaluation on a terminal: its progress, and its report as tables."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tasuki.cli.terminal import BOLD, has_colour, one_line, print_columns, print_text, styled

if TYPE_CHECKING:
    from tasuki.evals import Comparison, Outcome, Report

Confusion = Mapping[str, Mapping[str, int]]

_WIDEST_HEADER = 50
_MOST_ROWS = 10


@contextmanager
def progress_bar(total: int, label: str) -> Iterator[Callable[[bool], None]]:
    """Yield a function to call as each item ends, with whether to count it under `label`."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    count = 0
    with progress.Progress(
        *columns, "{task.description}", console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)

        def advance(is_counted: bool) -> None:
            nonlocal count
            count += is_counted
            bar.update(task, advance=1, description=f"{count} {label}")

        yield advance


def print_report(report: Report, comparison: Comparison | None) -> None:
    print_text(str(report))
    if comparison:
        print(f"{'Baseline':<12} {comparison}")
    if report.confusion:
        _print_confusion(report.confusion)
    if report.mistakes:
        _heading("Commonest mistakes")
        rows = [(f"{m.count:,}", *_cells(m.check, m.expected, m.got, m.example)) for m in report.mistakes]
        print_columns(("TIMES", "CHECK", "EXPECTED", "GOT", "EXAMPLE"), rows[:_MOST_ROWS], right={0})
    if comparison and comparison.broken:
        broken = comparison.broken[:_MOST_ROWS]
        _heading(f"Broken since the baseline ({len(broken)} of {len(comparison.broken):,})")
        print_columns(("CHECK", "EXPECTED", "GOT", "MESSAGE"), list(map(_first_difference, broken)))


def _first_difference(outcome: Outcome) -> tuple[str, ...]:
    part = next(part for part in outcome.graded if part.differences())
    return _cells(*part.differences()[0], part.case.text)


def _cells(check: str, expected: str, got: str, message: str) -> tuple[str, ...]:
    if check == "error":  # the last column has the most room
        got, _, message = got.partition(": ")
    width = 48 if check in ("calls", "forbidden", "rubric") else 28
    return check, one_line(expected, width), one_line(got, width), one_line(message, 160)


def _print_confusion(confusion: Confusion) -> None:
    from tasuki.evals.plots import axes_of

    names = axes_of(confusion)
    shown = _most_confused(confusion, names)
    is_cut = len(shown) < len(names)
    is_numbered = sum(map(len, shown)) > _WIDEST_HEADER
    titles = [str(number) for number in range(1, len(shown) + 1)] if is_numbered else shown
    rows = []
    for title, expected in zip(titles, shown, strict=True):
        row = confusion.get(expected, {})
        counts = [row.get(got, 0) for got in shown]
        if is_cut:
            counts.append(sum(row.values()) - sum(counts))
        if row or is_numbered:
            label = f"{title:>2} {one_line(expected, 28)}" if is_numbered else expected
            rows.append((label, *(str(count or "·") for count in counts)))
    header = ["EXPECTED ↓  GOT →", *titles]
    if is_cut:
        header.append("other")
        _heading(f"Confusion matrix, the {len(shown)} most confused of {len(names)} (--html has all)")
    else:
        _heading("Confusion matrix")
    print_columns(header, rows, right=range(1, len(header)))


def _most_confused(confusion: Confusion, names: list[str]) -> list[str]:
    """Return the names that are in the largest mix-ups, in their own order."""
    mixups = [(-n, want, got) for want, row in confusion.items() for got, n in row.items() if got != want]
    worst_first = [name for _, *pair in sorted(mixups) for name in pair]
    kept = list(dict.fromkeys([*worst_first, *names]))[:_MOST_ROWS]
    return [name for name in names if name in kept]


def _heading(text: str) -> None:
    print(f"\n{styled(text, BOLD, has_colour(sys.stdout))}")
