"""An evaluation's report, as tables on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from tasuki.cli.terminal import BOLD, has_colour, one_line, print_columns, styled
from tasuki.evals import Comparison, Report
from tasuki.evals.plots import axes_of

_MOST_ROWS = 10


def print_report(report: Report, comparison: Comparison | None) -> None:
    print(report)
    if comparison:
        print(f"{'Baseline':<12} {comparison}")
    if report.confusion:
        _print_confusion(report.confusion)
    if mistakes := report.mistakes[:_MOST_ROWS]:
        _heading("Commonest mistakes")
        rows = [(f"{m.count:,}", *_cells(m.check, m.expected, m.got, m.example)) for m in mistakes]
        print_columns(("TIMES", "CHECK", "EXPECTED", "GOT", "EXAMPLE"), rows, right={0})
    if comparison and (broken := comparison.broken[:_MOST_ROWS]):
        _heading(f"Broken since the baseline ({len(broken)} of {len(comparison.broken):,})")
        rows = [_cells(*outcome.differences()[0], outcome.case.text) for outcome in broken]
        print_columns(("CHECK", "EXPECTED", "GOT", "MESSAGE"), rows)


def _cells(check: str, expected: str, got: str, message: str) -> tuple[str, ...]:
    if check == "error":  # the last column has the most room
        got, _, message = got.partition(": ")
    return check, one_line(expected, 28), one_line(got, 28), one_line(message, 160)


def _print_confusion(confusion: Mapping[str, Mapping[str, int]]) -> None:
    names = axes_of(confusion)
    slips = [(-n, want, got) for want, row in confusion.items() for got, n in row.items() if got != want]
    worst_first = dict.fromkeys([*(name for _, *pair in sorted(slips) for name in pair), *names])
    kept = list(worst_first)[:_MOST_ROWS]
    shown = [name for name in names if name in kept]
    is_part, is_wide = len(shown) < len(names), sum(map(len, shown)) > 50
    part = f", the {len(shown)} most confused of {len(names)} (--html has all)" if is_part else ""
    _heading(f"Confusion matrix{part}")
    titles = [str(number) if is_wide else name for number, name in enumerate(shown, 1)]
    rows = []
    for title, expected in zip(titles, shown, strict=True):
        row = confusion.get(expected, {})
        counts = [row.get(got, 0) for got in shown]
        counts += [sum(row.values()) - sum(counts)] if is_part else []
        label = f"{title:>2} {one_line(expected, 28)}" if is_wide else expected
        rows += [(label, *(str(count or "·") for count in counts))] if row or is_wide else []
    header = ("EXPECTED ↓  GOT →", *titles, *(["other"] if is_part else []))
    print_columns(header, rows, right=range(1, len(header)))


def _heading(text: str) -> None:
    print(f"\n{styled(text, BOLD, has_colour(sys.stdout))}")
