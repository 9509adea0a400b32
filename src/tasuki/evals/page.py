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

_MOST_MISTAKES = 15
_MOST_AGENTS = 12
_MOST_CASES = 500
_LONGEST_CELL = 400
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(report: Scores, title: str, comparison: Comparison | None) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    figures = report.summary()
    if comparison:
        figures.append(("Baseline", str(comparison)))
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
    shares = {"all checks": report.score}
    if report.turn_score:
        shares["turns"] = report.turn_score
    if len(report.by_check) > 1:
        shares |= report.by_check
    shares |= {f"tag: {tag}": share for tag, share in report.by_tag.items()}
    if comparison:
        shares |= {"shared cases, before": comparison.before, "shared cases, now": comparison.after}
    yield _section("Accuracy", "With 95% intervals.", plots.intervals("Accuracy", shares))
    histogram = plots.histogram(report.run_seconds, report.latency["p95"])
    yield _section("Latency", "Runs, by the time that each took.", histogram)


def _details(report: Scores, comparison: Comparison | None) -> Iterable[str]:
    if comparison and comparison.broken:
        yield _cases("Broken since the baseline", comparison.broken)
    if report.mistakes:
        rows = [(f"{m.count:,}", m.check, m.expected, m.got, m.example) for m in report.mistakes]
        table = _table(("Times", "Check", "Expected", "Got", "Example"), rows[:_MOST_MISTAKES])
        yield _section("Commonest mistakes", "", table)
    if report.confusion:
        yield _by_agent(report)
        caption = "Rows are the expected agent, and columns the one that had control at the end."
        yield _section("Confusion matrix", caption, plots.confusion_matrix(report.confusion))
    if report.failures:
        yield _cases("Failed cases", report.failures)


def _by_agent(report: Scores) -> str:
    shares = {
        name: Share.of([got == name for got, count in row.items() for _ in range(count)], report.repeats)
        for name, row in report.confusion.items()
    }
    weakest = dict(sorted(shares.items(), key=lambda item: item[1].value)[:_MOST_AGENTS])
    caption = "The share of each agent's cases that ended with it."
    if len(weakest) < len(shares):
        caption = f"The weakest {len(weakest)} of {len(shares)}. {caption}"
    return _section("By agent", caption, plots.intervals("Accuracy by agent", weakest))


def _cases(title: str, outcomes: Sequence[Outcome]) -> str:
    rows = [
        (part.case.text, *difference, part.case.source.rpartition(" ")[2])
        for outcome in outcomes[:_MOST_CASES]
        for part in outcome.graded
        for difference in part.differences()
    ]
    caption = ""
    if len(outcomes) > _MOST_CASES:
        caption = f"The first {_MOST_CASES} are here, and all are in the JSON."
    table = _table(("Message", "Check", "Expected", "Got", "Line"), rows)
    return _section(f"{title} ({len(outcomes):,})", caption, table)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>\n" for row in rows)
    return f'<div class="rows"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _cell(text: str) -> str:
    return f"<td>{escape(text[:_LONGEST_CELL])}{'…' if len(text) > _LONGEST_CELL else ''}</td>"


def _section(title: str, caption: str, content: str) -> str:
    return f"<section><h2>{title}</h2>{caption and f'<p>{caption}</p>'}{content}</section>\n"
