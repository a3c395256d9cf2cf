"""Cold scans that give an elastic pool of I/O workers a reason to grow."""

import time
from dataclasses import dataclass

from ..record.measures import Metric
from ..servers import buffers
from ..servers.base import Server
from ..servers.local import as_local
from ..system.errors import Unavailable
from .base import Dataset, Sample, Workload, size
from .scan import Scan

PATIENCE = 1.0
"""Seconds of scanning. The server waits 0.1 s between launches."""


@dataclass(frozen=True)
class PoolGrowth(Workload):
    """Scattered reads of single pages keep the workers' queue full."""

    megabytes: int = size("scan_mb")

    def dataset(self) -> Dataset:
        return self._scan().dataset()

    def run(self, server: Server) -> Sample:
        if not server.elastic:
            raise Unavailable("the pool of I/O workers has a fixed size; see --io-workers=auto")
        scan, seconds, added = self._scan(), 0.0, 0
        most = int(as_local(server, "a pool of workers").settings["io_max_workers"])
        # The set-up may have grown the pool already, and a full pool cannot grow.
        before = min(len(server.io_workers()), most - 1)
        while added <= 0 and seconds < PATIENCE:
            buffers.evict(server, scan.tables())
            scan.reset(server)
            started = time.perf_counter()
            scan.execute(server)
            seconds += time.perf_counter() - started
            added = len(server.io_workers()) - before
        return Sample(cost=seconds, metrics={Metric.WORKERS_ADDED: max(0, added)})

    def _scan(self) -> Scan:
        return Scan("bitmap", cache="cold", megabytes=self.megabytes)
