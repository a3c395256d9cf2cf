"""What the server's statistics say that a workload wrote."""

from collections.abc import Mapping

from ..record.measures import Metric
from ..servers import writes
from ..servers.base import Server
from ..workloads.base import Workload
from .base import Figures, Probe


class Writes(Probe):
    name = "writes"
    measures = (Metric.WRITES, Metric.EXTENDS, Metric.WAL_BYTES)

    def suits(self, workload: Workload) -> bool:
        return workload.writes or workload.may_write or bool(workload.counted_processes)

    def before(self, workload: Workload, server: Server) -> Mapping[str, float]:
        return writes.totals(server)

    def take(self, workload: Workload, server: Server) -> Figures:
        return writes.totals(server)
