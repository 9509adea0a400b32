"""A report's plots, as SVG. The page's style sheet colours them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

from tasuki.evals.statistics import Share
from tasuki.tracing.formatting import counted, duration

_LETTER = 6.4  # about the width of a label's letter
_LONGEST_LABEL = 34
_BINS = 24


def axes_of(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Return a matrix's columns: its rows, so that right answers make a diagonal, then unexpected agents."""
    return [*confusion, *sorted({got for row in confusion.values() for got in row} - confusion.keys())]


def confusion_matrix(confusion: Mapping[str, Mapping[str, int]]) -> str:
    columns = {name: place for place, name in enumerate(axes_of(confusion))}
    size = max(13, min(52, 800 // len(columns)))
    margin = _margin(list(columns))
    width = margin + size * len(columns)
    height = margin + size * len(confusion)
    marks = []
    for name, place in columns.items():
        x = margin + place * size
        marks.append(f'<path class="grid" d="M{x} {margin}V{height}"/>')
        marks.append(
            f'<g transform="translate({x + size / 2} {margin - 6}) rotate(-90)">'
            f"{_label(name, 0, 0, 'start')}</g>"
        )
    for place, (expected, row) in enumerate(confusion.items()):
        y = margin + place * size
        total = sum(row.values())
        marks += [
            f'<path class="grid" d="M{margin} {y}H{width}"/>',
            _label(expected, margin - 6, y + size / 2),
        ]
        for got, count in row.items():
            x = margin + columns[got] * size
            kind = "right" if got == expected else "wrong"
            marks.append(
                f"<g><title>{escape(f'expected {expected}, got {got}: {count} of {total}')}</title>"
                f'<rect class="{kind}" x="{x}" y="{y}" width="{size}" height="{size}" '
                f'opacity="{0.15 + 0.6 * (count / total) ** 0.5:.2f}"/>'
                f'<text class="count" x="{x + size / 2}" y="{y + size / 2}" '
                f'font-size="{min(13, size * 1.4 / max(len(str(count)), 2)):.1f}">{count}</text></g>'
            )
    marks.append(f'<path class="grid" d="M{width} {margin}V{height}H{margin}"/>')
    return _svg("Confusion matrix", width + 1, height + 1, marks)


def intervals(title: str, shares: Mapping[str, Share]) -> str:
    """Plot a dot for each share, on a line that spans its interval."""
    left = _margin(list(shares))
    span = 240
    step = 22
    bottom = step * len(shares)
    marks = []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        marks.append(f'<path class="grid" d="M{left + tick * span} 0V{bottom}"/>')
        marks.append(_label(f"{tick:.0%}", left + tick * span, bottom + 12, "middle"))
    for place, (name, share) in enumerate(shares.items()):
        y = step * (place + 0.5)
        marks += [
            _label(name, left - 10, y),
            f'<path class="interval" d="M{left + share.low * span:.1f} {y}H{left + share.high * span:.1f}"/>',
            f'<circle class="right" cx="{left + share.value * span:.1f}" cy="{y}" r="4.5">'
            f"<title>{share}</title></circle>",
            _label(f"{share.passed:,}/{share.total:,}", left + span + 12, y, "start"),
        ]
    return _svg(title, left + span + 90, bottom + 22, marks)


def histogram(seconds: Sequence[float], edge: float) -> str:
    """Plot runs by their time. The last bar holds all from `edge` up, so that an outlier flattens nothing."""
    step = (edge or 1e-3) / (_BINS - 1)
    bar = 18
    height = 130
    left = 40
    counts = Counter(min(int(took / step), _BINS - 1) for took in seconds)
    tallest = max(counts.values())
    marks = [f'<path class="grid" d="M{left} 8h{bar * _BINS}M{left} {height + 8}h{bar * _BINS}"/>']
    marks += [_label(f"{tallest:,}", left - 6, 8), _label("0", left - 6, height + 8)]
    for place, count in counts.items():
        tall = max(height * count / tallest, 1)
        marks.append(
            f'<rect class="right" x="{left + place * bar}" y="{height + 8 - tall:.1f}" width="{bar - 2}" '
            f'height="{tall:.1f}"><title>{counted(count, "run")} from {duration(place * step)}</title></rect>'
        )
    for place in (0, _BINS // 3, 2 * _BINS // 3, _BINS - 1):
        text = duration(place * step) + ("+" if place == _BINS - 1 else "")
        marks.append(_label(text, left + place * bar, height + 22, "middle"))
    return _svg("Latency histogram", left + bar * _BINS + 20, height + 32, marks)


def _margin(labels: Sequence[str]) -> int:
    """Return the room for the longest label. Characters beyond Latin may be twice as wide."""
    letters = max(sum(1 + (letter > "\u2e80") for letter in label[:_LONGEST_LABEL]) for label in labels)
    return round(letters * _LETTER) + 20


def _label(text: str, x: float, y: float, anchor: str = "end") -> str:
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(short)}</text>'


def _svg(title: str, width: float, height: float, marks: Sequence[str]) -> str:
    size = f'width="{width}" height="{height}"'
    return f'<div class="plot"><svg role="img" aria-label="{title}" {size}>{"".join(marks)}</svg></div>'
