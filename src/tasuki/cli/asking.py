"""Asking a person: for a message, or to settle a call that waits."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from time import time
from typing import TYPE_CHECKING, Any

from tasuki import Answer, Approve, Decision, Pending, Reject, UsageError
from tasuki._utils.schema import to_text
from tasuki.cli.exits import report
from tasuki.cli.options import json_object, json_or_text
from tasuki.cli.terminal import BOLD, YELLOW, has_colour, printable, styled
from tasuki.result import BackgroundJob
from tasuki.tracing.formatting import call_text, duration

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

_CHOICES = {
    "approval": "y runs it · n [reason] refuses · e {arguments} edits · r TEXT gives its result",
    "unknown": "y runs it again · n leaves it unknown · r TEXT gives its result",
    "question": "Type the answer, or /skip to decline.",
}
_PROMPTS = {"approval": "approve? ", "unknown": "run again? ", "question": "answer> "}
_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def describe(pending: Pending) -> str:
    """What a person must know to decide. Arguments are never cut short."""
    call = call_text(pending.tool, pending.arguments)
    if pending.kind == "question":
        form = f" (the answer must fit {to_text(pending.schema)})" if pending.schema else ""
        text = f"{pending.agent} asks: {pending.question}{form}"
    elif pending.kind == "approval":
        text = f"{pending.agent} needs approval for {call}"
    elif pending.question:
        text = f"{pending.agent} started {call}. {pending.question}"
    else:
        text = f"{pending.agent} started {call}, and it is not known whether that took effect"
    if pending.job:
        text = f"job {pending.job}: {text}"
    if pending.deadline:
        left = pending.deadline - time()
        text += f" (its deadline is in {duration(left)})" if left > 0 else " (its deadline has passed)"
    return printable(text).replace("\n", "\n  ")


def job_text(job: BackgroundJob) -> str:
    return f"Job {job.id} is {job.status}: {call_text(job.tool, job.arguments)}"


def answer_value(pending: Pending | None, text: str) -> Any:
    """Typed text as an answer: JSON where the question wants something other than text."""
    wanted = pending.schema.get("type") if pending and pending.schema else "string"
    if wanted == "boolean":
        return _YES_OR_NO.get(text.strip().lower(), text)
    return text if wanted == "string" else json_or_text(text)


class Person:
    """Whoever is on standard input: at a terminal, or a pipe with one reply on each line."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self.is_present = sys.stdin.isatty() and (sys.stdout.isatty() or sys.stderr.isatty())
        self._screen = sys.stderr if self.is_present and not sys.stdout.isatty() else sys.stdout

    def read(self, prompt: str) -> str:
        """One reply, or `EOFError`."""
        if self.is_present:
            return self._editor.prompt([("bold", prompt)])
        if not (line := sys.stdin.buffer.readline()):
            raise EOFError
        text = line.decode("utf-8-sig", "replace").rstrip("\r\n")
        print(printable(prompt + text), flush=True)
        return text

    def decide_all(self, calls: Sequence[Pending]) -> dict[str, Decision] | None:
        """Return a decision on each, or None if the person leaves first."""
        try:
            return {pending.id: self.decide(pending) for pending in calls}
        except (EOFError, KeyboardInterrupt):
            return None

    def decide(self, pending: Pending) -> Decision:
        print(
            styled(f"? {describe(pending)}", f"{BOLD};{YELLOW}", has_colour(self._screen)), file=self._screen
        )
        print(f"  {_CHOICES[pending.kind]}", file=self._screen, flush=True)
        while True:
            try:
                return replace(_decision(pending, self.read(_PROMPTS[pending.kind]).strip()), by=self.name)
            except UsageError as error:
                if not self.is_present:  # a pipe's later lines were not written as decisions
                    raise
                report(error)

    @cached_property
    def _editor(self) -> PromptSession[str]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.output import create_output

        return PromptSession(output=create_output(self._screen))


def _decision(pending: Pending, reply: str) -> Decision:
    if pending.kind == "question" and reply:
        return Reject() if reply == "/skip" else Answer(answer_value(pending, reply))
    word, rest = [*re.split(r"[,\s]+", reply, maxsplit=1), ""][:2]
    match word.lower():
        case "y" | "yes" if not rest:
            return Approve()
        case "n" | "no":
            return Reject(rest)
        case "e" | "edit" if pending.kind == "approval":
            return Approve(pending.arguments | json_object(rest, "The edit"))
        case "r" | "result" if rest:
            return Answer(rest)
    raise UsageError(f"{reply[:60]!r} decides nothing. {_CHOICES[pending.kind]}")
