"""Threads in PostgreSQL, shared by any number of machines."""

from tasuki.errors import MissingExtra

try:
    import psycopg  # noqa: F401
except ImportError as error:
    raise MissingExtra("A PostgreSQL store", "postgres") from error

from tasuki.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
