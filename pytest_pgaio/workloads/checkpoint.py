"""Writing out a known set of dirty buffers."""

import time
from dataclasses import dataclass

from ..servers import buffers
from ..servers.base import Server
from ..servers.local import as_local
from ..system.errors import PgaioError, unknown
from .base import Sample, Workload
from .ledgers import TABLES, OnLedgers

KINDS = ("dense", "scattered", "bgwriter")


@dataclass(frozen=True)
class Checkpoint(OnLedgers):
    kind: str = "dense"
    """`dense`: every page is dirty. `scattered`: a third of them. `bgwriter`: in place of a
    checkpoint, one round of the background writer, which writes a quarter of the pages."""

    rehearsed = False  # Its reset takes a checkpoint, and reads the same tables.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in KINDS:
            raise unknown("kind of checkpoint", self.kind, KINDS)

    @property
    def counted_processes(self) -> tuple[str, ...]:
        writer = "background writer" if self.kind == "bgwriter" else "checkpointer"
        return (*super().counted_processes, writer)

    @property
    def _spare_buffers(self) -> int:
        """Beside two tables. With these, preparing the round takes no dirty buffer."""
        return self.rows // 2 + 64

    def can_follow(self, earlier: Workload) -> bool:
        return isinstance(earlier, Checkpoint)

    def code_paths(self) -> tuple[str, ...]:
        return (f"checkpoint-{self.kind}",)

    def in_words(self) -> str:
        if self.kind == "bgwriter":
            return f"One round of the background writer, over {2 * self.rows:,} dirty buffers."
        share = "all" if self.kind == "dense" else "a third"
        return f"A checkpoint, with {share} of {self.pages:,} pages dirty."

    def server_settings(self) -> dict[str, str]:
        if self.kind != "bgwriter":
            return super().server_settings()
        return super().server_settings() | {
            "shared_buffers": str(2 * self.rows + self._spare_buffers),
            "bgwriter_lru_multiplier": "10",
            "bgwriter_delay": "10s",
        }

    def reset(self, server: Server) -> None:
        for extension in ("pg_prewarm", "pg_buffercache"):
            as_local(server, "a checkpoint").add_extension(extension)
        if self.kind == "bgwriter":
            self._limit_bgwriter(server, 0)
            self._fill_pool(server)
        else:
            self._dirty(server, TABLES)
        server.sql("SELECT pg_stat_reset_shared('bgwriter'), pg_stat_reset_shared('checkpointer')")

    def execute(self, server: Server) -> None:
        if self.kind != "bgwriter":
            server.sql("CHECKPOINT")
            return
        # It aims to clean ten times as many buffers as were taken since its last round.
        self._read_last_table(server, self.pages // 15)
        self._limit_bgwriter(server, self.pages // 4)
        server.wait_until("SELECT buffers_clean > 0 FROM pg_stat_bgwriter")

    def run(self, server: Server) -> Sample:
        started = time.perf_counter()
        self.execute(server)
        cost = time.perf_counter() - started
        server.await_clients()
        ((written,),) = server.sql(
            "SELECT buffers_clean + buffers_written FROM pg_stat_bgwriter, pg_stat_checkpointer"
        )
        if written < (least := self.pages if self.kind == "dense" else self.pages // 4) - 2:
            raise PgaioError(f"{written:,} buffers were written, expected at least {least:,}")
        return Sample(cost=cost, metrics={"buffers written": written})

    def _dirty(self, server: Server, tables: tuple[str, ...]) -> None:
        if not server.timed:
            # A page's first lock also dirties the visibility map, and a counted server is reused.
            _lock_rows(server, tables, "true")
        server.flush()
        buffers.evict(server, None if self.kind == "bgwriter" else tables)
        # The pages get their buffers in no order, so only sorting makes the writes sequential.
        server.sql(
            "SELECT count(pg_prewarm(name::regclass, 'buffer', 'main', page, page)) FROM ("
            " SELECT * FROM unnest(%s::text[]) name, generate_series(0, %s::int) page"
            " ORDER BY md5(name || page)) shuffled",
            [list(tables), self.rows - 1],
        )
        _lock_rows(server, tables, "hashint4(id) % 3 = 0" if self.kind == "scattered" else "true")

    def _fill_pool(self, server: Server) -> None:
        """With dirty buffers, whose usage counts the clock sweep has brought down to zero."""
        self._dirty(server, TABLES[:2])
        unused = "SELECT dirty FROM pg_buffercache_usage_counts() WHERE usage_count = 0"
        for _ in range(40):
            if server.sql(unused)[0][0] > self.rows:
                return
            self._read_last_table(server, self._spare_buffers // 6)
            buffers.evict(server, TABLES[2:])
        raise PgaioError("the dirty buffers stayed in use; leave shared_buffers to this workload")

    def _read_last_table(self, server: Server, pages: int) -> None:
        query = "SELECT pg_prewarm(%s::regclass, 'buffer', 'main', 0, %s)"
        server.sql(query, [TABLES[2], pages - 1])

    def _limit_bgwriter(self, server: Server, pages: int) -> None:
        """The signal to read its settings also starts a round."""
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'"
        ((pid,),) = server.sql(query)
        as_local(server, "a checkpoint").reconfigure(
            {"bgwriter_lru_maxpages": str(pages)}, only=pid
        )


@dataclass(frozen=True)
class DirtyEviction(Checkpoint):
    """In place of the background writer's round, a backend writes the buffers that it takes."""

    kind: str = "bgwriter"

    @property
    def counted_processes(self) -> tuple[str, ...]:
        return ()

    def code_paths(self) -> tuple[str, ...]:
        return ("evict-dirty",)

    def in_words(self) -> str:
        return f"pg_prewarm() takes buffers from a pool of which {2 * self.rows:,} are dirty."

    def execute(self, server: Server) -> None:
        """Once round the pool, so that a build which writes early does not seem to write more."""
        for _ in range(3):
            buffers.evict(server, TABLES[2:])
            self._read_last_table(server, self.rows)

    def run(self, server: Server) -> Sample:
        started = time.perf_counter()
        self.execute(server)
        return Sample(cost=time.perf_counter() - started)


def _lock_rows(server: Server, tables: tuple[str, ...], chosen: str) -> None:
    """A row lock dirties its page and changes no data."""
    locks = (f"SELECT count(*) FROM (SELECT FROM {t} WHERE {chosen} FOR UPDATE)" for t in tables)
    server.sql("; ".join(locks).encode())
