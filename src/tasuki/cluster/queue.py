"""All that a worker asks of DBOS. These calls block, and DBOS allows one such queue in a process."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta

import sqlalchemy
from dbos import DBOS, DBOSPortableJSONSerializer

from tasuki.cluster.inbox import DBOS_SCHEMA, WORKFLOW
from tasuki.stores.postgres.server import Connection, Server

_POLL_SECONDS = 0.05
_CONNECTIONS = 4
_SWEEP_SIZE = 2000
_KEPT_FOR = timedelta(minutes=5)  # a worker that thaws still looks for the outcomes of its old jobs


class Queue:
    """Calls `start` with each job's id: one job of a thread at a time, across all workers, and in order."""

    def __init__(
        self, server: Server, name: str, worker: int, concurrency: int, start: Callable[[str], Future[None]]
    ) -> None:
        def connect() -> Connection:
            connection = server.connect()
            connection.autocommit = False
            return connection

        self._engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=connect,
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_pre_ping=True,
        )
        DBOS(
            config={
                "name": "tasuki",
                # The journal lets new code go on with an old run, so every deployment is the same version.
                "application_version": "1",
                "executor_id": str(worker),
                "system_database_engine": self._engine,
                "dbos_system_schema": DBOS_SCHEMA,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )

        # It has no steps, because the journal is the checkpoint.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        async def turn(job_id: str) -> None:
            await asyncio.shield(asyncio.wrap_future(start(job_id)))

        DBOS.listen_queues([name])
        DBOS.launch()
        DBOS.register_queue(
            name, partition_concurrency=1, worker_concurrency=concurrency, polling_interval_sec=_POLL_SECONDS
        )

    def take_over(self, workers: list[str]) -> None:
        """Put these workers' jobs back at the heads of their threads."""
        DBOS.recover_workflows(workers)

    def sweep(self) -> None:
        """DBOS keeps finished workflows until it is told otherwise."""
        before = (datetime.now(UTC) - _KEPT_FOR).isoformat()
        while done := DBOS.list_workflows(
            status="SUCCESS", end_time=before, limit=_SWEEP_SIZE, load_input=False, load_output=False
        ):
            DBOS.delete_workflows([workflow.workflow_id for workflow in done])
            if len(done) < _SWEEP_SIZE:
                return

    def close(self, seconds: float) -> None:
        """Take no more jobs, and wait that long for those under way."""
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=math.ceil(seconds))
        self._engine.dispose()
