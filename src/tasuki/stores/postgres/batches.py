"""Statements that serve the requests of many runs in one round trip and one commit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from tasuki.stores.postgres.server import Connection

Request = Mapping[str, Any]


class Batch:
    """A statement that reads `%(requests)s`, a JSON array of objects, and returns a row for each, in order.

    Bytes in a request arrive as base64. Requests are sorted by their `key`, so that two batches lock rows in
    the same order.
    """

    def __init__(self, statement: str) -> None:
        self._statement = statement

    def __call__(self, connection: Connection, requests: list[Request], **parameters: Any) -> list[Any]:
        """Return each request's row, or its value if the statement has one column."""
        order = sorted(range(len(requests)), key=lambda n: requests[n]["key"])
        parameters["requests"] = msgspec.json.encode([requests[n] for n in order]).decode()
        rows = connection.execute(self._statement, parameters, binary=True).fetchall()
        results: list[Any] = [None] * len(requests)
        for n, row in zip(order, rows, strict=True):
            results[n] = row[0] if len(row) == 1 else row
        return results
