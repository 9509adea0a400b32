"""One team on many machines: servers accept turns, and workers run them, through one PostgreSQL database."""

from tasuki.errors import MissingExtra

try:
    from tasuki.cluster.turns import Cluster
    from tasuki.cluster.worker import Worker
except ImportError as error:
    if not (isinstance(error, MissingExtra) or error.name in ("dbos", "sqlalchemy")):
        raise
    raise MissingExtra("Running on workers", "cluster") from error

__all__ = ["Cluster", "Worker"]
