"""A streaming standby that catches up, is read, is promoted and takes its first inserts."""

import time
from dataclasses import dataclass
from itertools import pairwise

from ..servers.base import Server
from ..servers.local import LocalServer, as_local
from ..system.errors import PgaioError, unknown
from .base import Sample, Workload
from .ledgers import TABLES, OnLedgers

STAGES = ("replay", "reads", "inserts")
_NEXT = dict(pairwise(STAGES))
REPLICATION = {
    "wal_level": "replica",
    "max_wal_senders": "1",
    "wal_keep_size": "8GB",
    # Nothing happens by the clock.
    "wal_sender_timeout": "0",
    "wal_receiver_timeout": "0",
    "wal_receiver_status_interval": "0",
    "wal_retrieve_retry_interval": "1h",
}


@dataclass(frozen=True)
class Standby(OnLedgers):
    """Every run goes through all the stages, and checks the standby's rows."""

    stage: str = "replay"
    """The one that is measured: `replay`, `reads`, or `inserts` after promotion."""

    restarts = True
    rehearsed = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stage not in STAGES:
            raise unknown("stage of a standby", self.stage, STAGES)

    @property
    def counted_processes(self) -> tuple[str, ...]:
        replaying = ("startup", "walreceiver") if self.stage == "replay" else ()
        return (*super().counted_processes, *replaying)

    def can_follow(self, earlier: Workload) -> bool:
        """Only the next stage finds the standby as its own reset would leave it."""
        return isinstance(earlier, Standby) and _NEXT.get(earlier.stage) == self.stage

    def code_paths(self) -> tuple[str, ...]:
        return (f"standby-{self.stage}",)

    def in_words(self) -> str:
        doing = {"replay": "replays", "reads": "reads", "inserts": "is promoted, and inserts after"}
        return f"A standby {doing[self.stage]} updates to {self.pages:,} pages."

    def reset(self, server: Server) -> None:
        """A standby that an earlier stage has left is used again."""
        primary = as_local(server, "a standby")
        standby = primary.standby
        if self.stage == "replay" or not (standby and _in_recovery(standby)):
            primary.restart_uncounted(REPLICATION)
            primary.add_standby()
            self.write_wal(primary)
        if self.stage != "replay":
            self._do("replay", primary)
            self.check_rows(_standby_of(primary), "on the standby")
        if self.stage == "inserts":
            self._do("reads", primary)
            self._promote(_standby_of(primary))

    def execute(self, server: Server) -> None:
        self._do(self.stage, as_local(server, "a standby"))

    def run(self, server: Server) -> Sample:
        primary, seconds = as_local(server, "a standby"), {}
        for stage in STAGES[STAGES.index(self.stage) :]:
            if stage == "inserts" and self.stage != "inserts":
                self._promote(_standby_of(primary))
            started = time.perf_counter()
            self._do(stage, primary)
            seconds[stage] = time.perf_counter() - started
        primary.drop_standby()
        return Sample(cost=seconds[self.stage])

    def _do(self, stage: str, primary: LocalServer) -> None:
        standby = _standby_of(primary)
        with standby.watched(deadline=False):
            if stage == "replay":
                ((end,),) = primary.sql("SELECT pg_current_wal_flush_lsn()")
                standby.follow(primary)
                standby.wait_until("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", [end])
            elif stage == "reads":
                scans = (f"(SELECT sum(n) FROM {table})" for table in (*TABLES, "entries"))
                lookups = (
                    f"(SELECT sum((SELECT n FROM {TABLES[0]} WHERE id = e.id)) FROM entries e)"
                )
                standby.sql(f"SELECT {', '.join(scans)}, {lookups}".encode())
            else:
                standby.sql("INSERT INTO entries SELECT -i, 0, '' FROM generate_series(1, 100) i")

    def _promote(self, standby: LocalServer) -> None:
        with standby.watched(deadline=False):
            standby.promote()
            # Promotion starts a slow checkpoint, which would run beside the inserts.
            standby.flush()
            self.check_rows(standby, "after promotion")


def _in_recovery(server: Server) -> bool:
    return server.sql("SELECT pg_is_in_recovery()") == [(True,)]


def _standby_of(primary: LocalServer) -> LocalServer:
    if not primary.standby:
        raise PgaioError("there is no standby; call reset before each run")
    return primary.standby
