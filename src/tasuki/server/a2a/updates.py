"""A task's stream: the run's public events as updates, and then how the task stands."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from a2a import types as a2a

from tasuki.server import public_events as public
from tasuki.server.a2a.records import TaskRecord, find_task
from tasuki.server.a2a.tasks import ANSWER, agent_message, as_metadata, file_artifact, public_task
from tasuki.server.errors import HTTPError, stopping
from tasuki.server.schemas import File
from tasuki.server.service import Service
from tasuki.server.subscriptions import RunSubscription

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent


class TaskUpdates:
    """Follows a task to its next stop. `record` is the task as it was last read."""

    def __init__(self, service: Service, record: TaskRecord) -> None:
        self.record = record
        self._service = service
        self._is_working = record.status == "running"
        self._has_sent_text = False
        self._is_mid_text = False

    async def stream(self, subscription: RunSubscription | None) -> AsyncGenerator[Update, None]:
        """Yield the updates of the caller's own run, or else of whatever anyone does next."""
        try:
            async with aclosing(self._until_stopped(subscription)) as events:
                async for event in events:
                    for update in self._translate(event):
                        yield update
        except HTTPError as error:
            if error.problem.code == "stopping":  # an error would say that the task failed, so just hang up
                return
            raise
        async for update in self.last():
            yield update

    async def last(self) -> AsyncGenerator[Update, None]:
        """Yield the whole answer, and the status that the task has stopped in."""
        task = await public_task(self._service, self.record)
        answer = next((artifact for artifact in task.artifacts if artifact.artifact_id == ANSWER), None)
        if answer or self._has_sent_text:  # what was streamed may have been only a remark
            yield self._artifact(answer or _answer_chunk(""), append=False, last_chunk=True)
        yield a2a.TaskStatusUpdateEvent(
            task_id=task.id, context_id=task.context_id, status=task.status, metadata=task.metadata
        )

    async def wait(self, subscription: RunSubscription | None) -> None:
        async for _ in self._until_stopped(subscription):
            pass

    async def _until_stopped(
        self, subscription: RunSubscription | None
    ) -> AsyncGenerator[public.Event, None]:
        position = str(self.record.events[-1].seq)
        while True:
            subscription = subscription or await self._service.follow(
                self.record.context, position, wait=True
            )
            assert subscription is not None
            async with aclosing(subscription.events()) as batches:
                async for batch in batches:
                    for event in batch:
                        if type(event) is public.RunStarted and await self._is_superseded_by(event):
                            return
                        yield event
            if subscription.failure or not subscription.ending:
                raise subscription.failure or stopping()
            await self._read_again()
            if self.record.status != "running":  # or someone has resumed it already
                return
            position = subscription.stream.event_id
            subscription = None

    async def _is_superseded_by(self, started: public.RunStarted) -> bool:
        if started.seq > self.record.events[-1].seq:
            await self._read_again()
        return started.seq > self.record.events[-1].seq

    async def _read_again(self) -> None:
        self.record = await find_task(self._service, self.record.id)

    def _translate(self, event: public.Event) -> Iterator[Update]:
        self._is_working |= isinstance(event, public.RunStarted | public.RunResumed)
        match event:
            case public.TextDelta():
                yield self._artifact(_answer_chunk(event.text), append=self._is_mid_text, last_chunk=False)
                self._has_sent_text = True
                self._is_mid_text = True
            case public.TextEnded():
                self._is_mid_text = False
            case public.File():
                yield self._artifact(file_artifact(File.of(event)), append=False, last_chunk=True)
            case public.Posted():
                message = agent_message(self.record, event.seq, a2a.Part(text=event.text))
                yield self._status(event, a2a.TaskStatus(state=self.record.state, message=message))
            case public.RunStarted() | public.RunResumed() if event.seq == self.record.events[-1].seq:
                pass  # the stream's first event said so
            case _ if self._is_working:  # a job's events leave a waiting task as it is
                yield self._status(event, a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_WORKING))

    def _status(self, event: public.Event, status: a2a.TaskStatus) -> Update:
        record = self.record
        return a2a.TaskStatusUpdateEvent(
            task_id=record.id, context_id=record.context, status=status, metadata=as_metadata(event)
        )

    def _artifact(self, artifact: a2a.Artifact, *, append: bool, last_chunk: bool) -> Update:
        record = self.record
        return a2a.TaskArtifactUpdateEvent(
            task_id=record.id,
            context_id=record.context,
            artifact=artifact,
            append=append,
            last_chunk=last_chunk,
        )


def _answer_chunk(text: str) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[a2a.Part(text=text)])
