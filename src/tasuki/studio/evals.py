"""The cases file, run on the team as it is drawn, beside the run before."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from tasuki import TasukiError, Threads, UsageError
from tasuki._utils.schema import to_json, to_text
from tasuki.evals import Case, Outcome, Report, evaluate, read_cases
from tasuki.evals.comparison import identity
from tasuki.studio.workspace import Workspace
from tasuki.tracing.formatting import counted

log = logging.getLogger("tasuki")

_TEXT_LENGTH = 300
_CHECK_NAMES = {
    "agent": "Ends with",
    "path": "Path",
    "tools": "Tools",
    "calls": "Calls",
    "forbidden": "Never calls",
    "output": "Answer",
    "rubric": "Rubric",
    "error": "Error",
}


class Difference(Struct):
    check: str
    expected: str
    got: str


class CaseRow(Struct):
    """`verdict` is from the latest run and `change` against the one before. `thread` has its trace."""

    text: str
    expects: list[str]
    verdict: Literal["", "passed", "failed"] = ""
    change: Literal["", "fixed", "broken"] = ""
    differences: list[Difference] = []
    thread: str = ""
    thread_before: str = ""


class EvalsView(Struct):
    """`is_outdated` says that the team has been changed since the latest run began."""

    file: str
    cases: list[CaseRow]
    problem: str = ""
    is_running: bool = False
    is_outdated: bool = False
    figures: list[tuple[str, str]] = []
    comparison: str = ""


@dataclass
class _Run:
    team: object
    threads: Threads = field(default_factory=Threads)
    outcomes: dict[bytes, Outcome] = field(default_factory=dict)
    report: Report | None = None
    error: str = ""


class Evals:
    """Runs are kept in memory, apart from real threads, so that none of theirs reaches the inbox."""

    def __init__(self, workspace: Workspace, judge_model: str | None, user_model: str | None) -> None:
        self._workspace = workspace
        self._judge_model = judge_model
        self._user_model = user_model
        self._latest = _Run(None)
        self._before = _Run(None)
        self._task: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def view(self) -> EvalsView:
        file = self._workspace.cases
        run = self._latest
        view = EvalsView(str(file), [], run.error, self.is_running)
        try:
            view.cases = [*map(self._row, read_cases(file))] if file.exists() else []
        except UsageError as error:
            view.problem = str(error)
        view.is_outdated = bool(run.outcomes) and run.team is not self._workspace.picture
        if run.report:
            figures = ((name.strip(), value) for name, value in run.report.summary())
            view.figures = [(_CHECK_NAMES.get(name, name), value) for name, value in figures]
            if self._before.report and run.outcomes.keys() & self._before.outcomes.keys():
                view.comparison = str(run.report.compare(self._before.report))
        return view

    def start(self) -> None:
        """Begin a run, unless one is under way. One that did not finish is never compared against."""
        if self.is_running:
            return
        cases = read_cases(self._workspace.cases)
        self._workspace.turns()  # a team that cannot run is refused now
        if self._latest.report:
            self._before = self._latest
        self._latest = _Run(self._workspace.picture)
        self._task = asyncio.create_task(self._run(self._latest, cases))

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def holding(self, thread: str) -> Threads | None:
        """Return the threads of the run that made `thread`, if either did."""
        for run in (self._latest, self._before):
            if await run.threads.store.info(thread):
                return run.threads
        return None

    async def _run(self, run: _Run, cases: list[Case]) -> None:
        keys = {case.source: identity(case) for case in cases}  # a run may respell a case's names
        try:
            run.report = await evaluate(
                self._workspace.turns().team,
                cases,
                deps=self._workspace.deps(),
                judge_model=self._judge_model,
                user_model=self._user_model,
                keep_in=run.threads,
                on_outcome=lambda outcome: run.outcomes.update({keys[outcome.case.source]: outcome}),
            )
        except TasukiError as error:
            run.error = str(error)
        except Exception as error:
            log.exception("The evaluation failed")
            run.error = f"The run failed with {type(error).__name__}. The terminal has the cause."

    def _row(self, case: Case) -> CaseRow:
        row = CaseRow(case.text[:_TEXT_LENGTH], _expectations(case))
        outcome = self._latest.outcomes.get(identity(case))
        if outcome is None:
            return row
        row.verdict = "passed" if outcome.passed else "failed"
        row.thread = outcome.thread
        row.differences = [
            Difference(_CHECK_NAMES[check], expected[:_TEXT_LENGTH], got[:_TEXT_LENGTH])
            for part in outcome.graded
            for check, expected, got in part.differences()
        ]
        before = self._before.outcomes.get(identity(case))
        if before and before.passed != outcome.passed:
            row.change = "fixed" if outcome.passed else "broken"
            row.thread_before = before.thread
        return row


def _expectations(case: Case) -> list[str]:
    own = [f"{_CHECK_NAMES[check]}: {_listed(check, getattr(case, check))}" for check in case.checks]
    return [*own, counted(len(case.turns), "turn")] if case.turns else own


def _listed(check: str, value: object) -> str:
    if check in ("path", "tools") and isinstance(value, list | tuple):
        return (" → " if check == "path" else ", ").join(value) or "none"
    return to_text(to_json(value))[:_TEXT_LENGTH]
