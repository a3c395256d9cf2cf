"""Replay of a fixed stretch of WAL after a crash."""

import re
from dataclasses import dataclass

from ..servers.base import Server
from ..servers.local import as_local
from ..system import pagecache
from ..system.errors import PgaioError, unknown
from .base import Sample, Workload
from .ledgers import TABLES, OnLedgers

PREFETCHED = "blocks prefetched in recovery"
CACHE_STATES = ("cached", "cold")
_REDO = re.compile(r"^([\d.]+) LOG: +redo (?:starts|done) at", re.MULTILINE)


@dataclass(frozen=True)
class Recovery(OnLedgers):
    """The cost is the time from the start of redo to its end, by the server's log."""

    full_page_writes: bool = False
    """With them, replay has hardly anything to read."""
    cache: str = "cached"
    """`cold`: the tables are not in the page cache when replay starts."""

    restarts = True
    rehearsed = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cache not in CACHE_STATES:
            raise unknown("cache state for recovery", self.cache, CACHE_STATES)

    @property
    def counted_processes(self) -> tuple[str, ...]:
        return (*super().counted_processes, "startup", "checkpointer")

    def can_follow(self, earlier: Workload) -> bool:
        return False

    def with_more_work(self) -> Workload:
        return _LongRecovery(**vars(self))

    def code_paths(self) -> tuple[str, ...]:
        return ("recovery-full-pages" if self.full_page_writes else "recovery-records",)

    def in_words(self) -> str:
        images = "on" if self.full_page_writes else "off"
        return f"Crash recovery of updates to {self.pages:,} pages, with full_page_writes {images}."

    def reset(self, server: Server) -> None:
        as_local(server, "recovery").restart_uncounted(
            {
                "full_page_writes": "on" if self.full_page_writes else "off",
                "log_line_prefix": "%n ",
                "log_min_messages": "warning",
                "log_error_verbosity": "default",
                "log_startup_progress_interval": "0",
            }
        )
        self.write_wal(server)
        # The crash will reset these, and whoever counts across it must not see them fall.
        server.sql("SELECT pg_stat_force_next_flush()")
        server.sql("SELECT pg_stat_reset_shared('io')")

    def execute(self, server: Server) -> None:
        local = as_local(server, "recovery")
        files = local.files_of(TABLES)
        local.crash()
        if self.cache == "cold":
            pagecache.drop(files)
        local.start(connect=False)

    def run(self, server: Server) -> Sample:
        self.execute(server)
        times = _REDO.findall(as_local(server, "recovery").log_text())
        if len(times) != 2:
            raise PgaioError("the log does not show the start and the end of redo")
        ((prefetched,),) = server.sql("SELECT prefetch FROM pg_stat_recovery_prefetch")
        self.check_rows(server, "after recovery")
        # The log counts in milliseconds.
        cost = max(0.001, float(times[1]) - float(times[0]))
        return Sample(cost=cost, metrics={PREFETCHED: prefetched})


@dataclass(frozen=True)
class _LongRecovery(Recovery):
    def write_wal(self, server: Server) -> None:
        """So many more records that a leak of a few bytes in each shows."""
        super().write_wal(server)
        server.sql("INSERT INTO entries SELECT -i, 0 FROM generate_series(1, 20000) i")
