"""What a server read, and who read it."""

import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from .base import Server
from .local import LocalServer


class Reading(NamedTuple):
    """Running totals."""

    reads: float
    bytes: float
    worker_bytes: float


class Blocks(NamedTuple):
    """A table's running totals."""

    hit: int
    read: int
    read_beside: int
    """In its indexes and its TOAST table."""
    hit_beside: int

    @property
    def missed(self) -> int:
        return self.read + self.read_beside


def since(server: Server, before: Reading) -> dict[str, float]:
    reads, size, by_workers = (a - b for a, b in zip(reading(server), before, strict=True))
    found = {"reads": reads, "bytes read": size}
    if size and io_workers(server):
        found["worker share"] = min(1, max(0, by_workers / size))
    return found


def await_clients(server: Server) -> None:
    """A client program's backends report their counts as they exit, a moment after it."""
    clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    for _ in range(250):
        if server.sql(clients) == [(1,)]:
            return
        time.sleep(0.002)


def reading(server: Server) -> Reading:
    # The flush happens when this statement ends, so it cannot be part of the next.
    server.sql("SELECT pg_stat_force_next_flush()")
    # 17 has op_bytes where 18 has read_bytes.
    reads, size = server.sql(
        "SELECT sum(reads), sum(coalesce((to_jsonb(io) ->> 'read_bytes')::numeric,"
        " reads * (to_jsonb(io) ->> 'op_bytes')::numeric))"
        " FROM pg_stat_io io WHERE object IN ('relation', 'temp relation')"
    )[0]
    # pg_stat_io charges a read to the backend that asked; only the kernel knows who did it.
    return Reading(float(reads), float(size), _read_by_workers(server))


def _read_by_workers(server: Server) -> int:
    """The kernel adds the totals of a worker that has left an elastic pool to the postmaster's."""
    workers = io_workers(server)
    if not (workers and isinstance(server, LocalServer) and server.elastic):
        return sum(worker.io_counters().read_chars for worker in workers)
    total = 0
    for process in (*workers, server.postmaster):
        # An exiting process's files in /proc belong to root.
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            total += process.io_counters().read_chars
    return total


def io_workers(server: Server) -> list[psutil.Process]:
    return (
        server.io_workers() if isinstance(server, LocalServer) and sys.platform == "linux" else []
    )


def async_threads(server: Server) -> int:
    """The kernel threads that io_uring made for the session's backend; 0 if it read inline."""
    return psutil.Process(server.session.info.backend_pid).num_threads() - 1


def table_blocks(server: Server, tables: tuple[str, ...]) -> dict[str, Blocks]:
    if server.session.info.server_version >= 150000:
        server.sql("SELECT pg_stat_force_next_flush()")
    rows = server.sql(
        "SELECT relid::regclass::text, heap_blks_hit, heap_blks_read,"
        " coalesce(idx_blks_read, 0) + coalesce(toast_blks_read, 0),"
        " coalesce(idx_blks_hit, 0) + coalesce(toast_blks_hit, 0)"
        " FROM pg_statio_user_tables WHERE relid = ANY(%s::regclass[])",
        [list(tables)],
    )
    return {name: Blocks(*counts) for name, *counts in rows}


def hit_ratios(before: dict[str, Blocks], after: dict[str, Blocks]) -> dict[str, float]:
    ratios = {}
    for name, now in after.items():
        hit, read = now.hit - before[name].hit, now.read - before[name].read
        if hit + read:
            ratios[f"hit ratio of {name}"] = hit / (hit + read)
    return ratios
