"""One SQL statement, timed from a known cache state, with its plan, reads and answer checked."""

import time
from dataclasses import dataclass
from typing import Any

from ..builds.build import digest_of
from ..errors import PgaioError, Undecided, unknown
from ..server import counters
from ..server.base import Server
from .base import Dataset, Sample, Workload

CACHE_STATES = ("cached", "cold")


@dataclass(frozen=True, kw_only=True)
class Reader(Workload):
    """What all single-statement workloads share."""

    cache: str = "cached"
    """`cached`: in the page cache but not in shared buffers. `cold`: in neither."""
    goes_async: bool | None = None
    """Whether io_uring must, or must not, hand the reads to kernel threads."""

    def __post_init__(self) -> None:
        if self.cache not in CACHE_STATES:
            raise unknown("cache state", self.cache, CACHE_STATES)

    def statement(self) -> str:
        raise NotImplementedError

    def tables(self) -> tuple[str, ...]:
        raise NotImplementedError

    def plan_node(self) -> str | None:
        return None

    def session_settings(self) -> dict[str, str]:
        """Planner settings. They are set in the session, so a managed server takes them too."""
        return {}

    def min_bytes(self) -> float:
        return 0

    def answer(self, rows: list[tuple[Any, ...]]) -> str | None:
        return digest_of(sorted(map(repr, rows)))

    def seconds(self) -> float:
        return self.dataset().megabytes / (2500 if self.cache == "cached" else 800)

    def plan(self, server: Server) -> str:
        if not self.plan_node():
            return ""
        rows = server.sql(f"EXPLAIN (COSTS OFF) {self.statement()}".encode())
        return "\n".join(line for (line,) in rows)

    def reset(self, server: Server) -> None:
        server.set_cache(self.cache, self.tables())
        serial = {} if server.owned else {"max_parallel_workers_per_gather": "0", "jit": "off"}
        wanted = serial | self.session_settings()
        server.sql(
            "SELECT set_config(unnest(%s::text[]), unnest(%s::text[]), false)",
            [list(wanted), list(wanted.values())],
        )
        # Counting and planning load catalogs now, so that the timed run reads only its tables.
        if server.owned:
            counters.reading(server)
        if (node := self.plan_node()) and node not in (plan := self.plan(server)):
            raise PgaioError(f"expected {node!r} in the plan, got:\n{plan}")

    def run(self, server: Server) -> Sample:
        blocks = counters.table_blocks(server, self.tables())
        before = counters.reading(server) if server.owned else None
        started = time.perf_counter()
        rows = server.sql(self.statement().encode())
        cost = time.perf_counter() - started
        after = counters.table_blocks(server, self.tables())
        metrics = counters.hit_ratios(blocks, after)
        if before:
            if after and after == blocks:
                raise PgaioError(
                    f"the statement read nothing of {', '.join(after)}; it did not measure I/O"
                )
            metrics |= self._check_reads(server, counters.since(server, before))
        return Sample(cost=cost, metrics=metrics, answer=self.answer(rows))

    def _check_reads(self, server: Server, metrics: dict[str, float]) -> dict[str, float]:
        if (read := metrics["bytes read"]) < self.min_bytes():
            raise PgaioError(
                f"the statement read {read:,.0f} bytes, expected at least "
                f"{self.min_bytes():,.0f}; it did not measure I/O"
            )
        if server.setting("io_method") == "io_uring":
            metrics["async threads"] = threads = counters.async_threads(server)
            if self.goes_async is not None and self.goes_async != (threads > 0):
                went = "went asynchronous" if threads else "stayed inline"
                raise Undecided(
                    f"the {self.label or 'scan'} side {went}, so this build's rule for "
                    "IOSQE_ASYNC is not 18's and the two sides do not straddle it"
                )
        return metrics


@dataclass(frozen=True)
class Query(Reader):
    """Your own statement on your own data. It must not change the data."""

    sql: str
    data: Dataset
    reads: tuple[str, ...]
    """The tables that it reads. Their indexes and TOAST tables follow them out of the cache."""
    expect_plan: str | None = None
    same_answer: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.reads, str) or not self.reads:
            raise PgaioError(f"reads must be a list of table names, got {self.reads!r}")

    def dataset(self) -> Dataset:
        return self.data

    def statement(self) -> str:
        return self.sql

    def tables(self) -> tuple[str, ...]:
        return tuple(self.reads)

    def plan_node(self) -> str | None:
        return self.expect_plan

    def min_bytes(self) -> float:
        return 8192

    def answer(self, rows: list[tuple[Any, ...]]) -> str | None:
        return super().answer(rows) if self.same_answer else None
