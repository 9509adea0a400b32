"""`tasuki chat`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import typer

from tasuki import TasukiError
from tasuki._utils.blocking import block_on
from tasuki.cli.asking import Person
from tasuki.cli.conversation import AnyResult, Conversation, new_thread_id
from tasuki.cli.exits import ExitCode, exit_code
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument
from tasuki.cli.options import LimitOption, ThreadOption, limits_of
from tasuki.cli.terminal import note

_HELP = "/new starts a new thread · /resume goes on with a stopped run · Ctrl-C cancels a run · Ctrl-D leaves"


def chat(
    team: TeamArgument,
    thread: ThreadOption = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    store: StoreOption = None,
    deps: DepsOption = None,
) -> None:
    """Talk with a team, and settle its approvals and questions in place."""
    talk = Conversation(
        team, new_thread_id() if thread is None else thread, model, store, deps, limits_of(limit)
    )
    with talk.team:
        raise typer.Exit(_Chat(talk, Person()).converse())


class _Chat:
    def __init__(self, talk: Conversation, person: Person) -> None:
        self.talk, self.person = talk, person

    def converse(self) -> ExitCode:
        """A person at a terminal carries on after any trouble. A pipe cannot react, so it stops there."""
        talk, is_present = self.talk, self.person.is_present
        note(f"thread {talk.thread}\n{_HELP}" if is_present else f"thread {talk.thread}")
        known = block_on(talk.team.threads.store.info(talk.thread))
        code = self._turn(talk.latest) if known and known.status == "paused" else ExitCode.DONE
        while is_present or code is ExitCode.DONE:
            try:
                code = self._take(self.person.read("you> ").strip())
            except EOFError:
                return ExitCode.DONE
            except KeyboardInterrupt:
                code = ExitCode.INTERRUPTED
        return code

    def _take(self, text: str) -> ExitCode:
        match text:
            case "/quit" | "/exit":
                raise EOFError
            case "/help":
                note(_HELP)
            case "/new":
                self.talk.thread = new_thread_id()
                note(f"thread {self.talk.thread}")
            case "/resume":
                return self._turn(self.talk.resume)
            case _ if text:
                return self._turn(partial(self.talk.send, self.talk.typed(text)))
        return ExitCode.DONE

    def _turn(self, start: Callable[[], AnyResult]) -> ExitCode:
        try:
            result = self.talk.settle(start(), self.person)
        except KeyboardInterrupt:
            self.talk.explain_cancel("Send a new message, or /resume.")
            return ExitCode.INTERRUPTED
        except TasukiError as error:
            self.talk.explain_stop(error)
            return exit_code(error)
        if result.status != "done":
            self.talk.explain_wait(result)
        return ExitCode.WAITING if result.status == "paused" else ExitCode.DONE
