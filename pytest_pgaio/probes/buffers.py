"""What a workload does to shared buffers: how many it takes, dirties and pins ahead."""

from ..record.measures import Metric
from ..servers import buffers
from ..servers.base import Server
from ..servers.local import as_local
from ..servers.settings import megabytes
from ..workloads.base import Workload
from ..workloads.checkpoint import Checkpoint
from ..workloads.query import Reader
from ..workloads.scan import PAGES_PER_MB, Scan
from ..workloads.steps import CountedSteps
from .base import Figures, Probe
from .one_core import on_one_core

MIXED_PAGES = 4096
"""Only the start of a table is mixed, so that it fits in shared buffers at any size."""
FIRST_USER_OID = 16384
SMALL_POOL_MB = 8
TINY_POOL_MB = 2
"""Such a pool shows what the probes' own statements have left in it, not what the workload took."""


class TakenBuffers(Probe):
    name = "buffers taken"
    measures = (Metric.BUFFERS_TAKEN,)

    def suits(self, workload: Workload) -> bool:
        return workload.writes or isinstance(workload, Reader)

    def take(self, workload: Workload, server: Server) -> Figures:
        if not server.timed:
            return _in_small_pool(workload, server)
        tables = workload.tables_on(server) if isinstance(workload, Reader) else ()
        # Listing the buffers takes memory, which would hide what the workload's backend needs.
        with server.other_session():
            if tables:
                return {Metric.BUFFERS_TAKEN: buffers.taken(server, tables)}
            if workload.writes and _pool_mb(server) > TINY_POOL_MB:
                return {Metric.BUFFERS_TAKEN: _of_users_tables(server)}
            return {}


class DirtyBuffers(Probe):
    name = "dirty buffers"
    measures = (Metric.DIRTY_BUFFERS,)

    def suits(self, workload: Workload) -> bool:
        return workload.writes or workload.may_write

    def before(self, workload: Workload, server: Server) -> Figures:
        """Only what the workload dirtied counts, unless its work is to write out what is dirty."""
        dirty = self.take(workload, server)
        return {} if isinstance(workload, Checkpoint) else dirty

    def take(self, workload: Workload, server: Server) -> Figures:
        server.add_extension("pg_buffercache")
        ((dirty,),) = server.sql("SELECT buffers_dirty FROM pg_buffercache_summary()")
        return {Metric.DIRTY_BUFFERS: dirty}


class LookAhead(Probe):
    """A cursor that has stopped keeps a pin on each page that its stream has asked for."""

    name = "look-ahead"
    measures = (Metric.AHEAD_AT_FIRST_ROW, Metric.AHEAD_HALF_WAY, Metric.AHEAD_MIXED)
    warm = False

    def suits(self, workload: Workload) -> bool:
        return isinstance(workload, Scan) and not workload.parallel

    def take(self, workload: Workload, server: Server) -> Figures:
        assert isinstance(workload, Scan)
        (query, rows), tables = workload.cursor(), workload.tables()
        buffers.evict(server, tables)
        first, half_way = _pins_after(server, query, 1, max(1, rows // 2))
        buffers.evict(server, tables)
        buffers.load(server, tables, whole=False, most_pages=MIXED_PAGES)
        mixed_rows = rows * min(1, MIXED_PAGES / (workload.megabytes * PAGES_PER_MB))
        (mixed,) = _pins_after(server, query, max(1, int(mixed_rows / 2)))
        return dict(zip(self.measures, (first, half_way, mixed), strict=True))


def _in_small_pool(workload: Workload, server: Server) -> Figures:
    """Under callgrind, listing the buffers takes too long for all but the search's small pools."""
    small = _pool_mb(server) <= SMALL_POOL_MB
    if isinstance(workload, CountedSteps) and not workload.contents and small:
        return {Metric.BUFFERS_TAKEN: buffers.taken(server, workload.tables())}
    return {}


def _pool_mb(server: Server) -> float:
    return megabytes(as_local(server, "buffers").settings["shared_buffers"])


def _of_users_tables(server: Server) -> int:
    """Catalogs are left out, since the probes' own statements read them."""
    server.add_extension("pg_buffercache")
    query = "SELECT count(*) FROM pg_buffercache WHERE greatest(relfilenode, reldatabase) >= %s"
    return int(server.sql(query, [FIRST_USER_OID])[0][0])


def _pins_after(server: Server, query: str, *moves: int) -> list[int]:
    pins = []
    with on_one_core(as_local(server, "look-ahead")), server.session.transaction():
        server.sql(f"DECLARE stopped NO SCROLL CURSOR FOR {query}".encode())
        for move in moves:
            server.sql(f"MOVE {move} IN stopped".encode())
            pins.append(buffers.pinned(server))
    return pins
