"""One SQL statement, timed from a known cache state, with its plan, reads and answer checked."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..builds.build import digest_of
from ..servers import statistics
from ..servers.base import Server
from ..servers.local import as_local
from ..servers.tables import user_tables, with_partitions
from ..system.errors import PgaioError, Unavailable, Undecided
from ..system.workspace import NEVER_INLINE, filesystem
from .base import Dataset, Sample
from .cached import Cached


@dataclass(frozen=True, kw_only=True)
class Reader(Cached):
    """What all single-statement workloads share."""

    goes_async: bool | None = None
    """Whether io_uring must, or must not, hand the reads to kernel threads."""

    def statement(self) -> str:
        raise NotImplementedError

    def tables(self) -> tuple[str, ...]:
        raise NotImplementedError

    def tables_on(self, server: Server) -> tuple[str, ...]:
        """The tables that hold the rows, which only the server may know."""
        return self.tables()

    def plan_node(self) -> str | None:
        return None

    def session_settings(self) -> dict[str, str]:
        """Planner settings. They are set in the session, so a managed server takes them too."""
        return {}

    def min_bytes(self) -> float:
        """The least that it reads when nothing is in shared buffers."""
        return 0

    def answer(self, rows: list[tuple[Any, ...]]) -> str | None:
        return digest_of(sorted(map(repr, rows)))

    def answer_rows(self, server: Server) -> Iterator[str]:
        return map(repr, self.execute(server))

    def phases(self, rows: list[tuple[Any, ...]]) -> dict[str, float]:
        return {}

    def seconds(self) -> float:
        return self.dataset().megabytes / (800 if self.cache == "cold" else 2500)

    def plan(self, server: Server) -> str:
        if not self.plan_node():
            return ""
        rows = server.sql(f"EXPLAIN (COSTS OFF) {self.statement()}".encode())
        return "\n".join(line for (line,) in rows)

    def reset(self, server: Server) -> None:
        if self.goes_async is not None and server.owned:
            _require_inline_reads(as_local(server, "goes_async").data)
        self.set_cache(server, self.tables_on(server))
        serial = {} if server.owned else {"max_parallel_workers_per_gather": "0", "jit": "off"}
        wanted = serial | self.session_settings()
        server.sql(
            "SELECT set_config(unnest(%s::text[]), unnest(%s::text[]), false)",
            [list(wanted), list(wanted.values())],
        )
        # Counting and planning load catalogs now, so that the timed run reads only its tables.
        if server.owned and server.timed:
            statistics.reading(server)
        if (node := self.plan_node()) and node not in (plan := self.plan(server)):
            raise PgaioError(f"expected {node!r} in the plan, got:\n{plan}")

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        """The work that is measured, and nothing else."""
        return server.sql(self.statement().encode())

    def run(self, server: Server) -> Sample:
        tables = self.tables_on(server)
        blocks = statistics.table_blocks(server, tables)
        before = statistics.reading(server) if server.owned else None
        started = time.perf_counter()
        rows = self.execute(server)
        cost = time.perf_counter() - started
        after = statistics.table_blocks(server, tables)
        metrics = statistics.hit_ratios(blocks, after)
        if before:
            self._check_tables(blocks, after)
            metrics |= self._check_reads(server, statistics.since(server, before))
        return Sample(
            cost=cost, metrics=metrics, phases=self.phases(rows), answer=self.answer(rows)
        )

    def _check_tables(
        self, before: dict[str, statistics.Blocks], after: dict[str, statistics.Blocks]
    ) -> None:
        if after and after == before:
            raise PgaioError(
                f"the statement read nothing of {', '.join(after)}; it did not measure I/O"
            )
        if self.cache == "hot":
            for name, now in after.items():
                if missed := now.missed - before[name].missed:
                    raise PgaioError(
                        f"{missed:,} pages of {name} were not in shared buffers, so it was not "
                        "hot; raise shared_buffers with --pgaio-set"
                    )

    def _check_reads(self, server: Server, metrics: dict[str, float]) -> dict[str, float]:
        # In whole pages: of mixed data, a statement that needs one page may well find it.
        least = self.min_bytes() * (1 - self.in_buffers) // 8192 * 8192
        if (read := metrics["bytes read"]) < least:
            raise PgaioError(
                f"the statement read {read:,.0f} bytes, expected at least "
                f"{least:,.0f}; it did not measure I/O"
            )
        if server.setting("io_method") == "io_uring":
            metrics["async threads"] = threads = statistics.async_threads(server)
            if self.goes_async is not None and self.goes_async != (threads > 0):
                went = "went asynchronous" if threads else "stayed inline"
                raise Undecided(
                    f"the {self.label or 'scan'} side {went}, so the two sides do not straddle "
                    "this build's rule for IOSQE_ASYNC"
                )
        return metrics


def _require_inline_reads(data: Path) -> None:
    if (kind := filesystem(data)) in NEVER_INLINE:
        raise Unavailable(
            f"the data is on {kind}, where io_uring never reads inline; "
            "give --pgaio-datadir on a disk's own file system, such as a container's volume"
        )


@dataclass(frozen=True)
class Query(Reader):
    """Your own statement on your own data. If it writes, each run still starts from that data."""

    sql: str
    data: Dataset
    reads: tuple[str, ...] = ()
    """The tables that it reads; by default all. Their partitions, indexes and TOAST tables follow
    them into and out of the cache."""
    expect_plan: str | None = None
    same_answer: bool = True

    may_write = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.reads, str):
            raise PgaioError(f"reads must be a list of table names, got {self.reads!r}")

    def dataset(self) -> Dataset:
        return self.data

    def statement(self) -> str:
        return self.sql

    def tables(self) -> tuple[str, ...]:
        return tuple(self.reads)

    def tables_on(self, server: Server) -> tuple[str, ...]:
        return with_partitions(server, self.reads) if self.reads else user_tables(server)

    def plan_node(self) -> str | None:
        return self.expect_plan

    def min_bytes(self) -> float:
        return 8192

    def answer(self, rows: list[tuple[Any, ...]]) -> str | None:
        return super().answer(rows) if self.same_answer else None

    def reset(self, server: Server) -> None:
        server.restore_data()
        super().reset(server)
        server.watch_data()

    def run(self, server: Server) -> Sample:
        sample = super().run(server)
        server.check_data()
        return sample
