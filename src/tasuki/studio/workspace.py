"""The team that the studio has open: how it looks, and the build of it that chats run on."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tasuki import Team, Threads, UsageError
from tasuki.server import Feed, LocalTurns
from tasuki.studio.draft import Draft
from tasuki.studio.drawing import picture_of_team
from tasuki.studio.forms import Option
from tasuki.studio.picture import Arrow, Box, Finding, Picture
from tasuki.studio.versions import Conflict, Version
from tasuki.teamfile import TeamFileError, build, templates

log = logging.getLogger("tasuki")

AnyTeam = Team[Any, Any, Any]

_LONGEST_RUN = 24 * 3600.0


class TeamView(Struct):
    name: str
    boxes: list[Box]
    arrows: list[Arrow]
    findings: list[Finding]
    steers: bool
    editable: bool = False
    unsaved: bool = False
    conflicts: list[Conflict] = []
    set_aside: str = ""
    can_undo: bool = False
    can_redo: bool = False
    unreadable: str = ""
    templates: list[Option] = []
    revision: str = "fixed"  # it changes whenever anything else here does


class Workspace:
    """A team file's `Draft`, or a team written in Python, which is shown read-only.

    Args:
        name: What the page calls the team.
        threads: Where to look for traces until the team has been built.
        cases: The file to which turns are added as eval cases.
        prepare: Gives each build of the team the model and the store that it lacks.
        model: The model that `prepare` puts in place of every agent's own, if it does.
        deps: Makes the deps that the runs of a build share.
    """

    def __init__(
        self,
        source: Draft | AnyTeam,
        *,
        name: str,
        threads: Callable[[], Threads],
        cases: Path,
        prepare: Callable[[AnyTeam], AnyTeam],
        model: str | None = None,
        deps: Callable[[AnyTeam], Any] = lambda team: None,
    ) -> None:
        self.name, self.cases = name, cases
        self._source, self._spare_threads, self._prepare = source, threads, prepare
        self._model = model
        self._deps = lru_cache(maxsize=1)(deps)
        self._built: Version | AnyTeam | None = None
        self._builds: dict[LocalTurns, AnyTeam] = {}  # the newest is last
        self._retiring: set[asyncio.Task[None]] = set()

    @property
    def draft(self) -> Draft:
        if isinstance(self._source, Team):
            raise UsageError("This team is written in Python, so the studio cannot change it.")
        return self._source

    @property
    def picture(self) -> Picture:
        return self._source.version.picture if isinstance(self._source, Draft) else self._fixed_picture

    def view(self) -> TeamView:
        draft = self._source
        if isinstance(draft, Draft):
            draft.sync()
        picture = self.picture
        boxes = [*picture.boxes.values()]
        if self._model:
            boxes = [_with_model(box, self._model) for box in boxes]
        view = TeamView(self.name, boxes, picture.arrows, picture.findings, picture.steers)
        if isinstance(draft, Draft):
            state: dict[str, Any] = {
                "unsaved": draft.unsaved,
                "conflicts": draft.conflicts,
                "set_aside": draft.set_aside,
                "can_undo": bool(draft.earlier),
                "can_redo": bool(draft.later),
                "unreadable": draft.version.problem,
            }
            revision = str(hash((draft.version.text, repr(state))))
            view = replace(view, editable=True, templates=self._templates, revision=revision, **state)
        return view

    def turns(self) -> LocalTurns:
        """What runs the team as it now stands on the canvas, saved or not."""
        turns = self._newest()
        self._deps(turns.team)  # inside a run, the reason why they cannot be made would be hidden
        return turns

    def threads(self) -> Threads:
        """Traces stay in reach while the team on the canvas cannot be built."""
        with suppress(UsageError):
            self._newest()
        return next(reversed(self._builds)).team.threads if self._builds else self._spare_threads()

    async def is_busy(self, thread: str) -> bool:
        """Whether a run is at work on the thread, here or in another process."""
        return bool(self._builds) and await next(reversed(self._builds)).is_busy(thread)

    def live_feed(self, thread: str) -> Feed | None:
        return next(filter(None, (turns.live_feed(thread) for turns in self._builds)), None)

    def deps(self) -> Any:
        return self._deps(self._newest().team)

    async def aclose(self) -> None:
        """Stop every run, which can then be resumed, and keep any edits that are not saved."""
        if isinstance(self._source, Draft) and (copy := self._source.rescue()):
            log.warning("Your last edits were not saved. They are in %s.", copy)
        for turns in [*self._builds]:
            await self._close(turns, 0)
            await turns.team.aclose()
        await asyncio.gather(*self._retiring)

    def _newest(self) -> LocalTurns:
        source = self._source.version if isinstance(self._source, Draft) else self._source
        if source is not self._built:
            declared = source if isinstance(source, Team) else _build(source)
            team = self._prepare(declared)
            for outdated in [*self._builds][-1:]:  # its runs finish on the team that they began with
                task = asyncio.create_task(self._close(outdated, _LONGEST_RUN))
                self._retiring.add(task)
                task.add_done_callback(self._retiring.discard)
            self._builds[LocalTurns(team, lambda *_: self._deps(team))], self._built = declared, source
        return next(reversed(self._builds))

    async def _close(self, turns: LocalTurns, patience: float) -> None:
        await turns.drain(patience)
        with suppress(TimeoutError):  # its jobs need its servers and models too
            await asyncio.wait_for(turns.team.threads.journals.tasks.wait(), patience)
        if declared := self._builds.pop(turns, None):
            await declared.aclose()  # its own servers and models, not the store that all builds share

    @cached_property
    def _fixed_picture(self) -> Picture:
        return picture_of_team(self._source)  # type: ignore[arg-type]

    @cached_property
    def _templates(self) -> list[Option]:
        return [Option(name, name.capitalize(), starter.description) for name, starter in templates().items()]


def _with_model(box: Box, model: str) -> Box:
    hint = f"Not used now: --model gives every agent {model}."
    fields = [replace(field, hint=hint) if field.key == "model" else field for field in box.fields]
    return replace(box, fields=fields, model=model if box.kind == "agent" else "")


def _build(version: Version) -> AnyTeam:
    if not version.document:
        raise UsageError(f"The team cannot run yet. {version.problem}")
    try:
        return build(version.document)
    except TeamFileError as error:
        raise UsageError(f"The team cannot run yet. {error.problems[0].message}") from None
