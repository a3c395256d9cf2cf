"""What a server's backends wrote."""

import time

from ..record.measures import Metric
from .base import Server

QUIET = {"bgwriter_lru_maxpages": "0"}
"""With these settings, timing does not decide who writes a dirty page."""
_OTHER_CLIENTS = (
    "SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
    " AND backend_type IN ('client backend', 'parallel worker')"
)


def totals(server: Server) -> dict[str, float]:
    """Running totals. A backend reports its own as it exits, so this waits for that."""
    patience = time.monotonic() + 5
    while server.sql(_OTHER_CLIENTS) and time.monotonic() < patience:
        time.sleep(0.002)
    server.sql("SELECT pg_stat_force_next_flush()")
    ((writes, extends, wal),) = server.sql(
        "SELECT sum(writes), sum(extends), pg_current_wal_insert_lsn() - '0/0' FROM pg_stat_io"
        " WHERE object IN ('relation', 'temp relation') AND backend_type <> 'checkpointer'"
    )
    return {
        Metric.WRITES: float(writes),
        Metric.EXTENDS: float(extends),
        Metric.WAL_BYTES: float(wal),
    }
