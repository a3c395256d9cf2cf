"""What a server's processes wrote."""

from ..record.measures import Metric
from .base import Server

QUIET = {"bgwriter_lru_maxpages": "0"}
"""With these settings, timing does not decide who writes a dirty page."""


def totals(server: Server) -> dict[str, float]:
    """Running totals, also of the checkpointer, since no checkpoint comes by the clock."""
    server.await_clients()
    server.sql("SELECT pg_stat_force_next_flush()")
    ((writes, extends, wal),) = server.sql(
        "SELECT sum(writes), sum(extends), pg_current_wal_insert_lsn() - '0/0' FROM pg_stat_io"
        " WHERE object IN ('relation', 'temp relation')"
    )
    return {
        Metric.WRITES: float(writes),
        Metric.EXTENDS: float(extends),
        Metric.WAL_BYTES: float(wal),
    }
