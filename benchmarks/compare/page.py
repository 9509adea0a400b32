"""The parts of docs/performance.md that hold figures. Each stands between two comments that name it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from . import figures
from .contenders import API_NAMES, CONTENDERS
from .driver import Samples
from .figures import FIGURES, duration


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))


def _cell(figure: figures.Figure, values: dict[str, float], name: str) -> str:
    return figure.show(values[name]) if name in values else ""


def headline(samples: Samples) -> str:
    rows = [
        (
            s.figure.title,
            _cell(s.figure, s.values, "tasuki"),
            _cell(s.figure, s.values, "floor"),
            f"{CONTENDERS[s.best_peer].label}, {_cell(s.figure, s.values, s.best_peer)}",
            f"{s.lead:.1f}×",
        )
        for s in figures.standings(samples)
    ]
    return table(("Figure", "Tasuki", "Floor", "Best Python peer", "Peer ÷ Tasuki"), rows)


def everyone(samples: Samples) -> str:
    found = [(figure, figures.values(samples, figure.key)) for figure in FIGURES]
    rows = [(f.title, *(_cell(f, values, name) for name in samples)) for f, values in found if values]
    return table(("Figure", *(CONTENDERS[name].label for name in samples)), rows)


def failures(jobs: list[str]) -> str:
    return f"Failed, and so left out: {'; '.join(sorted(set(jobs)))}." if jobs else "Every job finished."


def wins(samples: Samples) -> str:
    lines = [
        f"- {s.figure.title}. Tasuki has {s.figure.show(s.ours)}; "
        + ", ".join(f"{CONTENDERS[name].label} {s.figure.show(s.values[name])}" for name in s.winners)
        + "."
        for s in figures.standings(samples)
        if s.winners
    ]
    return "\n".join(lines) or "No peer wins on any of these figures."


def apis(samples: Samples) -> str:
    rows = [
        (workload, *map(duration, costs), f"{figures.spread(costs):.2f}×")
        for workload, costs in figures.by_api(samples).items()
    ]
    return table(("Workload", *API_NAMES.values(), "Most ÷ least"), rows)


def growth(cases: list[dict[str, Any]]) -> str:
    rows = [
        (c["label"], c["unit"], f"{c['size']:,}", *map(duration, c["seconds"]), c["growth"]) for c in cases
    ]
    return table(("Work", "Unit", "Size", "CPU", "CPU at 10× the size", "Growth"), rows)


def leaks(points: list[dict[str, int]]) -> str:
    head = ("After runs", "Python's allocated blocks", "Tasks", "Open files and sockets")
    return table(head, ([f"{count:,}" for count in point.values()] for point in points))


def versions(results: dict[str, Any]) -> str:
    rows = [
        (CONTENDERS[name].label, env["runtime"], ", ".join(f"{p} {v}" for p, v in env["versions"].items()))
        for name, env in results["environments"].items()
    ]
    setting = (
        "Measured on {date}: {processor}, {cores} cores, {system}. The run took {minutes:.0f} minutes, and "
        "began at a load average of {load:.1f}. Passes: {passes}."
    ).format_map(results["setting"])
    return f"{setting}\n\n{table(('Contender', 'Runtime', 'Packages'), rows)}"


def filled(page: str, results: dict[str, Any]) -> str:
    samples = results["samples"]
    parts = {part.__name__: part(samples) for part in (headline, everyone, wins, apis)}
    parts |= {"growth": growth(results["growth"]), "leaks": leaks(results["leaks"])}
    parts |= {"versions": versions(results), "failures": failures(results["failed"])}
    between = re.compile(r"(<!-- (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    return between.sub(lambda found: f"{found[1]}\n\n{parts[found[2]]}\n\n{found[3]}", page)
