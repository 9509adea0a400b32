"""Kernel ridge regression from a message's embedding to its route.

It suits routing for two reasons. Its outputs fall to zero away from the examples, so that a strange message
scores low even where there is only one route. And leave-one-out cross-validation comes in closed form.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tasuki.routing.embedding import Matrix, unit
from tasuki.routing.threshold import SCORES, precision_curve

Labels = NDArray[np.intp]
Doubles = NDArray[np.float64]

SHARPNESS = 2.0
RIDGE = 0.1
MAX_CENTRES = 3072
"""Every example shapes the fit, but only this many anchor it, which keeps its cost linear."""

_SAME_MEANING = 0.8
_SLIGHT_LIKENESS = 0.4
_BLOCK = 2048


class Classifier(NamedTuple):
    """A fit, as plain arrays. `routed` marks the centres that belong to a route.

    `usual` is how near an example usually is to its nearest neighbour.
    """

    origin: Matrix
    centres: Matrix
    routed: NDArray[np.bool_]
    weights: Matrix
    usual: Doubles
    precisions: Doubles

    def predict(self, vector: Matrix) -> tuple[int, float]:
        """The likeliest route, and the precision that is expected of decisions at least this sure."""
        # einsum stays on this thread, where BLAS would wake its pool for a fraction of a millisecond's work.
        similarity = np.einsum("ij,j->i", self.centres, unit(vector - self.origin))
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
    anchors = _even_sample(labels, MAX_CENTRES)
    centres, routed = vectors[anchors], labels[anchors] >= 0
    inverse, weights = _solve(vectors, targets, centres)

    outputs, nearest = np.empty(targets.shape), np.empty(len(labels))
    for rows in _blocks(len(labels)):
        similarity = vectors[rows] @ centres.T
        features = _kernel(similarity).astype(np.float64)
        leverage = np.einsum("ij,ij->i", features @ inverse, features)[:, None]
        outputs[rows] = (features @ weights - leverage * targets[rows]) / (1 - leverage)
        similarity[rows[:, None] == anchors] = 0  # a held-out example is not its own neighbour
        nearest[rows] = similarity.max(axis=1, where=routed, initial=0)

    tried = np.flatnonzero(trials)
    usual = np.array(max(float(np.median(nearest[labels >= 0])), _SLIGHT_LIKENESS))
    scores = _scores(outputs[tried], nearest[tried], usual)
    precisions = precision_curve(scores, outputs[tried].argmax(axis=1) == labels[tried], labels[tried] >= 0)
    return Classifier(origin, centres, routed, weights.astype(np.float32), usual, precisions)


def _kernel(similarity: Matrix) -> Matrix:
    kernel: Matrix = np.exp(SHARPNESS * (similarity - 1))
    return kernel


def _solve(vectors: Matrix, targets: Matrix, centres: Matrix) -> tuple[Doubles, Doubles]:
    """The inverse of the normal equations' matrix, and the weights."""
    normal = RIDGE * _kernel(centres @ centres.T).astype(np.float64)
    normal[np.diag_indices_from(normal)] += RIDGE / 100  # texts that differ can still embed alike
    moments = np.zeros((len(centres), targets.shape[1]))
    for rows in _blocks(len(vectors)):
        features = _kernel(vectors[rows] @ centres.T).astype(np.float64)
        normal += features.T @ features
        moments += features.T @ targets[rows]
    inverse = np.linalg.inv(normal).astype(np.float64, copy=False)
    return inverse, inverse @ moments


def _scores(outputs: Doubles, nearest: Doubles, usual: Doubles) -> Doubles:
    """The best route's lead over the next, or over none, cut if the nearest example is unusually far."""
    ranked = np.sort(np.pad(outputs, ((0, 0), (1, 0))), axis=1)
    lead = np.maximum(outputs.max(axis=1) - ranked[:, -2], 0)
    scores: Doubles = lead * np.minimum(nearest / usual, 1)
    return scores


def _even_sample(labels: Labels, size: int) -> Labels:
    """Up to `size` rows, taken from each label in turn, so that a rare route keeps all of its own."""
    random = np.random.default_rng(0)
    turn = np.empty_like(labels)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        turn[rows] = random.permutation(len(rows))
    return np.argsort(turn, kind="stable")[:size]


def _blocks(count: int) -> list[Labels]:
    return [np.arange(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
