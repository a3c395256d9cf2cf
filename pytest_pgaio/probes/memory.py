"""The private memory of a server's processes: its peak, and whether more work makes it grow."""

import ctypes
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

import psycopg

from ..record.measures import Metric
from ..servers import buffers
from ..servers.base import Server
from ..system.cache import Cache
from ..system.errors import Unavailable
from ..workloads.base import Workload
from ..workloads.query import Reader
from .base import Figures, Probe

PR_SET_THP_DISABLE = 41
KEEPING_ALL = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
"""glibc then never gives memory back, so what a process holds is the most that it has needed."""
BACKEND = "client backend"
FRAGMENTATION = 2**18
"""A backend without any leak grows by up to this much in a second run."""
_PROCESSES = (
    "SELECT pid, backend_type, pg_read_file(format('/proc/%%s/smaps_rollup', pid), true)"
    " FROM pg_stat_activity WHERE pid = %s OR backend_type = ANY(%s)"
)
_POSTMASTER = (
    "SELECT pg_read_file(format('/proc/%s/smaps_rollup',"
    " split_part(pg_read_file('postmaster.pid'), chr(10), 1)))"
)
_lock, _users = threading.Lock(), 0


class Memory(Probe):
    name = "memory"
    measures = (Metric.PEAK_MEMORY, Metric.MEMORY_GROWTH)
    warm = False

    def suits(self, workload: Workload) -> bool:
        """The processes that do the work must outlive it."""
        background = workload.counted_processes
        lasting = isinstance(workload, Reader) or (background and not workload.restarts)
        return bool(lasting) and sys.platform == "linux"

    def serving(self, cache: Cache) -> AbstractContextManager[Mapping[str, str]]:
        return keeping_all()

    def take(self, workload: Workload, server: Server) -> Figures:
        used = _used_in_contexts(server)
        first, peaks, growth = _held(workload, server), Counter[str](), Counter[str]()
        for (_, kind), size in first.items():
            peaks[kind] = max(peaks[kind], size)
        if server.data_changed:  # Nothing would undo that for a second run.
            return {Metric.PEAK_MEMORY: peaks}
        if isinstance(workload, Reader):
            tables = workload.tables_on(server)
            with server.other_session():
                buffers.evict(server, tables)
        workload.reset(server)
        workload.execute(server)
        leaked = _used_in_contexts(server) - used
        for process, size in _held(workload, server).items():
            growth[process[1]] += max(0, size - first.get(process, size))
        if BACKEND in growth:
            # Its contexts are exact. Its size also shows what malloc gave out directly.
            growth[BACKEND] = max(0, leaked, growth[BACKEND] - FRAGMENTATION)
        return {Metric.PEAK_MEMORY: peaks, Metric.MEMORY_GROWTH: growth}


@contextmanager
def keeping_all() -> Iterator[Mapping[str, str]]:
    """Huge pages would round to 2 MB. A server inherits the switch for them from our process."""
    _count_user(1)
    try:
        yield KEEPING_ALL
    finally:
        _count_user(-1)


def _count_user(change: int) -> None:
    global _users
    with _lock:
        _users += change
        arguments = map(ctypes.c_ulong, (min(1, _users), 0, 0, 0))
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *arguments)


def _used_in_contexts(server: Server) -> int:
    return int(server.sql("SELECT sum(used_bytes) FROM pg_backend_memory_contexts")[0][0])


def _held(workload: Workload, server: Server) -> dict[tuple[int, str], int]:
    """By id and type, without what each has from the postmaster, which depends on its libraries.

    The server reads the files, since only its own user is sure to be allowed to.
    """
    # Where a background process does the work, the session only prepares it.
    backend = server.session.info.backend_pid if isinstance(workload, Reader) else 0
    working = [backend, ["io worker", *workload.counted_processes]]
    with server.other_session():
        inherited, rows = of_postmaster(server), server.sql(_PROCESSES, working)
    return {(pid, kind): max(0, anonymous(text) - inherited) for pid, kind, text in rows if text}


def of_postmaster(server: Server) -> int:
    try:
        return anonymous(server.sql(_POSTMASTER)[0][0])
    except (psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege) as error:
        raise Unavailable(f"that needs Linux's /proc/PID/smaps_rollup: {error}") from None


def anonymous(rollup: str) -> int:
    return 1024 * sum(map(int, re.findall(r"\bAnonymous: +(\d+) kB", rollup)))
