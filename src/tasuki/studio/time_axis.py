"""A turn's time axis in a waterfall."""

from __future__ import annotations

from bisect import bisect_left

from tasuki.tracing.builder import Gap
from tasuki.tracing.formatting import duration
from tasuki.tracing.span import Span

_RESOLUTION = 2**40


class TimeAxis:
    """A turn's time axis, without its gaps. A person can take days, so their waits share a fifth at most."""

    def __init__(self, turn: Span, gaps: list[Gap]) -> None:
        self._start = turn.start
        self._seconds = turn.seconds
        self._gaps = gaps
        self._waits: list[Gap] = []
        waits = [span for _, span in turn.walk() if span.kind == "wait" and span.name != "retry"]
        for span in sorted(waits, key=lambda span: span.start):
            start = max(self._active(span.start), self._waits[-1].end if self._waits else 0)
            if self._active(span.end) > start:
                self._waits.append(Gap(start, self._active(span.end)))
        waited = sum(end - start for start, end in self._waits)
        self._cut = max(0.0, 1 - (turn.seconds - waited) / 4 / waited) if waited else 0.0
        self._length = self._elapsed(turn.end)

    def share(self, time: float) -> float:
        return round(self._elapsed(time) / self._length, 4) if self._length > 0 else 0.0

    def marks(self) -> list[str]:
        """Return the time at the axis's start, middle and end. Shortened waits make them uneven."""
        middle = self._seconds / 2
        if self._cut:
            step = self._seconds / _RESOLUTION
            half = self._length / 2
            middle = step * bisect_left(range(_RESOLUTION), half, key=lambda n: self._shortened(n * step))
        return ["0", duration(middle), duration(self._seconds)]

    def _active(self, time: float) -> float:
        """Return the seconds from the turn's start to `time`, less its gaps."""
        return time - self._start - _seconds_before(time, self._gaps)

    def _elapsed(self, time: float) -> float:
        return self._shortened(self._active(time))

    def _shortened(self, active: float) -> float:
        return active - _seconds_before(active, self._waits) * self._cut


def _seconds_before(time: float, periods: list[Gap]) -> float:
    return sum(min(time, end) - start for start, end in periods if start < time)
