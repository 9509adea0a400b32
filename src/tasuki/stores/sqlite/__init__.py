"""Threads in one SQLite file, shared by any number of processes on one machine."""

from tasuki.stores.sqlite.store import SQLiteStore

__all__ = ["SQLiteStore"]
