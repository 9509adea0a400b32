"""`tasuki eval`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tasuki import UsageError
from tasuki.cli.exits import ExitCode
from tasuki.cli.importing import import_first, import_object, source_of
from tasuki.cli.loading import (
    DepsOption,
    ModelOption,
    TeamArgument,
    import_team,
    load_deps,
    with_model,
)
from tasuki.cli.options import JsonOption, LimitOption, limits_of
from tasuki.cli.scores import print_report, progress_bar
from tasuki.cli.terminal import RED, note, one_line, print_json

if TYPE_CHECKING:
    from tasuki.evals import Comparison, Report

JudgeModelOption = Annotated[
    str | None, typer.Option(metavar="PROVIDER:NAME", help="The model that judges rubrics.")
]
UserModelOption = Annotated[
    str | None, typer.Option(metavar="PROVIDER:NAME", help="The model that plays a user with a goal.")
]


def evaluate(
    team: TeamArgument,
    cases: Annotated[
        Path,
        typer.Argument(metavar="CASES", help="CSV, JSON Lines or YAML: messages, and what each must get."),
    ],
    concurrency: Annotated[int, typer.Option("--concurrency", "-j", min=1, help="Cases to run at once.")] = 8,
    repeats: Annotated[
        int, typer.Option("--repeats", "-k", min=1, help="Runs of each case, for pass^k.")
    ] = 1,
    judge_model: JudgeModelOption = None,
    user_model: UserModelOption = None,
    real_tools: Annotated[
        bool, typer.Option("--real-tools", help="Really run tools, hooks and graph functions.")
    ] = False,
    stand_in: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="A function that gives their results instead.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run as JSON.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with plots.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare against a saved run.")
    ] = None,
    min_accuracy: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Fail under this accuracy, as in 0.9 or 90%.")
    ] = None,
    max_drop: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Fail if accuracy fell from the baseline's by more.")
    ] = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    deps: DepsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a team against cases with known answers.

    No tool is run unless you ask.
    """
    from tasuki.evals import Report, evaluate_sync, read_cases

    # Whatever can be refused is refused now, before model calls are paid for.
    least = _share(min_accuracy, "--min-accuracy")
    most_drop = _share(max_drop, "--max-drop")
    if most_drop is not None and baseline is None:
        raise UsageError("--max-drop needs a run to compare against: --baseline FILE, which --save wrote.")
    inputs = [cases, *(Path(source_of(spec)) for spec in (team, deps, stand_in) if spec)]
    _check_output(save, *inputs)  # it may replace the baseline, which is read first
    _check_output(html, *inputs, save, baseline)
    import_first(deps, stand_in)
    declared = import_team(team)
    earlier = Report.load(baseline) if baseline else None
    listed = read_cases(cases)
    with with_model(declared, model) as opened, progress_bar(len(listed) * repeats, "failed") as advance:
        report = evaluate_sync(
            opened,
            listed,
            concurrency=concurrency,
            repeats=repeats,
            judge_model=judge_model,
            user_model=user_model,
            real_tools=real_tools,
            stand_in=import_object(stand_in, default_name="stand_in") if stand_in else None,
            deps=load_deps(opened, deps),
            limits=limits_of(limit),
            on_outcome=lambda outcome: advance(not outcome.passed),
        )
    comparison = None
    try:
        comparison = report.compare(earlier) if earlier else None
    finally:  # a baseline of other cases must not lose this run
        if save:
            report.save(save)
        if html:
            html.write_text(report.to_html(title=f"{team} on {cases.name}", comparison=comparison), "utf-8")
        if as_json:
            print_json(report.to_json() | ({"comparison": comparison} if comparison else {}))
        else:
            print_report(report, comparison)
    _gate(report, least, comparison, most_drop)


def _share(text: str | None, option: str) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(%?)", text.strip())
    if found:
        number, percent = found.groups()
        share = float(f"{number}e-2" if percent else number)
        if share <= 1:
            return share
    raise UsageError(f"{option} must be from 0 to 1, as in 0.9, or a percentage, as in 90%; not {text!r}.")


def _check_output(output: Path | None, *others: Path | None) -> None:
    if output is None:
        return
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise UsageError(f"Cannot write {output}. Name a file in a folder that exists.")
    if output.resolve() in (other.resolve() for other in others if other):
        raise UsageError(f"{output} is named twice, and would be overwritten. Choose another name.")


def _gate(
    report: Report, least: float | None, comparison: Comparison | None, most_drop: float | None
) -> None:
    problems = []
    errors = [run.error for outcome in report.outcomes for run in outcome.turns or [outcome]]
    if all(errors):
        problems.append(f"every run raised, the first with {one_line(errors[0])}")
    if least is not None and report.accuracy < least:
        problems.append(f"accuracy is {report.accuracy:.2%}, under the minimum of {least:.2%}.")
    if comparison and most_drop is not None and -comparison.change > most_drop:
        problems.append(f"accuracy fell by {-comparison.change:.2%}, more than the {most_drop:.2%} allowed.")
    sys.stdout.flush()
    for problem in problems:
        note(f"Failed: {problem}", RED)
    if problems:
        raise typer.Exit(ExitCode.FAILED)
