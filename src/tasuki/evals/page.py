"""A report as one HTML page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from tasuki.evals import plots
from tasuki.evals.comparison import Comparison
from tasuki.evals.outcome import Outcome
from tasuki.evals.scores import Scores
from tasuki.evals.statistics import Share
from tasuki.tracing.formatting import counted, duration

_MOST_MISTAKES, _MOST_AGENTS, _MOST_CASES, _LONGEST_CELL = 15, 12, 500, 400
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(report: Scores, title: str, comparison: Comparison | None) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    figures = report.summary() + ([("Baseline", str(comparison))] if comparison else [])
    listed = "".join(f"<dt>{escape(name)}</dt><dd>{escape(value)}</dd>" for name, value in figures)
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><style>{style}</style></head><body>'
        f"<h1>{escape(title)}</h1>"
        f"<p>{counted(len(report.outcomes), 'case')} in {duration(report.seconds)}</p>"
        f'<section class="headline"><strong>{report.accuracy:.1%}</strong><dl>{listed}</dl></section>'
        f'<div class="pair">{"".join(_plots(report, comparison))}</div>'
        f"{''.join(_details(report, comparison))}</body></html>\n"
    )


def _plots(report: Scores, comparison: Comparison | None) -> Iterable[str]:
    shares = {"all checks": report.score} | (report.by_check if len(report.by_check) > 1 else {})
    if comparison:
        shares |= {"shared cases, before": comparison.before, "shared cases, now": comparison.after}
    plotted = plots.intervals("Accuracy", shares)
    yield _section("Accuracy", "With 95% intervals.", plotted)
    seconds = [outcome.seconds for outcome in report.outcomes]
    yield _section(
        "Latency", "Runs, by the time that each took.", plots.histogram(seconds, report.latency["p95"])
    )


def _details(report: Scores, comparison: Comparison | None) -> Iterable[str]:
    if comparison and comparison.broken:
        yield _cases("Broken since the baseline", comparison.broken)
    if mistakes := report.mistakes[:_MOST_MISTAKES]:
        rows = [(f"{m.count:,}", m.check, m.expected, m.got, m.example) for m in mistakes]
        yield _section(
            "Commonest mistakes", "", _table(("Times", "Check", "Expected", "Got", "Example"), rows)
        )
    if confusion := report.confusion:
        shares = {
            name: Share.of([got == name for got, count in row.items() for _ in range(count)])
            for name, row in confusion.items()
        }
        weakest = dict(sorted(shares.items(), key=lambda item: item[1].value)[:_MOST_AGENTS])
        which = f"The weakest {len(weakest)} of {len(shares)}. " if len(weakest) < len(shares) else ""
        caption = f"{which}The share of each agent's cases that ended with it."
        yield _section("By agent", caption, plots.intervals("Accuracy by agent", weakest))
        caption = "Rows are the expected agent, and columns the one that had control at the end."
        yield _section("Confusion matrix", caption, plots.confusion_matrix(confusion))
    if failures := report.failures:
        yield _cases("Failed cases", failures)


def _cases(title: str, outcomes: Sequence[Outcome]) -> str:
    rows = [
        (outcome.case.text, *difference, outcome.case.source.rpartition(" ")[2])
        for outcome in outcomes[:_MOST_CASES]
        for difference in outcome.differences()
    ]
    rest = (
        f"The first {_MOST_CASES} are here, and all are in the JSON." if len(outcomes) > _MOST_CASES else ""
    )
    return _section(
        f"{title} ({len(outcomes):,})", rest, _table(("Message", "Check", "Expected", "Got", "Line"), rows)
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>\n" for row in rows)
    return f'<div class="rows"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _cell(text: str) -> str:
    return f"<td>{escape(text[:_LONGEST_CELL])}{'…' if len(text) > _LONGEST_CELL else ''}</td>"


def _section(title: str, caption: str, content: str) -> str:
    return f"<section><h2>{title}</h2>{caption and f'<p>{caption}</p>'}{content}</section>\n"
