"""Examples and observations, learned in order. All of this blocks, and runs on a learner's thread."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tasuki.routing import calibration
from tasuki.routing.blas import one_blas_thread
from tasuki.routing.calibration import Calibration
from tasuki.routing.classifier import MAX_ROWS, Classifier, Fit, Guess, kernel
from tasuki.routing.embedding import Embedder, Matrix, unit
from tasuki.routing.evidence import Evidence
from tasuki.routing.examples import Example, SuspectExample
from tasuki.routing.experience import STAY, Observation
from tasuki.routing.features import features
from tasuki.routing.settings import Settings
from tasuki.routing.text import normalized
from tasuki.routing.training_data import descriptions, everyday_messages
from tasuki.routing.turn import RoutedAgents
from tasuki.routing.vector_cache import embed_with_cache

BATCH = 64
MAX_EXAMPLE_ROWS = 4000
MAX_VERSIONS = 16

KNOWN = 0.9
"""A row whose label already gets this output teaches nothing, so it is not kept."""

TRIALS_TO_END_TRUST = 200

_SAME_MEANING = 0.8
_SUSPECT_LEAD = 0.3


class Encoder:
    """Turns a message at one of `agents` into the classifier's row.

    Embeddings are measured from `origin`, the middle of the subject. That leaves out what all messages
    share, and opens the narrow cone in which some models put all text.
    """

    def __init__(self, agents: RoutedAgents, origin: Matrix) -> None:
        self.origin = origin
        self._destinations = {agent: frozenset([agent, *labels]) for agent, labels in agents.labels.items()}
        self._everywhere = frozenset[str]().union(*self._destinations.values())

    def row(self, vector: Matrix, message: str, reply: str = "", agent: str = "") -> Matrix:
        """Return the row for a message with the embedding `vector`. An example has no reply and no agent."""
        destinations = self._destinations.get(agent, self._everywhere)
        return features(unit(vector - self.origin), message, reply, agent, destinations)


@dataclass(frozen=True)
class Snapshot:
    """All that a decision needs. `calibrations` are by the team's version and the agent."""

    encoder: Encoder
    fit: Fit
    calibrations: dict[tuple[str, str], Calibration]
    uncalibrated: Calibration | None

    def calibration(self, version: str, agent: str) -> Calibration | None:
        return self.calibrations.get((version, agent), self.uncalibrated)


