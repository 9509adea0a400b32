"""Kernel ridge regression that learns a few rows at a time.

It suits routing for three reasons. Its outputs fall to zero away from what it has seen, so a strange
message scores low. Adding a row gives the exact fit without starting again. And leave-one-out
cross-validation comes in closed form.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tasuki.routing.embedding import Matrix
from tasuki.routing.experience import STAY

SHARPNESS = 1.8
RIDGE = 0.12

MAX_ROWS = 6000
"""Memory grows with the square of this, to about 110 MB."""

_PANEL = 256
_NEIGHBOURS = 3
_TOP_WEIGHT = 0.5
_NEIGHBOUR_WEIGHT = 1.5
_RECORD_WEIGHT = 0.1
_USUAL_MISTAKES = 0.125
_PRIOR_ROWS = 4


class Guess(NamedTuple):
    """The likeliest label other than staying. A higher `score` is likelier to be right."""

    label: str
    score: float


@dataclass(frozen=True)
class Fit:
    """The classifier at one moment. It never changes, so any thread can read it while learning goes on.

    `columns` numbers the labels, and `labels` holds the number of each row's label. `bonuses` raise the
    scores of labels that are seldom given by mistake, and lower the others.
    """

    rows: Matrix
    labels: NDArray[np.intp]
    weights: Matrix
    columns: dict[str, int]
    bonuses: NDArray[np.float64]

    def guess(self, row: Matrix, agent: str, labels: Sequence[str]) -> Guess:
        """Return the likeliest of `labels` for a message that came to `agent`."""
        # These two stay on this thread, where a matrix product would wake the BLAS thread pool.
        similarity = np.vecdot(self.rows, row)
        outputs = np.einsum("i,ij->j", kernel(similarity), self.weights)
        return self.rank(similarity, outputs, agent, labels)

    def rank(self, similarity: Matrix, outputs: Matrix, agent: str, labels: Sequence[str]) -> Guess:
        """Score the best of `labels` by its output, its lead, and how its nearest rows compare."""
        label = max(labels, key=lambda label: outputs[self.columns[label]])
        column = self.columns[label]
        rivals = outputs.copy()
        # What other agents send to this one is a reason to stay.
        if agent not in (STAY, label) and agent in self.columns:
            rivals[self.columns[STAY]] += max(outputs[self.columns[agent]], 0)
        rivals[column] = 0
        lead = outputs[column] - rivals.max()
        agrees = self.labels == column
        nearer = _nearest(similarity[agrees]) - _nearest(similarity[~agrees])
        score = lead + _TOP_WEIGHT * outputs[column] + _NEIGHBOUR_WEIGHT * nearer + self.bonuses[column]
        return Guess(label, float(score))


class Classifier:
    """Learns labels from unit vectors. One thread calls it, and others read its `fit`.

    It keeps the inverse of the kernel matrix's Cholesky factor, to which a new row adds one row. That
    triangle is held as panels that stop at the diagonal, which halves its memory.
    """

    def __init__(self, size: int) -> None:
        self._rows = np.empty((MAX_ROWS, size), dtype=np.float32)
        self._panels: list[Matrix] = []
        self._diagonal = np.zeros(MAX_ROWS, dtype=np.float32)  # of the inverse kernel matrix
        self.fit = Fit(
            rows=self._rows[:0],
            labels=np.empty(0, dtype=np.intp),
            weights=np.empty((0, 1), dtype=np.float32),
            columns={STAY: 0},
            bonuses=np.zeros(1),
        )

    def __len__(self) -> int:
        return len(self.fit.rows)

    def add(self, rows: Matrix, labels: Sequence[str]) -> None:
        """Learn `rows`. The result is the same as that of fitting all rows at once."""
        while len(rows):
            room = _PANEL - len(self) % _PANEL
            self._add_to_panel(rows[:room], labels[:room])
            rows = rows[room:]
            labels = labels[room:]

    def held_out(self) -> Matrix:
        """Return each row's outputs as they would be had it been left out of the fit."""
        return self._held_out(_one_hot(self.fit.labels, len(self.fit.columns)), self.fit.weights)

    def _held_out(self, targets: Matrix, weights: Matrix) -> Matrix:
        return targets - weights / self._diagonal[: len(targets), None]

    def _add_to_panel(self, rows: Matrix, labels: Sequence[str]) -> None:
        start = len(self)
        stop = start + len(rows)
        self._rows[start:stop] = rows
        band = self._next_band(start, stop)
        if start % _PANEL == 0:
            self._panels.append(np.zeros((_PANEL, start + _PANEL), dtype=np.float32))
        self._panels[-1][start % _PANEL :][: len(rows), :stop] = band
        self._diagonal[:stop] += np.square(band).sum(axis=0)

        columns = dict(self.fit.columns)
        numbers = [columns.setdefault(label, len(columns)) for label in labels]
        all_labels = np.concatenate([self.fit.labels, numbers])
        targets = _one_hot(all_labels, len(columns))
        weights = band.T @ (band @ targets)
        weights[:start, : len(self.fit.columns)] += self.fit.weights
        self.fit = Fit(
            rows=self._rows[:stop],
            labels=all_labels,
            weights=weights,
            columns=columns,
            bonuses=_bonuses(self._held_out(targets, weights), all_labels),
        )

    def _next_band(self, start: int, stop: int) -> Matrix:
        """Return the rows from `start` to `stop` of the inverse factor."""
        kernels = kernel(self._rows[start:stop] @ self._rows[:stop].T)
        identity = np.eye(stop - start, dtype=np.float32)
        remainder = kernels[:, start:] + RIDGE * identity
        band = np.zeros_like(kernels)
        band[:, start:] = identity
        for number, panel in enumerate(self._panels):
            width = min(panel.shape[1], start)
            earlier = panel[: width - number * _PANEL, :width]
            factor = kernels[:, :width] @ earlier.T
            remainder -= factor @ factor.T
            band[:, :width] -= factor @ earlier
        return np.linalg.inv(np.linalg.cholesky(remainder)) @ band


def kernel(similarity: Matrix) -> Matrix:
    values: Matrix = np.exp(SHARPNESS * (similarity - 1))
    return values


def _one_hot(labels: NDArray[np.intp], count: int) -> Matrix:
    targets: Matrix = (labels[:, None] == np.arange(count)).astype(np.float32)
    return targets


def _bonuses(held_out: Matrix, labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return a bonus for each label, from how often cross-validation gives it by mistake."""
    given = held_out.argmax(axis=1)
    mistakes = np.bincount(given, given != labels, minlength=held_out.shape[1])
    totals = np.bincount(given, minlength=held_out.shape[1])
    rates = (mistakes + _PRIOR_ROWS * _USUAL_MISTAKES) / (totals + _PRIOR_ROWS)
    bonuses: NDArray[np.float64] = _RECORD_WEIGHT * np.log(_USUAL_MISTAKES / rates)
    return bonuses


def _nearest(similarity: Matrix) -> float:
    """Return the mean of the few highest similarities."""
    count = min(_NEIGHBOURS, len(similarity))
    return float(np.partition(similarity, -count)[-count:].mean()) if count else 0.0
