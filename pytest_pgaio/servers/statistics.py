"""What a server read, and who read it."""

import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

from .base import Server


class ReadTotals(NamedTuple):
    reads: float
    bytes: float
    by_worker: dict[int, int]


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


def since(server: Server, before: ReadTotals) -> dict[str, float]:
    now = reading(server)
    size = now.bytes - before.bytes
    found = {"reads": now.reads - before.reads, "bytes read": size}
    if size and now.by_worker:
        by_workers = sum(n - before.by_worker.get(pid, 0) for pid, n in now.by_worker.items())
        found["worker share"] = min(1, by_workers / size)
    return found


def reading(server: Server) -> ReadTotals:
    # The flush happens when this statement ends, so it cannot be part of the next.
    server.sql("SELECT pg_stat_force_next_flush()")
    # 17 has op_bytes where 18 has read_bytes.
    reads, size = server.sql(
        "SELECT sum(reads), sum(coalesce((to_jsonb(io) ->> 'read_bytes')::numeric,"
        " reads * (to_jsonb(io) ->> 'op_bytes')::numeric))"
        " FROM pg_stat_io io WHERE object IN ('relation', 'temp relation')"
    )[0]
    # pg_stat_io charges a read to the backend that asked; only the kernel knows who did it.
    return ReadTotals(float(reads), float(size), _read_by_workers(server))


def _read_by_workers(server: Server) -> dict[int, int]:
    """By process, since the postmaster's total also takes in every backend that has exited."""
    read = {}
    for worker in server.io_workers() if sys.platform == "linux" else ():
        # One may be leaving an elastic pool. Its files in /proc then belong to root.
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            read[worker.pid] = worker.io_counters().read_chars
    return read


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
