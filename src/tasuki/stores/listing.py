"""The index behind `Store.threads`, and the queries that SQLite and PostgreSQL run on it.

A thread is indexed under one term for each pair in its metadata, and under `EVERY_THREAD`. Within a term
and a status, rows are in order of update. So a page costs the same however many threads there are.

A running thread's rows are not rewritten at each append. Its time is taken from the thread's own row.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

import msgspec
from msgspec import Struct

from tasuki.errors import StoreError
from tasuki.events import Status
from tasuki.stores.encoding import to_json

EVERY_THREAD = 0

_MOST_COUNTED = 1000


class Filters(Struct, frozen=True, kw_only=True):
    """The arguments of `Store.threads`."""

    status: Status | None
    metadata: Mapping[str, Any] | None
    before: float | None
    limit: int | None

    @property
    def statuses(self) -> Sequence[Status]:
        every = [status for status in get_args(Status) if status != "crashed"]
        return [status for status in every if self.status in (None, status)]

    @property
    def terms(self) -> list[int]:
        """The terms that a matching thread has. Check `ThreadInfo.has` too, as they are hashes."""
        return terms_of(self.metadata or {})[1:] or [EVERY_THREAD]


def terms_of(metadata: Mapping[str, Any]) -> list[int]:
    """Return the terms under which a thread with this metadata is indexed."""
    terms = [EVERY_THREAD]
    for pair in metadata.items():
        with suppress(StoreError):  # A value that is not JSON matches nothing in a database.
            text = msgspec.json.encode(_normalised(msgspec.json.decode(to_json(pair))), order="sorted")
            terms.append(int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True))
    return list(dict.fromkeys(terms))


def _normalised(value: Any) -> Any:
    """Write values that Python finds equal, such as 1, 1.0 and True, in the same way."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


def find(execute: Callable[[str], Iterable[Any]], prefix: str, filters: Filters) -> list[tuple[bytes, bytes]]:
    """Return the name and info of each matching thread, from the tables whose names start with `prefix`.

    Only numbers and fixed words are written into the SQL.
    """
    terms = filters.terms
    if len(terms) > 1:
        terms.sort(key=lambda term: _count(execute, prefix, term))
    if not filters.statuses:
        return []
    limit = sys.maxsize if filters.limit is None else min(max(int(filters.limit), 0), sys.maxsize)
    newest = f"ORDER BY updated DESC, thread DESC LIMIT {limit}"
    parts = [
        f"SELECT * FROM ({_select(prefix, terms, status, filters.before)} {newest}) AS page"
        for status in filters.statuses
    ]
    query = f"""
        SELECT name, info FROM ({" UNION ALL ".join(parts)} {newest}) AS found
        CROSS JOIN {prefix}threads WHERE id = thread ORDER BY found.updated DESC, thread DESC
    """
    return list(execute(query))


def _count(execute: Callable[[str], Iterable[Any]], prefix: str, term: int) -> int:
    """Count a term's threads, far enough to tell a rare term from a common one."""
    rows = f"SELECT 1 FROM {prefix}listing WHERE term = {term} LIMIT {_MOST_COUNTED}"
    ((count,),) = execute(f"SELECT count(*) FROM ({rows}) AS found")
    return int(count)


def _select(prefix: str, terms: Sequence[int], status: Status, before: float | None) -> str:
    updated = "updated"
    if status == "running":
        updated = f"(SELECT updated FROM {prefix}threads WHERE id = listed.thread)"
    conditions = [f"term = {terms[0]}", f"status = '{status}'"]
    for term in terms[1:]:
        conditions.append(
            f"(SELECT true FROM {prefix}listing WHERE thread = listed.thread AND term = {term})"
        )
    if before is not None:
        finite = min(max(-sys.float_info.max, float(before)), sys.float_info.max)
        conditions.append(f"{updated} < CAST({finite!r} AS double precision)")
    where = " AND ".join(conditions)
    return f"SELECT thread, {updated} AS updated FROM {prefix}listing AS listed WHERE {where}"
