"""Keeps I/O workers from finishing a read before its backend has asked for it.

From PostgreSQL 19 on, a stream looks further ahead only after a wait, so its distance depends on
who wins that race. On one core, and with no preemption at a wake-up, the backend always waits.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..servers.local import LocalServer


@contextmanager
def on_one_core(server: LocalServer) -> Iterator[None]:
    """Workers that start meanwhile inherit it from the postmaster."""
    if not hasattr(os, "SCHED_BATCH") or not server.io_workers():
        yield
        return
    pid = server.postmaster.pid
    cores, policy = os.sched_getaffinity(pid), os.sched_getscheduler(pid)
    _schedule(server, {server.postmaster.cpu_num()}, os.SCHED_BATCH)
    try:
        yield
    finally:
        _schedule(server, cores, policy)


def _schedule(server: LocalServer, cores: set[int], policy: int) -> None:
    for process in server.processes():
        # Without the permission, the count is only less steady, and is judged as such.
        with suppress(OSError):
            os.sched_setaffinity(process.pid, cores)
            os.sched_setscheduler(process.pid, policy, os.sched_param(0))
