"""VACUUM with dead rows to remove, which adds two read streams: the index, and the heap again."""

from dataclasses import dataclass

from ..errors import unknown
from ..server.base import Server
from .base import Dataset
from .query import Reader

KEYS = {"btree": "a", "gist": "p", "spgist": "p"}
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
        return Dataset(
            "CREATE TABLE vacuumed (a int, p point) WITH (fillfactor = 90);"
            " INSERT INTO vacuumed SELECT i, point(random(), random())"
            f" FROM generate_series(1, {ROWS}) i;"
            f" CREATE INDEX ON vacuumed USING {self.index} ({KEYS[self.index]})",
            name=f"dead_{self.index}",
            megabytes=10,
        )

    def statement(self) -> str:
        return "VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) vacuumed"

    def tables(self) -> tuple[str, ...]:
        return ("vacuumed",)

    def min_bytes(self) -> float:
        return 9 * 2**20

    def reset(self, server: Server) -> None:
        server.add_extension("pg_buffercache")
        # Loads the catalogs, whose reads would be a few percent of the count and vary.
        server.sql("VACUUM vacuumed")
        # Rolled back, so every page gets a dead row and every sample starts from the same data.
        server.sql(
            "BEGIN; UPDATE vacuumed SET a = a + 1, p = point(p[1], p[0]) WHERE a % 100 = 0;"
            " ROLLBACK"
        )
        server.sql(
            "SELECT pg_buffercache_evict(bufferid) FROM pg_buffercache WHERE relfilenode IN"
            " (SELECT relfilenode FROM pg_class WHERE starts_with(relname, 'vacuumed'))"
        )
        super().reset(server)
