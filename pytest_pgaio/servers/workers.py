"""The I/O workers of a server of our own."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil

from ..system.errors import PgaioError
from .base import POLL, Server
from .settings import seconds

LONGEST_WAIT = 2
"""Seconds. A pool that may grow only later than this stays as it is for all short samples."""


@dataclass(frozen=True)
class WorkerPool:
    fixed: tuple[psutil.Process, ...] = ()
    """Those that must outlive the sample. In an elastic pool, one that is gone has not died."""
    elastic: bool = False
    may_grow_at: float = 0
    """By the monotonic clock. Each worker that a server starts with delays the next one."""

    @classmethod
    def started(cls, server: Server, settings: dict[str, str]) -> Self:
        """Wait until as many run as the settings ask for."""
        if settings.get("io_method") != "worker":
            return cls()
        fewest, most = (
            int(settings.get(name) or settings["io_workers"])
            for name in ("io_min_workers", "io_max_workers")
        )
        patience = time.monotonic() + 10
        while not fewest <= len(workers := running_workers(server)) <= most:
            if time.monotonic() > patience:
                expected = f"{fewest} to {most}" if fewest < most else fewest
                raise PgaioError(f"expected {expected} I/O workers, but {len(workers)} are running")
            time.sleep(POLL)
        if fewest == most:
            return cls(tuple(workers))
        delay = fewest * seconds(settings.get("io_worker_launch_interval", "0"))
        return cls(elastic=True, may_grow_at=time.monotonic() + min(delay, LONGEST_WAIT))


def running_workers(server: Server) -> list[psutil.Process]:
    query = "SELECT pid FROM pg_stat_get_activity(NULL) WHERE backend_type = 'io worker' ORDER BY 1"
    workers = []
    for (pid,) in server.sql(query):
        with suppress(psutil.NoSuchProcess):
            workers.append(psutil.Process(pid))
    return workers
