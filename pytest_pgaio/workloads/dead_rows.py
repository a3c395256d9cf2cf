"""VACUUM with dead rows to remove, which adds two read streams: the index, and the heap again."""

from dataclasses import dataclass

from ..servers import buffers
from ..servers.base import Server
from ..system.errors import unknown
from .base import Dataset
from .contrib import ContribDataset
from .query import Reader

KEYS = {
    "btree": "(a)",
    "gist": "(p)",
    "spgist": "(p)",
    # Large summaries of single pages, or the whole index would be one read.
    "brin": "(a int4_bloom_ops(n_distinct_per_range = 290, false_positive_rate = 0.0001))"
    " WITH (pages_per_range = 1)",
    "gin": "((ARRAY[a])) WITH (fastupdate = off)",
    "hash": "(a)",
    "bloom": "(a) WITH (length = 256)",
}
ROWS = 80_000
"""The heap is then twice the size of VACUUM's ring of buffers, so the second pass reads it too."""


@dataclass(frozen=True)
class DeadRowVacuum(Reader):
    index: str = "btree"

    writes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.index not in KEYS:
            raise unknown("kind of index", self.index, KEYS)

    def dataset(self) -> Dataset:
        return ContribDataset(
            "CREATE TABLE vacuumed (a int, p point) WITH (fillfactor = 90);"
            " INSERT INTO vacuumed SELECT i, point(random(), random())"
            f" FROM generate_series(1, {ROWS}) i;"
            f" CREATE INDEX ON vacuumed USING {self.index} {KEYS[self.index]}",
            name=f"dead_{self.index}",
            megabytes=10,
            extensions=("bloom",) if self.index == "bloom" else (),
        )

    def code_paths(self) -> tuple[str, ...]:
        return (f"vacuum-{self.index}",)

    def statement(self) -> str:
        return "VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) vacuumed"

    def preparation(self) -> tuple[str, ...]:
        return (
            # Loads the catalogs, whose reads would be a few percent of the count and vary.
            "VACUUM vacuumed",
            # Rolled back, so every page gets a dead row and every sample starts from the same data.
            "BEGIN; UPDATE vacuumed SET a = a + 1, p = point(p[1], p[0]) WHERE a % 100 = 0;"
            " ROLLBACK",
        )

    def tables(self) -> tuple[str, ...]:
        return ("vacuumed",)

    def min_bytes(self) -> float:
        # BRIN points at no rows, so VACUUM has no second pass over the heap.
        return (4 if self.index == "brin" else 9) * 2**20

    def reset(self, server: Server) -> None:
        server.add_extension("pg_buffercache")
        if self.index == "bloom":
            server.add_extension("bloom")
        for statement in self.preparation():
            server.sql(statement.encode())
        buffers.evict(server, self.tables())
        super().reset(server)