class Trainer:
    """A classifier and the evidence about it. Each observation tests the classifier before it teaches it."""

    def __init__(
        self, embedder: Embedder, agents: RoutedAgents, examples: Sequence[Example], settings: Settings
    ) -> None:
        self._embedder = embedder
        self._agents = agents
        self._settings = settings
        self._assumed = calibration.assume(settings.precision) if settings.is_trusting else None
        self._taught_by_models = {normalized(e.message) for e in examples if e.model_labelled}
        self._evidence: dict[str, Evidence] = {}
        self._stale: dict[str, set[str]] = defaultdict(set)
        self._calibrations: dict[tuple[str, str], Calibration] = {}
        self._example_rows: dict[int, Example] = {}
        self._observed = 0
        self._lock = threading.Lock()

        described = descriptions(agents)
        vectors = self._embed([*described, *examples])
        everyday = everyday_messages()
        everyday_vectors = self._embed(everyday)
        # A few examples do not show where the middle of their subject is, so everyday messages count too.
        origin = np.concatenate([vectors, everyday_vectors]).mean(axis=0)
        self._encoder = Encoder(agents, origin)
        rows = self._rows(described, vectors)
        self._classifier = Classifier(rows.shape[1])
        with one_blas_thread():
            self._classifier.add(rows, [example.agent for example in described])
            self._learn_everyday(everyday, everyday_vectors, vectors)
            self._learn_examples(examples, vectors[len(described) :])

    @property
    def is_full(self) -> bool:
        return len(self._classifier) + BATCH > MAX_ROWS

    @property
    def batch_size(self) -> int:
        """How many observations to learn at once. They cannot help to guess each other, so few at first."""
        return min(max(self._observed // 16, 4), BATCH)

    def learn(self, observations: Sequence[Observation]) -> None:
        """Test on up to `batch_size` observations, then learn them."""
        batch = [observation for observation in observations if self._still_applies(observation)]
        if not batch:
            return
        self._observed += len(batch)
        rows = np.stack([self._encoder.row(self._vector(o), o.message, o.reply, o.agent) for o in batch])
        fit = self._classifier.fit
        with one_blas_thread():
            similarities, outputs = self._outputs(rows)
            self._add_unknown(rows, [observation.label for observation in batch], outputs)
        for observation, similarity, output in zip(batch, similarities, outputs, strict=True):
            labels = list(self._agents.labels[observation.agent])
            self._record(observation, fit.rank(similarity, output, observation.agent, labels))

    def snapshot(self) -> Snapshot:
        """Return the present fit, with fresh calibrations for the agents that have new evidence."""
        for version, agents in self._stale.items():
            if version in self._evidence:
                self._calibrate(version, agents)
        self._stale.clear()
        self._calibrations = {key: c for key, c in self._calibrations.items() if key[0] in self._evidence}
        return Snapshot(
            encoder=self._encoder,
            fit=self._classifier.fit,
            calibrations=dict(self._calibrations),
            uncalibrated=self._assumed,
        )

    def suspects(self) -> list[SuspectExample]:
        """Return the examples that all the other rows would send elsewhere, the clearest first.

        Any thread may call this.
        """
        with self._lock:
            held_out = self._classifier.held_out()
        labels = list(self._classifier.fit.columns)
        found = []
        for row, example in self._example_rows.items():
            outputs = held_out[row]
            likelier = labels[outputs.argmax()]
            lead = outputs.max() - outputs[self._classifier.fit.labels[row]]
            if lead >= _SUSPECT_LEAD and likelier != STAY:
                found.append((lead, SuspectExample(example.message, example.agent or "none", likelier)))
        return [suspect for _, suspect in sorted(found, key=lambda item: -item[0])]

    def _calibrate(self, version: str, agents: set[str]) -> None:
        measured = [agent for agent in agents if not self._is_trusting(version, agent)]
        calibrations = self._evidence[version].calibrate(measured, self._settings.precision)
        self._calibrations.update(((version, agent), each) for agent, each in calibrations.items())

    def _is_trusting(self, version: str, agent: str) -> bool:
        if self._assumed is None:
            return False
        return self._settings.precision == 0 or self._evidence[version].trials(agent) < TRIALS_TO_END_TRUST

    def _embed(self, examples: Sequence[Example]) -> Matrix:
        texts = [example.message for example in examples]
        # These may be users' words, and the cache would outlive their threads.
        if any(example.model_labelled for example in examples):
            return self._embedder.embed_all(texts)
        return embed_with_cache(self._embedder, texts)

    def _learn_everyday(self, everyday: Sequence[Example], vectors: Matrix, example_vectors: Matrix) -> None:
        """Learn that everyday messages stay, except those that mean the same as an example."""
        means = unit(vectors - self._encoder.origin)[:, 0]
        example_means = unit(example_vectors - self._encoder.origin)[:, 0]
        is_strange = (means @ example_means.T).max(axis=1) < _SAME_MEANING
        rows = self._rows(everyday, vectors)[is_strange]
        self._classifier.add(rows, [STAY] * len(rows))

    def _learn_examples(self, examples: Sequence[Example], vectors: Matrix) -> None:
        for start in range(0, len(examples), BATCH):
            first_row = len(self._classifier)
            if first_row >= MAX_EXAMPLE_ROWS:
                return
            batch = examples[start : start + BATCH]
            rows = self._rows(batch, vectors[start:])
            kept = self._add_unknown(rows, [example.agent for example in batch], self._outputs(rows)[1])
            self._example_rows.update(enumerate((batch[place] for place in kept), first_row))

    def _rows(self, examples: Sequence[Example], vectors: Matrix) -> Matrix:
        pairs = zip(examples, vectors, strict=False)
        return np.stack([self._encoder.row(vector, example.message) for example, vector in pairs])

    def _outputs(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        """Return the similarity of `rows` to those that are learned, and the classifier's outputs."""
        if not threading.main_thread().is_alive():
            raise RuntimeError("The program has ended, and must not wait for learning.")
        similarities = rows @ self._classifier.fit.rows.T
        return similarities, kernel(similarities) @ self._classifier.fit.weights

    def _add_unknown(self, rows: Matrix, labels: Sequence[str], outputs: Matrix) -> list[int]:
        """Learn the rows that the classifier does not know already, and return their places."""
        columns = self._classifier.fit.columns
        unknown = [place for place, label in enumerate(labels) if outputs[place, columns[label]] < KNOWN]
        with self._lock:
            self._classifier.add(rows[unknown], [labels[place] for place in unknown])
        return unknown

    def _still_applies(self, observation: Observation) -> bool:
        labels = self._agents.labels.get(observation.agent)
        return labels is not None and (observation.label == STAY or observation.label in labels)

    def _vector(self, observation: Observation) -> Matrix:
        origin = self._encoder.origin
        if observation.embedder != self._settings.model or len(observation.vector) != 2 * origin.size:
            return self._embedder.embed(observation.message)
        return np.frombuffer(observation.vector, dtype="<f2").astype(np.float32).reshape(origin.shape)

    def _record(self, observation: Observation, guess: Guess) -> None:
        if self._taught_by_models and normalized(observation.message) in self._taught_by_models:
            return  # the classifier was given this answer, so it is no test
        evidence = self._evidence.pop(observation.version, None) or Evidence()
        self._evidence[observation.version] = evidence
        if len(self._evidence) > MAX_VERSIONS:
            del self._evidence[next(iter(self._evidence))]
        evidence.add(observation, guess)
        self._stale[observation.version].add(observation.agent)
