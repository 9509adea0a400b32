"""One team's decisions: when the router takes a message, when it checks, and what it learns."""

from __future__ import annotations

import asyncio
import contextlib
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tasuki._utils.schema import well_formed
from tasuki.routing.base import Choice
from tasuki.routing.checks import Checks
from tasuki.routing.classifier import Guess
from tasuki.routing.embedding import Embedder, Matrix
from tasuki.routing.experience import STAY, Experience, Observation
from tasuki.routing.learner import Learner
from tasuki.routing.settings import Settings
from tasuki.routing.trainer import Trainer
from tasuki.routing.turn import Turn
from tasuki.routing.workers import compute

REPLY_CHARACTERS = 200
"""How much of the end of the last reply is read. That is where an agent asks its question."""

LOAD_SECONDS = 2.0
"""How long after a start messages may wait for what was learned before."""

UNCHECKED_WHEN_TRUSTING = 50
_NEAR_MISS = 0.3
_MAX_UNREPORTED_SCORES = 100


@dataclass(frozen=True, kw_only=True)
class _Reading:
    """A message with its embedding and the best guess for it.

    It has a `confidence` if the guess is sure enough to take. Otherwise it may be a `near_miss`.
    """

    message: str
    reply: str
    vector: Matrix
    guess: Guess | None = None
    confidence: float | None = None
    near_miss: bool = False


class Policy:
    """Decides for the agents of one team, from the learner's latest snapshot."""

    def __init__(
        self,
        embedder: Embedder,
        experience: Experience,
        new_trainer: Callable[[], Trainer],
        settings: Settings,
    ) -> None:
        self.learner = Learner(experience, new_trainer)
        self._embedder = embedder
        self._experience = experience
        self._settings = settings
        self._is_restarting = False
        self._load_deadline = time.monotonic() + LOAD_SECONDS
        exempt = UNCHECKED_WHEN_TRUSTING if settings.is_trusting else 0
        self._checks: dict[str, Checks] = defaultdict(lambda: Checks(settings.precision, exempt))
        self._scores: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_MAX_UNREPORTED_SCORES))

    async def choose(self, turn: Turn, message: str, reply: str, *, can_learn: bool) -> Choice | None:
        """Return the decision for `message`, or arrange to learn from the model's."""
        await self._prepare(turn)
        reply = well_formed(reply[-REPLY_CHARACTERS:])
        reading = await compute(partial(self._read, turn, well_formed(message), reply))
        if reading is None:
            return None
        guess = reading.guess
        route = turn.agents.labels[turn.agent][guess.label] if guess else None
        if turn.hidden and (route is None or route.name in turn.hidden):
            return None  # the model cannot pick a hidden edge, so its choice would teach the wrong thing
        checked = None
        if guess and route and reading.confidence is not None and route.name not in turn.barred:
            if not (can_learn and self._settings.precision and self._checks[turn.agent].is_due(guess.label)):
                self._scores[turn.agent].append(round(guess.score, 3))
                return Choice(route, reading.confidence)
            checked = guess.label
        turn.listeners.append(partial(self._observe, turn, reading, checked))
        return None

    def restart(self) -> None:
        """Learn everything again. Trusted examples are waited for, as they were the first time."""
        self.learner.restart()
        self._is_restarting = True

    async def _prepare(self, turn: Turn) -> None:
        """Take in what other workers learned. Wait only for trusted examples, or briefly after a restart."""
        if turn.store is not None:
            await self._experience.read(turn.store)
        self.learner.wake()
        is_ready = self.learner.snapshot is not None
        if self._settings.is_trusting and (self._is_restarting or not is_ready):
            await asyncio.wrap_future(self.learner.caught_up())
            self._is_restarting = False
        elif not is_ready and self._experience.loaded and time.monotonic() < self._load_deadline:
            with contextlib.suppress(Exception):  # the learner logs its own failures
                async with asyncio.timeout(self._load_deadline - time.monotonic()):
                    await asyncio.wrap_future(self.learner.caught_up())

    def _read(self, turn: Turn, message: str, reply: str) -> _Reading | None:
        vector = self._embedder.embed_whole(message)
        if vector is None:  # what it asks for may be in the part that was cut
            return None
        reading = _Reading(message=message, reply=reply, vector=vector)
        snapshot = self.learner.snapshot
        if snapshot is None:
            return reading
        row = snapshot.encoder.row(vector, message, reply, turn.agent)
        guess = snapshot.fit.guess(row, turn.agent, list(turn.agents.labels[turn.agent]))
        calibration = snapshot.calibration(turn.agents.version, turn.agent)
        if calibration is None:
            return replace(reading, guess=guess)
        if self._settings.precision and guess.score < calibration.threshold:
            return replace(reading, guess=guess, near_miss=guess.score >= calibration.threshold - _NEAR_MISS)
        return replace(reading, guess=guess, confidence=calibration.confidence(guess.score))

    async def _observe(self, turn: Turn, reading: _Reading, checked: str | None, edge: str | None) -> None:
        labels = turn.agents.labels[turn.agent]
        label = next((label for label, route in labels.items() if route.name == edge), STAY)
        if checked is not None:
            self._checks[turn.agent].record(checked, label)
        elif reading.guess and reading.near_miss:
            self._checks[turn.agent].record_near_miss(reading.guess.label, label)
        observation = Observation(
            id=uuid.uuid4().hex,
            agent=turn.agent,
            version=turn.agents.version,
            message=reading.message,
            reply=reading.reply,
            label=label,
            checked=checked,
            decided=tuple(self._scores.pop(turn.agent, ())),
            embedder=self._settings.model,
            vector=reading.vector.astype("<f2").tobytes(),
        )
        self._experience.add([observation])
        self.learner.wake()
        if turn.store is not None and turn.thread is not None:
            await self._experience.save(turn.store, turn.thread, observation)
