"""The data that checkpoints, recovery and standbys work on, and the WAL that they replay."""

from dataclasses import dataclass

from ..servers.base import Server
from ..system.errors import PgaioError
from .base import Dataset, Workload

TABLES = ("ledger_1", "ledger_2", "ledger_3")
FEWEST_PAGES = 600
_SUM = " || ".join(
    f"(SELECT count(*) || ':' || sum(hashint8(id * 1000::int8 + n)) || ' ' FROM {table})"
    for table in (*TABLES, "entries")
)


@dataclass(frozen=True, kw_only=True)
class OnLedgers(Workload):
    pages: int = 6000
    """Of three tables together, which have one row a page."""

    writes = True
    restores = True

    def __post_init__(self) -> None:
        if not isinstance(self.pages, int) or self.pages < FEWEST_PAGES:
            raise PgaioError(f"pages is {self.pages!r}; expected at least {FEWEST_PAGES}")

    @property
    def rows(self) -> int:
        """In each table."""
        return self.pages // len(TABLES)

    def dataset(self) -> Dataset:
        ledgers = "".join(
            f"CREATE TABLE {table} (id int PRIMARY KEY, n int, pad char(500))"
            f" WITH (fillfactor = 10); INSERT INTO {table} SELECT i, 0, ''"
            f" FROM generate_series(0, {self.rows - 1}) i; "
            for table in TABLES
        )
        return Dataset(
            f"{ledgers} CREATE TABLE entries (id int PRIMARY KEY, n int, pad char(500));"
            " CREATE TABLE committed (sum text)",
            name=f"ledgers{self.pages}",
            megabytes=self.pages // 110,
        )

    def server_settings(self) -> dict[str, str]:
        # The background writer would take an unknown share of the writes.
        return {"shared_buffers": f"{max(32, self.pages // 64)}MB", "bgwriter_lru_maxpages": "0"}

    def seconds(self) -> float:
        return self.pages / 6000

    def scratch_megabytes(self) -> int:
        return 100 + self.pages // 50

    def write_wal(self, server: Server) -> None:
        """A checkpoint, and then the same changes whatever the build's format of WAL."""
        updates = "".join(f"UPDATE {table} SET n = n + 1 WHERE id = i; " for table in TABLES)
        fill = "INSERT INTO entries SELECT i, 0, '' FROM generate_series({}, {}) i"
        for statement in (
            "TRUNCATE entries, committed",
            f"VACUUM {', '.join(TABLES)}",
            "CHECKPOINT",
            # In no order, so that replay gains from prefetching and not from read-ahead.
            "DO $$ DECLARE i int; BEGIN FOR i IN SELECT id"
            f" FROM generate_series(0, {self.rows - 1}) id ORDER BY md5(id::text)"
            f" LOOP {updates} END LOOP; END $$",
            # Pages are emptied and filled again. A standby's free space map has to follow that.
            fill.format(1, 2 * self.rows),
            "DELETE FROM entries WHERE id % 2 = 0",
            f"VACUUM entries, {TABLES[0]}",
            fill.format(2 * self.rows + 1, 3 * self.rows),
            "VACUUM entries",
            "CREATE TABLE dropped AS SELECT i FROM generate_series(1, 100) i",
            "DROP TABLE dropped",
            f"INSERT INTO committed SELECT {_SUM}",
        ):
            server.sql(statement.encode())

    def check_rows(self, server: Server, when: str) -> None:
        if server.sql(f"SELECT sum = {_SUM} FROM committed".encode()) != [(True,)]:
            raise PgaioError(f"{when}, the tables do not hold the rows that were committed")
