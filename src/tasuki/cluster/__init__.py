"""One team on many machines: servers accept turns, and workers run them, through one PostgreSQL database."""

from tasuki.errors import MissingExtra

try:
    from tasuki.cluster.turns import Cluster
    from tasuki.cluster.worker import Worker
except MissingExtra as error:
    raise MissingExtra("Running on workers", "cluster") from error

__all__ = ["Cluster", "Worker"]
