"""The bodies of the REST API."""

from __future__ import annotations

import re
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints

from tasuki._utils.schema import well_formed
from tasuki.errors import UsageError
from tasuki.events import PendingKind, Status
from tasuki.server import public_events as public
from tasuki.server.errors import Problem
from tasuki.usage import Usage

THREAD_ID = r"^[^/\x00-\x1f]{1,256}$"

Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Scalar = Annotated[str, StringConstraints(max_length=1024)] | bool | int | FiniteFloat | None


def checked_thread_id(thread: str, field: str) -> str:
    """Return a thread id from a protocol's body, or raise. `field` is its name there."""
    if not re.fullmatch(THREAD_ID, thread) or well_formed(thread) != thread:
        raise UsageError(f"{field} must have 1 to 256 characters, and no slash.")
    return thread


class Body(BaseModel):
    """A field that the server does not know is refused, so that none is thought to have worked."""

    model_config = ConfigDict(extra="forbid")


class Send(Body):
    """A user's message."""

    input: str | list[dict[str, Any]] | dict[str, Any] = Field(
        description="Text, a list of OpenAI-style content parts, or an object of the entry's input type."
    )
    metadata: dict[Name, Scalar] = Field({}, max_length=32, description="Kept with the thread.")
    request_id: Name | None = Field(None, description="Makes sending this message again harmless.")
    on_busy: Literal["queue", "reject", "interrupt", "steer"] | None = Field(
        None, description="What to do if the thread is running, in place of the team's choice."
    )
    stream: bool = False


class Approval(Body):
    decision: Literal["approve"]
    arguments: dict[str, Any] | None = Field(None, description="In place of the model's. Operators only.")


class Rejection(Body):
    decision: Literal["reject"]
    reason: str = ""


class Reply(Body):
    decision: Literal["answer"]
    value: Any = Field(description="A question's answer. An operator may also give any call its result.")


Choice = Annotated[Approval | Rejection | Reply, Field(discriminator="decision")]


class Resume(Body):
    """Decisions by the id of each pending call. With none, a run that stopped just goes on."""

    decisions: dict[Name, Choice] = {}
    stream: bool = False


class Post(Body):
    text: Annotated[str, StringConstraints(min_length=1)]
    author: Name | None = None


class Transfer(Body):
    to: Name = Field(description="A member of the team, or with `person`, anyone's name.")
    person: bool = False
    note: str | None = Field(None, description="A note for the agent. Clients never see it.")
    context: Literal["full", "summary", "none"] | None = Field(
        None, description="The history that the agent may see. By default, as the edges to it allow."
    )
    via: Name | None = Field(None, description="If those edges differ, the source of the one to follow.")


class Fork(Body):
    at: int | None = Field(None, ge=1, description="The `seq` of the last event to copy.")


class PendingCall(BaseModel):
    """A call that waits for a person. Its `arguments` are given to its approvers, or if they are exposed."""

    id: str
    kind: PendingKind
    agent: str
    tool: str
    arguments: dict[str, Any] | None
    question: str
    answer_schema: dict[str, Any] | None
    job: int = Field(default=0, exclude_if=not_, description="The background job that waits for it.")
    deadline: float | None = Field(default=None, exclude_if=not_, description="In seconds since the epoch.")
    call_id: str = Field(exclude=True)
    may_approve: bool = Field(exclude=True)
    is_page_call: bool = Field(exclude=True)

    @property
    def prompt(self) -> str:
        if self.kind == "unknown":
            return f"The call to {self.tool} was cut short and may have run. Running it again needs approval."
        return self.question or f"The call to {self.tool} waits for approval."


class Job(BaseModel):
    """A background call that has yet to finish. Its `arguments` are given to operators, or if exposed."""

    id: int
    status: Literal["running", "paused"]
    agent: str
    tool: str
    arguments: dict[str, Any] | None


class Source(BaseModel):
    """A source that an answer cites. It supports the characters from `start` to `end`, if those are set."""

    url: str
    title: str
    quote: str
    start: int
    end: int


class File(BaseModel):
    """A file that a tool sent to the user. Its `url` takes the same credentials as its thread."""

    id: int
    name: str
    media_type: str
    size: int
    url: str

    @classmethod
    def of(cls, event: public.File) -> File:
        return cls(id=event.seq, name=event.name, media_type=event.media_type, size=event.size, url=event.url)


class TokenCounts(BaseModel):
    """The tokens used since the run last started or resumed."""

    input_tokens: int
    output_tokens: int
    total_tokens: int

    @classmethod
    def of(cls, usage: Usage) -> TokenCounts:
        return cls(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            total_tokens=usage.total_tokens,
        )


class Outcome(BaseModel):
    """Where a run stopped. `path` names who has had control, in order, since its message."""

    type: Literal["result"] = "result"
    thread: str
    seq: int
    status: Status
    agent: str
    path: list[str]
    output: Any = None
    citations: list[Source] = []
    pending: list[PendingCall] = []
    jobs: list[Job] = Field(default=[], exclude_if=not_)
    error: Problem | None = None
    files: list[File] = Field(default=[], exclude_if=not_)
    state: dict[str, Any] | None = Field(default=None, exclude_if=not_)
    usage: TokenCounts | None = Field(default=None, exclude_if=not_)

    @property
    def awaited(self) -> list[PendingCall]:
        """The pending calls that the run itself waits for. A job's do not hold up the conversation."""
        return [call for call in self.pending if not call.job]

    def background(self) -> dict[str, Any]:
        """Return the jobs, the calls that they wait for, and the event from which to follow the thread."""
        return {
            "jobs": [job.model_dump() for job in self.jobs],
            "pending": [call.model_dump() for call in self.pending if call.job],
            "after": self.seq,
        }


class Summary(BaseModel):
    """`pending` counts the calls that wait for a person. `deadline` is the next of theirs, or of a hold."""

    id: str
    status: Status
    agent: str
    title: str
    metadata: dict[str, Any]
    length: int
    created: float
    updated: float
    pending: int = Field(default=0, exclude_if=not_)
    deadline: float | None = Field(default=None, exclude_if=not_)


class HistoryMessage(BaseModel):
    """A message as the thread's owner saw it. `agent` is its author, if that is an agent or a person."""

    seq: int
    role: Literal["user", "assistant", "person"]
    agent: str | None = None
    text: str
    files: list[File] = Field(default=[], exclude_if=not_)


class Cancelled(BaseModel):
    cancelled: bool = Field(description="False if there was nothing to stop.")
