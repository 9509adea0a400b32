"""A worker's use of DBOS. These calls block, and DBOS allows one such queue in a process."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from typing import cast

import psycopg
import sqlalchemy
from dbos import DBOS, DBOSPortableJSONSerializer

from tasuki.stores.postgres.server import Connection, Server

# inbox.sql uses these two names too.
_SCHEMA = "tasuki_dbos"
_WORKFLOW = "turn"

_POLL_SECONDS = 0.05
_CONNECTIONS = 2  # DBOS's migrations need two.
_SWEEP_SIZE = 2000
_KEPT_FOR = timedelta(minutes=5)  # A worker that thaws still looks for the outcomes of its old jobs.

# A frozen worker must not keep row locks. The session is this worker's own: see poolers.py.
_SETTINGS = """
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
"""


class Queue:
    """Calls `start` with each job's id: one job of a thread at a time, across all workers, and in order."""

    def __init__(self, server: Server, name: str, worker: int) -> None:
        self._server = server
        self._name = name
        self._worker = worker
        self._engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_pre_ping=True,
        )

    def open(self, concurrency: int, start: Callable[[str], Future[None]]) -> None:
        """Start taking jobs, or raise `StoreError`."""
        try:
            self._launch(concurrency, start)
        except sqlalchemy.exc.DBAPIError as error:
            failure = self._server.explain(cast(psycopg.Error, error.orig))
        else:
            return
        raise failure

    def busy_workers(self) -> set[int]:
        """Return the workers, alive or not, that have jobs of this queue."""
        pending = DBOS.list_workflows(
            status="PENDING", queue_name=self._name, load_input=False, load_output=False
        )
        return {int(workflow.executor_id) for workflow in pending if workflow.executor_id}

    def take_over(self, workers: set[int]) -> None:
        """Put these workers' jobs back at the heads of their threads."""
        DBOS.recover_workflows([str(worker) for worker in workers])

    def sweep(self) -> None:
        """Delete finished workflows, which DBOS would otherwise keep."""
        before = (datetime.now(UTC) - _KEPT_FOR).isoformat()
        while done := DBOS.list_workflows(
            status="SUCCESS", end_time=before, limit=_SWEEP_SIZE, load_input=False, load_output=False
        ):
            DBOS.delete_workflows([workflow.workflow_id for workflow in done])
            if len(done) < _SWEEP_SIZE:
                return

    def close(self, seconds: float) -> None:
        """Take no more jobs, and wait that long for the jobs under way."""
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=math.ceil(seconds))
        self._engine.dispose()

    def _connect(self) -> Connection:
        connection = self._server.connect()
        connection.execute(_SETTINGS)
        connection.autocommit = False
        return connection

    def _launch(self, concurrency: int, start: Callable[[str], Future[None]]) -> None:
        DBOS(
            config={
                "name": "tasuki",
                # The journal lets new code go on with an old run, so every deployment is the same version.
                "application_version": "1",
                "executor_id": str(self._worker),
                "system_database_engine": self._engine,
                "dbos_system_schema": _SCHEMA,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )

        # It has no steps, because the journal is the checkpoint.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        async def turn(job_id: str) -> None:
            await asyncio.shield(asyncio.wrap_future(start(job_id)))

        DBOS.listen_queues([self._name])
        DBOS.launch()
        DBOS.register_queue(
            self._name,
            partition_concurrency=1,
            worker_concurrency=concurrency,
            polling_interval_sec=_POLL_SECONDS,
        )
