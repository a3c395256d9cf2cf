"""One run of a workload with the counts that are too slow, or too intrusive, for a timed sample."""

from contextlib import suppress

from ...record.sample import Metric, Sample
from ...servers import buffers, writes
from ...servers.base import Server
from ...system.errors import Unavailable
from ...workloads.base import Workload
from ...workloads.query import Reader
from ...workloads.scan import PAGES_PER_MB, Scan

MIXED_PAGES = 4096
"""Only the start of a table is mixed, so that it fits in shared buffers at any size."""


def counted(workload: Workload, server: Server) -> Sample:
    before = writes.totals(server) if workload.writes else {}
    sample = workload.run(server)
    if before:
        sample.metrics |= {name: n - before[name] for name, n in writes.totals(server).items()}
    # Without contrib the reads are still counted.
    with suppress(Unavailable):
        if isinstance(workload, Reader) and (tables := workload.tables_on(server)):
            sample.metrics[Metric.BUFFERS_TAKEN] = buffers.taken(server, tables)
        if isinstance(workload, Scan) and not workload.parallel:
            sample.metrics |= _look_ahead(workload, server)
    return sample


def _look_ahead(scan: Scan, server: Server) -> dict[str, float]:
    """A cursor that has stopped keeps a pin on each page that its stream has asked for."""
    query, rows = scan.cursor()

    def pins_after(*moves: int) -> list[int]:
        pins = []
        with server.session.transaction():
            server.sql(f"DECLARE stopped NO SCROLL CURSOR FOR {query}".encode())
            for move in moves:
                server.sql(f"MOVE {move} IN stopped".encode())
                pins.append(buffers.pinned(server))
        return pins

    buffers.evict(server, scan.tables())
    first, half_way = pins_after(1, max(1, rows // 2))
    buffers.evict(server, scan.tables())
    buffers.load(server, scan.tables(), whole=False, most_pages=MIXED_PAGES)
    mixed_rows = rows * min(1, MIXED_PAGES / (scan.megabytes * PAGES_PER_MB))
    (mixed,) = pins_after(max(1, int(mixed_rows / 2)))
    return {
        Metric.AHEAD_AT_FIRST_ROW: first,
        Metric.AHEAD_HALF_WAY: half_way,
        Metric.AHEAD_MIXED: mixed,
    }
