"""A remote task as it stands, built from its snapshots and updates."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from typing import Protocol

from a2a import types as a2a

from tasuki.events import RemoteAsk
from tasuki.remote import adk
from tasuki.remote.parts import asks_of, is_content, plain, text_of

State = a2a.TaskState

_WAITING = (State.TASK_STATE_INPUT_REQUIRED, State.TASK_STATE_AUTH_REQUIRED)
_ENDED = (
    State.TASK_STATE_COMPLETED,
    State.TASK_STATE_FAILED,
    State.TASK_STATE_CANCELED,
    State.TASK_STATE_REJECTED,
)


class TextListener(Protocol):
    def text(self, delta: str) -> None: ...
    def retract(self) -> None: ...
    def commentary(self, text: str) -> None: ...


class TaskReader:
    """Follows one task, and tells `listener` of its text as that grows.

    Args:
        known_artifacts: The digests of those that were read before the task last waited.
        known_asks: The ids of what it then waited for.
    """

    def __init__(
        self, listener: TextListener, known_artifacts: Collection[str], known_asks: Collection[str]
    ) -> None:
        self.task = a2a.Task()
        self.is_settled = False
        self._listener = listener
        self._known_artifacts = known_artifacts
        self._known_asks = set(known_asks)
        self._relayed: list[str] = []
        self._last_remark = a2a.Message()

    @property
    def asks(self) -> tuple[RemoteAsk, ...]:
        return asks_of(self.task.status) if self.task.status.state in _WAITING else ()

    @property
    def still_waits(self) -> bool:
        """Whether it waits for just what it did before."""
        asks = self.asks
        return bool(asks) and {ask.id for ask in asks} == self._known_asks

    @property
    def is_handed_back(self) -> bool:
        marks = plain(self.task.metadata).get("tasuki")
        return isinstance(marks, dict) and marks.get("handBack") is True

    def new_artifacts(self) -> list[a2a.Artifact]:
        known = self._known_artifacts
        return [artifact for artifact in self.task.artifacts if not known or digest(artifact) not in known]

    def reply(self) -> list[list[a2a.Part]]:
        """Return the parts of what it has said, by artifact. Some agents answer in a status message."""
        status = self.task.status
        groups = [list(filter(is_content, artifact.parts)) for artifact in self.new_artifacts()]
        if status.state in _WAITING or any(not is_file(part) for parts in groups for part in parts):
            return [*groups, list(filter(is_file, status.message.parts))]
        said = status.message.parts or ([] if any(groups) else self._last_remark.parts)
        return [*groups, list(filter(is_content, said))]

    def take(self, event: a2a.StreamResponse) -> None:
        match event.WhichOneof("payload"):
            case "task":
                self.take_snapshot(event.task)
            case "message":
                self._take_message(event.message)
            case "status_update":
                self._take_status(event.status_update)
            case "artifact_update":
                self._take_artifact(event.artifact_update)

    def take_snapshot(self, task: a2a.Task) -> None:
        self.task.CopyFrom(task)
        state = task.status.state
        self.is_settled = state in _ENDED or (state in _WAITING and not self.still_waits)
        remarks = [message for message in task.history[-1:] if message.role == a2a.Role.ROLE_AGENT]
        self._last_remark = remarks[0] if remarks else self._last_remark
        if not self.is_settled:
            self._relay_artifacts()

    def relay(self, text: str) -> None:
        """Bring the listener to `text`."""
        relayed = "".join(self._relayed)
        if not text.startswith(relayed):
            self._listener.retract()
            relayed = ""
        self._relayed = [text]
        self._listener.text(text[len(relayed) :])

    def _take_message(self, message: a2a.Message) -> None:
        """A message in place of a task is a whole answer."""
        self._take_ids(message.task_id, message.context_id)
        self.task.status.CopyFrom(a2a.TaskStatus(state=State.TASK_STATE_COMPLETED, message=message))
        self.is_settled = True

    def _take_status(self, update: a2a.TaskStatusUpdateEvent) -> None:
        self._take_ids(update.task_id, update.context_id)
        self.task.status.CopyFrom(update.status)
        self.is_settled = update.status.state in (*_ENDED, *_WAITING)
        message = update.status.message
        if self.is_settled:
            self.task.metadata.MergeFrom(update.metadata)
        elif message.role != a2a.Role.ROLE_USER and (text := text_of(message.parts)):
            self._last_remark = message
            tell = self.relay if adk.streams_answer(update) else self._listener.commentary
            tell(text)

    def _take_artifact(self, update: a2a.TaskArtifactUpdateEvent) -> None:
        self._take_ids(update.task_id, update.context_id)
        artifacts = self.task.artifacts
        new = update.artifact
        old = next(
            (artifact for artifact in reversed(artifacts) if artifact.artifact_id == new.artifact_id), None
        )
        if old is None:
            artifacts.append(new)
        elif not update.append:
            old.CopyFrom(new)
        else:
            grows_at_end = old is artifacts[-1] and bool(
                old.parts and old.parts[-1].text and any(self._relayed)
            )
            old.parts.extend(new.parts)
            if grows_at_end:  # as for every token, so the text so far is not read again
                self._relayed.append(text_of(new.parts))
                self._listener.text(self._relayed[-1])
                return
        self._relay_artifacts()

    def _take_ids(self, task: str, context: str) -> None:
        self.task.id = self.task.id or task
        self.task.context_id = self.task.context_id or context

    def _relay_artifacts(self) -> None:
        if text := "\n\n".join(filter(None, (text_of(artifact.parts) for artifact in self.new_artifacts()))):
            self.relay(text)


def is_file(part: a2a.Part) -> bool:
    return part.WhichOneof("content") in ("raw", "url")


def digest(artifact: a2a.Artifact) -> str:
    """Return a key for an artifact's content, however its text was cut into parts."""
    others = [part.SerializeToString(deterministic=True) for part in artifact.parts if not part.text]
    content = b"\0".join([artifact.artifact_id.encode(), text_of(artifact.parts).encode(), *others])
    return hashlib.blake2b(content, digest_size=8).hexdigest()
