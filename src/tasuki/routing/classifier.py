"""Kernel ridge regression from a message's embedding to its route.

It suits routing for two reasons. Its outputs fall to zero away from the examples, so that a strange message
scores low even where there is only one route. And leave-one-out cross-validation comes in closed form.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tasuki.routing.embedding import Matrix, unit
from tasuki.routing.threshold import SCORES, precision_curve

Labels = NDArray[np.intp]
Doubles = NDArray[np.float64]

SHARPNESS = 2.0
RIDGE = 0.1

_SAME_MEANING = 0.8
_SLIGHT_LIKENESS = 0.4
_BLOCK = 512


class Classifier(NamedTuple):
    """A fit, as plain arrays. `routed` marks the `texts` that belong to a route.

    `usual` is how near an example usually is to its nearest neighbour.
    """

    origin: Matrix
    texts: Matrix
    routed: NDArray[np.bool_]
    weights: Matrix
    usual: Doubles
    precisions: Doubles

    def predict(self, vector: Matrix) -> tuple[int, float]:
        """The likeliest route, and the precision that is expected of decisions at least this sure."""
        # einsum stays on this thread, where BLAS would wake its pool for a fraction of a millisecond's work.
        similarity = np.einsum("ij,j->i", self.texts, unit(vector - self.origin))
        outputs = np.einsum("i,ij->j", _kernel(similarity), self.weights)
        score = _scores(outputs[None], similarity.max(where=self.routed, initial=0), self.usual)[0]
        return int(outputs.argmax()), float(np.interp(score, SCORES, self.precisions, left=0))


def fit(vectors: Matrix, labels: Labels, trials: NDArray[np.bool_], background: Matrix) -> Classifier:
    """Learn `labels`, where -1 means no route, and cross-validate on the rows marked in `trials`.

    `background` holds everyday messages, which count as having no route unless an example says otherwise.
    """
    origin = background.mean(axis=0)  # some models put all text in a narrow cone, and this opens it
    vectors, background = unit(vectors - origin), unit(background - origin)
    background = background[(background @ vectors.T).max(axis=1) < _SAME_MEANING]
    vectors = np.concatenate([vectors, background])
    labels = np.concatenate([labels, np.full(len(background), -1)])
    targets = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
    routed = labels >= 0
    weights, outputs = _solve(vectors, targets)
    nearest = _nearest_other(vectors, routed)
    tried = np.flatnonzero(trials)
    usual = np.array(max(float(np.median(nearest[routed])), _SLIGHT_LIKENESS))
    scores = _scores(outputs[tried], nearest[tried], usual)
    precisions = precision_curve(scores, outputs[tried].argmax(axis=1) == labels[tried], routed[tried])
    return Classifier(origin, vectors, routed, weights, usual, precisions)


def _kernel(similarity: Matrix) -> Matrix:
    kernel: Matrix = np.exp(SHARPNESS * (similarity - 1))
    return kernel


def _solve(vectors: Matrix, targets: Matrix) -> tuple[Matrix, Doubles]:
    """The weights, and each row's outputs as they would be had it been left out of the fit."""
    weights, diagonal = np.zeros_like(targets), np.zeros(len(targets))
    for band in _inverse_factor(vectors):
        width = band.shape[1]
        weights[:width] += band.T @ (band @ targets[:width])
        diagonal[:width] += np.square(band).sum(axis=0)
    return weights, targets - weights / diagonal[:, None]


def _inverse_factor(vectors: Matrix) -> list[Matrix]:
    """The inverse of the kernel matrix's Cholesky factor, as bands of rows that stop at the diagonal.

    SciPy's routines would hold the GIL for seconds, and NumPy's take several times the time and memory.
    """
    bands: list[Matrix] = []
    for rows in _blocks(len(vectors)):
        kernel = _kernel(vectors[rows] @ vectors[: rows.stop].T)
        identity = np.eye(len(kernel), dtype=np.float32)
        remainder = kernel[:, rows] + RIDGE * identity
        band = np.zeros_like(kernel)
        band[:, rows] = identity
        for earlier in bands:
            width = earlier.shape[1]
            factor = kernel[:, :width] @ earlier.T
            remainder -= factor @ factor.T
            band[:, :width] -= factor @ earlier
        bands.append(np.linalg.inv(np.linalg.cholesky(remainder)) @ band)
    return bands


def _nearest_other(vectors: Matrix, routed: NDArray[np.bool_]) -> Doubles:
    """Each row's similarity to the nearest other one that has a route."""
    nearest = np.empty(len(vectors))
    for rows in _blocks(len(vectors)):
        similarity = vectors[rows] @ vectors.T
        np.fill_diagonal(similarity[:, rows], 0)
        nearest[rows] = similarity.max(axis=1, where=routed, initial=0)
    return nearest


def _scores(outputs: Doubles, nearest: Doubles, usual: Doubles) -> Doubles:
    """The best route's lead over the next, or over none, cut if the nearest example is unusually far."""
    ranked = np.sort(np.pad(outputs, ((0, 0), (1, 0))), axis=1)
    lead = np.maximum(outputs.max(axis=1) - ranked[:, -2], 0)
    scores: Doubles = lead * np.minimum(nearest / usual, 1)
    return scores


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))
