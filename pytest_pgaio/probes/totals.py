"""What the server's statistics say that a workload read and wrote."""

from ..record.measures import Metric
from ..servers.base import Server
from ..workloads.base import Workload
from ..workloads.steps import SqlSteps
from .base import Figures, Probe

QUIET = {"bgwriter_lru_maxpages": "0"}
"""With these settings, timing does not decide who writes a dirty page."""


class _RunningTotals(Probe):
    query: str
    """It gives one row, with a column for each measure."""

    def suits(self, workload: Workload) -> bool:
        return workload.writes or workload.may_write or bool(workload.counted_processes)

    def before(self, workload: Workload, server: Server) -> Figures:
        return self.take(workload, server)

    def take(self, workload: Workload, server: Server) -> Figures:
        return dict(zip(self.measures, map(float, server.sql(self.query)[0]), strict=True))


class Writes(_RunningTotals):
    """Also the checkpointer's, since no checkpoint comes by the clock."""

    name = "writes"
    measures = (Metric.WRITES, Metric.EXTENDS, Metric.WAL_BYTES)
    warm = False
    query = (
        "SELECT sum(writes), sum(extends), pg_current_wal_insert_lsn() - '0/0' FROM pg_stat_io"
        " WHERE object IN ('relation', 'temp relation')"
    )


class WalRecords(_RunningTotals):
    """On a warm server the WAL's bytes would depend on which pages were already logged whole."""

    name = "WAL records"
    measures = (Metric.WAL_RECORDS,)
    query = "SELECT wal_records FROM pg_stat_get_wal()"


class Reads(_RunningTotals):
    """For the search's cases. Other workloads count their own."""

    name = "reads"
    measures = (Metric.READS,)
    query = "SELECT sum(reads) FROM pg_stat_get_io() WHERE object <> 'wal'"

    def suits(self, workload: Workload) -> bool:
        return isinstance(workload, SqlSteps)
