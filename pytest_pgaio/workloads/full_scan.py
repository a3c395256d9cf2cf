"""The five full scans of pgbench_accounts from the study of managed PostgreSQL."""

from dataclasses import dataclass

from ..system.errors import unknown
from .base import Dataset, pgbench_data, size
from .query import Reader

QUERIES = {
    "count": "SELECT count(*) FROM pgbench_accounts",
    "sum": "SELECT sum(abalance) FROM pgbench_accounts",
    "buckets": "SELECT aid % 1000, count(*), avg(abalance) FROM pgbench_accounts GROUP BY 1",
    "join": "SELECT count(*) FROM pgbench_accounts JOIN pgbench_branches USING (bid)",
    "positive": "SELECT count(*) FROM pgbench_accounts WHERE abalance > 0",
}


@dataclass(frozen=True)
class FullScan(Reader):
    query: str = "count"
    scale: int = size("full_scan_scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query not in QUERIES:
            raise unknown("full-scan query", self.query, QUERIES)

    def dataset(self) -> Dataset:
        return pgbench_data(self.scale)

    def server_settings(self) -> dict[str, str]:
        if self.cache in ("hot", "mixed"):
            return super().server_settings()
        return {"shared_buffers": "128MB"}

    def session_settings(self) -> dict[str, str]:
        return {
            "enable_indexscan": "off",
            "enable_indexonlyscan": "off",
            "enable_bitmapscan": "off",
        }

    def code_paths(self) -> tuple[str, ...]:
        # No path counts the hash tables of the other two.
        plain = self.query in ("count", "sum", "positive")
        return ("seq-narrow-cached", "seq-filter", "seq-wide-cached") if plain else ()

    def statement(self) -> str:
        return QUERIES[self.query]

    def tables(self) -> tuple[str, ...]:
        return ("pgbench_accounts", "pgbench_branches")

    def plan_node(self) -> str:
        return "Seq Scan on pgbench_accounts"

    def min_bytes(self) -> float:
        return self.scale * 12e6

    def seconds(self) -> float:
        return self.scale / 80
