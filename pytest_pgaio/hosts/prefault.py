"""Touching a new server's shared buffers before a timed sample.

They are untouched memory, and the kernel's work of handing out their pages can be half of a scan's
time. The backend reads them through /proc, which needs no rights and changes no buffer.
"""

import re
import sys
from contextlib import suppress

import psycopg

from ..servers.local import LocalServer

CHUNK = 2**16
"""One fault maps this much of the pages that exist already."""
MARGIN = 2**20


def touch(server: LocalServer, size: int | None, *, wal: bool) -> None:
    """Buffers are first handed out in order, so this touches the first `size` bytes, or all."""
    if sys.platform != "linux":
        return
    areas = server.sql(
        "SELECT name, off, size, pg_read_file('/proc/self/maps') FROM pg_shmem_allocations"
        " WHERE name = 'Buffer Blocks' OR (%s AND name = 'XLOG Ctl')",
        [wal],
    )
    for name, offset, length, maps in areas:
        start = _main_segment(maps) + offset
        if name == "Buffer Blocks" and size is not None:
            length = min(length, size)
        _read(server, "self", start, length, CHUNK)
        # Each I/O worker has page tables of its own. Yama may forbid a look at another process.
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.UndefinedFile):
            for worker in server.io_workers() if name == "Buffer Blocks" else ():
                _read(server, str(worker.pid), start, length, 1)


def footprint(server: LocalServer, filled_before: int) -> int:
    """The bytes of shared buffers that the server has taken since then, with a margin."""
    server.await_clients()
    # A crash resets the statistics.
    return int(max(0, filled(server) - filled_before) * 1.05) + MARGIN


def filled(server: LocalServer) -> int:
    """A running total of the bytes that went into buffers other than a ring's reused ones."""
    server.sql("SELECT pg_stat_force_next_flush()")
    # 17 counts blocks where 18 counts bytes.
    (used,) = server.sql(
        "SELECT sum(coalesce((to_jsonb(io) ->> 'read_bytes')::numeric, reads * block, 0)"
        " + coalesce((to_jsonb(io) ->> 'extend_bytes')::numeric, extends * block, 0)"
        " - coalesce(reuses, 0) * block)"
        " FROM pg_stat_io io, CAST(current_setting('block_size') AS int) block"
        " WHERE object = 'relation'"
    )[0]
    return int(used)


def _main_segment(maps: str) -> int:
    """The address of the largest shared mapping."""
    shared = re.findall(r"(?m)^([0-9a-f]+)-([0-9a-f]+) rw-s", maps)
    ranges = [(int(start, 16), int(end, 16)) for start, end in shared]
    return max(ranges, key=lambda ends: ends[1] - ends[0])[0]


def _read(server: LocalServer, process: str, start: int, length: int, width: int) -> None:
    """Read `width` bytes of each chunk."""
    server.sql(
        "SELECT count(pg_read_binary_file(%s, address, %s))"
        " FROM generate_series(%s::int8, %s::int8, %s::int8) address",
        [f"/proc/{process}/mem", width, start, start + length - width, CHUNK],
    )
