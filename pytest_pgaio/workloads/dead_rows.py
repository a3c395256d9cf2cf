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
DATA = ContribDataset(
    "".join(
        f"CREATE TABLE vacuumed_{kind} (a int, p point) WITH (fillfactor = 90);"
        f" SELECT setseed(0.18); INSERT INTO vacuumed_{kind} SELECT i, point(random(), random())"
        f" FROM generate_series(1, {ROWS}) i; CREATE INDEX ON vacuumed_{kind} USING {kind} {key};"
        for kind, key in KEYS.items()
    ),
    name="dead_rows",
    megabytes=60,
    extensions=("bloom",),
)


@dataclass(frozen=True)
class DeadRowVacuum(Reader):
    index: str = "btree"

    writes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.index not in KEYS:
            raise unknown("kind of index", self.index, KEYS)

    @property
    def _table(self) -> str:
        return f"vacuumed_{self.index}"

    def dataset(self) -> Dataset:
        return DATA

    def seconds(self) -> float:
        return 0.01

    def code_paths(self) -> tuple[str, ...]:
        return (f"vacuum-{self.index}",)

    def statement(self) -> str:
        return f"VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) {self._table}"

    def preparation(self) -> tuple[str, ...]:
        return (
            # Loads the catalogs, whose reads would be a few percent of the count and vary.
            f"VACUUM {self._table}",
            # Rolled back, so every page gets a dead row and every sample starts from the same data.
            f"BEGIN; UPDATE {self._table} SET a = a + 1, p = point(p[1], p[0]) WHERE a % 100 = 0;"
            " ROLLBACK",
        )

    def tables(self) -> tuple[str, ...]:
        return (self._table,)

    def min_bytes(self) -> float:
        # BRIN points at no rows, so VACUUM has no second pass over the heap.
        return (4 if self.index == "brin" else 9) * 2**20

    def reset(self, server: Server) -> None:
        server.add_extension("bloom")
        for statement in self.preparation():
            server.sql(statement.encode())
        buffers.evict(server, self.tables())
        super().reset(server)
