"""A range query with its plan forced to a sequential, bitmap, index or TID range scan."""

from dataclasses import dataclass

from ..system.errors import unknown
from .base import Dataset, Workload, size
from .query import Reader

ROWS_PER_PAGE = 15
PAGES_PER_MB = 128
DISTRIBUTIONS = {
    "uniform": "floor(random() * {rows})",
    "linear": "i",
    "cyclic": "i * 100 % {rows}",
}
PLANS = {
    "seq": ("Seq Scan", "enable_seqscan"),
    "bitmap": ("Bitmap Heap Scan", "enable_bitmapscan"),
    "index": ("Index Scan", "enable_indexscan"),
    "tid": ("Tid Range Scan", "enable_tidscan"),
}


def scan_data(megabytes: int, distribution: str = "uniform") -> Dataset:
    """Few rows to a page, so that reading costs more than executing does."""
    rows = megabytes * PAGES_PER_MB * ROWS_PER_PAGE
    return Dataset(
        "CREATE TABLE scanned (a bigint, b bigint, pad char(84)) WITH (fillfactor = 25);"
        f" INSERT INTO scanned SELECT {DISTRIBUTIONS[distribution].format(rows=rows)}, i, ''"
        f" FROM generate_series(0, {rows - 1}::bigint) i;"
        " CREATE INDEX scanned_a ON scanned (a)",
        name=f"{distribution}{megabytes}",
        megabytes=megabytes + megabytes // 20,
    )


@dataclass(frozen=True)
class Scan(Reader):
    kind: str = "seq"
    selectivity: float = 1
    """The percentage of rows that match."""
    distribution: str = "uniform"
    parallel: bool = False
    megabytes: int = size("scan_mb")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in PLANS:
            raise unknown("kind of scan", self.kind, PLANS)
        if self.distribution not in DISTRIBUTIONS:
            raise unknown("distribution", self.distribution, DISTRIBUTIONS)

    def dataset(self) -> Dataset:
        return scan_data(self.megabytes, self.distribution)

    def code_paths(self) -> tuple[str, ...]:
        if "debug_io_direct" in self.settings:
            return ()
        state = "cached" if self.cache == "cold" else self.cache
        paths = {
            "seq": (f"seq-wide-{state}", "blank-scan", "blank-reads"),
            "bitmap": (f"bitmap-{state}",),
            "index": ("index-hot" if state == "hot" else "index-cached",),
            "tid": ("tid",),
        }[self.kind]
        return (*paths, "parallel-scan") if self.parallel else paths

    def statement(self) -> str:
        return f"SELECT count(*), sum(b) FROM scanned WHERE {self._condition(self._matching())}"

    def cursor(self) -> tuple[str, int]:
        """The same scan as a query that can be stopped at any row, and about how many it has."""
        rows = self._rows() if self.kind in ("seq", "tid") else self._matching()
        return f"SELECT b FROM scanned WHERE {self._condition(rows)}", rows

    def tables(self) -> tuple[str, ...]:
        return ("scanned",)

    def plan_node(self) -> str:
        node = PLANS[self.kind][0]
        return f"Parallel {node}" if self.parallel else node

    def min_bytes(self) -> float:
        whole = self.megabytes * 2**20 * 0.9
        return whole if self.kind in ("seq", "tid") else max(8192, whole * self.selectivity / 200)

    def session_settings(self) -> dict[str, str]:
        planner = {setting: "off" for _, setting in PLANS.values()} | {PLANS[self.kind][1]: "on"}
        if self.parallel:
            planner |= {"max_parallel_workers_per_gather": "2", "parallel_setup_cost": "0"}
        return planner

    def with_more_work(self) -> Workload | None:
        return _OneWorker(**vars(self)) if self.parallel else None

    def _rows(self) -> int:
        return self.megabytes * PAGES_PER_MB * ROWS_PER_PAGE

    def _matching(self) -> int:
        return max(1, round(self._rows() * self.selectivity / 100))

    def _condition(self, below: int) -> str:
        return f"a < {below} AND ctid >= '(0,0)'" if self.kind == "tid" else f"a < {below}"


@dataclass(frozen=True)
class _OneWorker(Scan):
    """It reads all that two workers and their leader would have shared."""

    def session_settings(self) -> dict[str, str]:
        alone = {"max_parallel_workers_per_gather": "1", "parallel_leader_participation": "off"}
        return super().session_settings() | alone | {"debug_parallel_query": "on"}

    def plan_node(self) -> str:
        return "Gather"
