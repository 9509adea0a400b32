"""From samples to the figures that are reported, and the targets that they must meet."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from .contenders import API_NAMES, is_peer, is_python_peer
from .driver import Samples

MOST_BETWEEN_APIS = 1.5
API_WORKLOADS = ("w1", "w3", "w4")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.0009995 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.3g} MB" if size < 999e6 else f"{size / 1e6:,.0f} MB"


def kilobytes(size: float) -> str:
    return f"{size / 1e3:.3g} kB" if size < 999e3 else megabytes(size)


@dataclass(frozen=True)
class Figure:
    """Less is better. The target is `times` less than the best Python peer's, or no more than `most`."""

    key: str
    label: str
    times: float | None = None
    most: float | None = None
    show: Callable[[float], str] = duration

    @property
    def title(self) -> str:
        workload = self.key.partition(" ")[0]
        return f"{workload}: {self.label}" if workload[1:].isdigit() else self.label


FIGURES = (
    Figure("w1", "handoff, tool and answer", times=10),
    Figure("w2", "the same, in process", times=15),
    Figure("w3", "w1 after 2,000 messages", times=30),
    Figure("w4", "one streamed delta", times=10),
    Figure("w5", "1,000 runs at once", times=10),
    Figure("w5 wall", "wall time"),
    Figure("w5 memory", "peak memory", times=2, show=megabytes),
    Figure("w6", "turn 200 in SQLite", times=50),
    Figure("w6 wall", "wall time"),
    Figure("w6 file", "file size", most=0.45e6, show=megabytes),
    Figure("w7", "start and first run", times=2.5),
    Figure("w1 bytes", "bytes sent to the model", show=kilobytes),
    Figure("w3 bytes", "bytes sent to the model", show=kilobytes),
    Figure("w6 bytes", "bytes sent in turn 200", show=kilobytes),
    Figure("installed", "size on disk", show=megabytes),
)


class Standing(NamedTuple):
    """One figure, for each contender that has it, best first."""

    figure: Figure
    values: dict[str, float]

    @property
    def ours(self) -> float:
        return self.values["tasuki"]

    @property
    def best_peer(self) -> str:
        return next(filter(is_python_peer, self.values))

    @property
    def lead(self) -> float:
        return self.values[self.best_peer] / self.ours

    @property
    def winners(self) -> list[str]:
        return [name for name, value in self.values.items() if is_peer(name) and value < self.ours]

    @property
    def is_missed(self) -> bool:
        times, most = self.figure.times, self.figure.most
        return bool((times and self.lead < times) or (most and self.ours > most))


def values(samples: Samples, key: str) -> dict[str, float]:
    """Each contender's median. Tasuki's other variants speak other APIs, so they do not count here."""
    found = {
        name: median(figures[key])
        for name, variants in samples.items()
        for variant, figures in variants.items()
        if key in figures and not (name == "tasuki" and variant)
    }
    return dict(sorted(found.items(), key=lambda item: item[1]))


def standings(samples: Samples) -> list[Standing]:
    """The figures that both Tasuki and some Python peer have."""
    found = [Standing(figure, values(samples, figure.key)) for figure in FIGURES]
    return [s for s in found if "tasuki" in s.values and any(map(is_python_peer, s.values))]


def by_api(samples: Samples) -> dict[str, list[float]]:
    """Tasuki's cost on each API, by workload."""
    ours = samples.get("tasuki", {})
    measured = [workload for workload in API_WORKLOADS if workload in ours.get("", {})]
    return {workload: [median(ours[api][workload]) for api in API_NAMES] for workload in measured}


def spread(costs: list[float]) -> float:
    return max(costs) / min(costs)


def misses(samples: Samples) -> list[str]:
    apis = [f"{w}: on each API" for w, costs in by_api(samples).items() if spread(costs) > MOST_BETWEEN_APIS]
    return [standing.figure.title for standing in standings(samples) if standing.is_missed] + apis
