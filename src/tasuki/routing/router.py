"""The router that users declare. It keeps all slow work, imports included, off the event loop."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, cast

from tasuki.errors import TeamError
from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.routing.examples import Example, SuspectExample, examples_from_file, examples_from_threads
from tasuki.routing.experience import Experience
from tasuki.routing.settings import Settings
from tasuki.routing.training_data import merge_examples, resolve_names
from tasuki.routing.turn import RoutedAgents, Turn, current_turn
from tasuki.routing.workers import DEFAULT_MODEL, load_model
from tasuki.stores import Store

if TYPE_CHECKING:
    from tasuki.routing.embedding import Embedder
    from tasuki.routing.policy import Policy
    from tasuki.routing.trainer import Trainer

suspects_log = logging.getLogger("tasuki.suspect_examples")

MAX_CHARACTERS = 1000
MAX_TEAMS = 32

_NAMELESS = ""
_SUSPECTS_IN_SOUND_DATA = 0.03


class Router(BaseRouter):
    """Takes a handoff with a local embedding model once it has proved that it agrees with the agent's model.

    Args:
        model: A Hugging Face repository or a folder with a sentence-embedding model in ONNX format.
        precision: The share of its decisions that should be right. At 0 it always takes its best guess.
        examples: A file or `Example`s to start from, besides each edge's description and examples.
        threads: A store whose threads' opening messages are also examples, labelled by what models chose.
        trust_examples: Decide from the first message, without evidence. For demos and tests.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        precision: float = 0.98,
        examples: str | os.PathLike[str] | Iterable[Example] = (),
        threads: str | os.PathLike[str] | Store | None = None,
        trust_examples: bool = False,
    ) -> None:
        if not isinstance(precision, int | float) or not 0 <= precision < 1:
            raise TeamError(f"A router's precision is from 0 to under 1, such as 0.98, not {precision!r}.")
        if not isinstance(trust_examples, bool):
            raise TeamError(f"A router's trust_examples is True or False, not {trust_examples!r}.")
        if isinstance(examples, str | os.PathLike):
            examples = examples_from_file(examples)
        self.model = os.fspath(model)
        self.precision = precision
        self.trust_examples = trust_examples
        self.examples = tuple(examples)
        if not all(isinstance(example, Example) for example in self.examples):
            raise TeamError("A router's examples are a file's path, or a list of Example(message, agent).")
        self._settings = Settings(
            model=self.model, precision=precision, is_trusting=trust_examples or not precision
        )
        self._threads = threads
        self._experiences: dict[str, Experience] = {}
        self._policies: dict[object, Policy] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        """Leave out what was learned, so that a copy starts afresh, or from its store."""
        return vars(self) | {"_experiences": {}, "_policies": {}, "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        return f"Router({self.model!r}, precision={self.precision})"

    async def choose(self, routes: tuple[Route, ...], message: str, earlier: Sequence[str]) -> Choice | None:
        if not routes or len(message) > MAX_CHARACTERS or not any(map(str.isalnum, message)):
            return None
        turn = current_turn.get()
        # Outside a team, or for other routes than the agent's, no model's choice will follow.
        if turn is None or turn.agents.routes[turn.agent] != routes:
            turn = Turn(router=self, agents=_lone_agent(tuple(routes)), agent=_NAMELESS, message=message)
        policy = await self._policy(turn.agents)
        reply = earlier[-1] if earlier else ""
        return await policy.choose(turn, message, reply, can_learn=turn.agent != _NAMELESS)

    async def caught_up(self) -> None:
        """Wait until all messages so far have been learned. Only a test or a benchmark needs to."""
        for policy in list(self._policies.values()):
            await asyncio.wrap_future(policy.learner.caught_up())

    async def suspect_examples(self) -> list[SuspectExample]:
        """Return the examples that look mislabelled, in the teams that this router has served."""
        suspects = []
        for policy in list(self._policies.values()):
            trainer = await asyncio.wrap_future(policy.learner.caught_up())
            suspects += await asyncio.to_thread(trainer.suspects)
        return list(dict.fromkeys(suspects))

    async def prepare(self, agents: RoutedAgents, store: Store | None) -> None:
        """Start to learn for `agents`, as their first message would. `Team.routing()` lists them."""
        policy = await self._policy(agents)
        if store is not None:
            await self._experiences[agents.name].read(store)
        policy.learner.wake()

    def refresh(self) -> None:
        """Learn again at the next message: with what `threads` has gained, and without erased threads."""
        for experience in list(self._experiences.values()):
            experience.reread()
        for policy in list(self._policies.values()):
            policy.restart()

    async def _policy(self, agents: RoutedAgents) -> Policy:
        return self._policies.get(agents.key) or await asyncio.to_thread(self._add_policy, agents)

    def _add_policy(self, agents: RoutedAgents) -> Policy:
        """Load the embedding model, and set up the policy for `agents`. This blocks."""
        embedder = load_model(self.model, "The router")
        from tasuki.routing.policy import Policy

        with self._lock:
            if agents.key not in self._policies:
                labels = resolve_names(agents, dict.fromkeys(example.agent for example in self.examples))
                self._policies[agents.key] = Policy(
                    embedder,
                    self._experiences.setdefault(agents.name, Experience(agents.name)),
                    partial(self._new_trainer, embedder, agents, labels),
                    self._settings,
                )
            if len(self._policies) > MAX_TEAMS:
                del self._policies[next(iter(self._policies))]
            return self._policies[agents.key]

    def _new_trainer(self, embedder: Embedder, agents: RoutedAgents, labels: dict[str, str]) -> Trainer:
        """Return a trainer that has learned the examples. This runs on the learner's thread."""
        from tasuki.routing.trainer import Trainer

        stored = [] if self._threads is None else asyncio.run(examples_from_threads(self._threads))
        # A store also holds the decisions of agents with other edges, which are passed over.
        labels = {label: label for routes in agents.labels.values() for label in routes} | labels
        examples = merge_examples(agents, [*self.examples, *stored], labels)
        trainer = Trainer(embedder, agents, examples, self._settings)
        _warn_of(trainer.suspects(), len(examples))
        return trainer


def as_router(given: object, owner: str) -> BaseRouter | None:
    """Return the router that a `router=` option stands for."""
    if given is None or isinstance(given, bool):
        return Router() if given else None
    if isinstance(given, type) or not hasattr(given, "choose"):
        raise TeamError(f"{owner}: router is True, or an object such as Router(), not {given!r}.")
    return cast(BaseRouter, given)


@lru_cache(maxsize=MAX_TEAMS)
def _lone_agent(routes: tuple[Route, ...]) -> RoutedAgents:
    return RoutedAgents(name=_NAMELESS, version="", routes={_NAMELESS: routes})


def _warn_of(suspects: Sequence[SuspectExample], examples: int) -> None:
    if len(suspects) >= max(2, _SUSPECTS_IN_SOUND_DATA * examples):
        suspects_log.warning(
            "%d of the router's examples may be mislabelled, such as %r, labelled %r but like those for %r. "
            "`tasuki router` and `await router.suspect_examples()` list them.",
            len(suspects),
            suspects[0].message,
            suspects[0].agent,
            suspects[0].likelier,
        )
