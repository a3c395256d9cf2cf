"""The tables of the search's cases, as SQL. Most are made once, since callgrind is slow at it."""

from dataclasses import dataclass
from itertools import product

from ..workloads.steps import RawDataset
from .case import CHOICES, Case

OWN_NAME = "pgaio_case"
BUCKETS = 100
"""Indexes that know only equality go by the hundredth of the table that a row's key is in."""
_PAGES = {1: 400, 13: 250, 136: 100}
_MOST_OWN_ROWS = 1500
"""Of a table that is made under callgrind for each count."""
_LAYOUTS = {1: (", pad char(500) DEFAULT ''", 10), 13: ("", 10), 136: ("", 100)}
_KEYS = {
    "ascending": "i",
    "descending": "{rows} - 1 - i",
    "nearly ascending": "(i + abs(hashint4(i) % {near})) % {rows}",
    "cyclic": "i % 10 * ({rows} / 10) + i / 10",
    "random": "abs(hashint4(i) % {rows})",
    "duplicate": "i % ({rows} / 8) * 8",
}
# Each has a column, an expression or a predicate of its own, so that a condition picks its index.
_INDEXES = {
    "btree": "(a) WITH (fillfactor = 30)",
    "hash": "(in_hash)",
    "gist": "(p) WITH (fillfactor = 50) WHERE a >= 0",
    "spgist": "(p) WHERE b >= 0",
    "gin": "((ARRAY[in_hash]))",
    "brin": "(in_brin) WITH (pages_per_range = 2)",
    "bloom": "((in_brin + 0))",
}


@dataclass(frozen=True)
class CaseTable:
    name: str
    rows_a_page: int
    order: str
    dead: str
    rows: int
    indexes: tuple[str, ...] = tuple(_INDEXES)
    temporary: bool = False

    @property
    def pages(self) -> int:
        return -(-self.rows // self.rows_a_page)

    def index_name(self, kind: str) -> str:
        return f"{self.name}_{kind}"

    def index_sql(self, kind: str) -> str:
        return f"CREATE INDEX {self.index_name(kind)} ON {self.name} USING {kind} {_INDEXES[kind]}"

    def rows_sql(self, count: int) -> str:
        key = _KEYS[self.order].format(rows=self.rows, near=5 * self.rows_a_page)
        bucket = f"a / {self.rows // BUCKETS}"
        return (
            f"SELECT a, i, {bucket}, {bucket}, point(a, 0)"
            f" FROM generate_series(0, {count - 1}) i, LATERAL (SELECT {key}) key (a)"
        )

    def creation(self) -> list[str]:
        name, (pad, fill) = self.name, _LAYOUTS[self.rows_a_page]
        statements = [
            f"CREATE {'TEMPORARY ' if self.temporary else ''}TABLE {name}"
            f" (a int, b int, in_hash int2, in_brin int2, p point{pad})"
            f" WITH (fillfactor = {fill}, autovacuum_enabled = off)",
            f"INSERT INTO {name} {self.rows_sql(self.rows)}",
        ]
        if "bloom" in self.indexes:
            statements.append("CREATE EXTENSION IF NOT EXISTS bloom")
        statements += map(self.index_sql, self.indexes)
        # Every third row, and long runs of whole pages.
        delete = f"DELETE FROM {name} WHERE b % 3 = 1 OR b / {self.rows // 10} % 4 = 2"
        vacuum = f"VACUUM (FREEZE) {name}"
        return (
            statements
            + {
                "no": [vacuum],
                "vacuumed": [delete, vacuum],
                "fresh": [vacuum, delete],
                "pruned": [vacuum, delete, f"SELECT count(b) FROM {name}"],
            }[self.dead]
        )


def _standing_tables() -> dict[tuple[int, str, str], CaseTable]:
    kinds = [
        *product(_PAGES, CHOICES["order"], ["no"]),
        *product(_PAGES, ["ascending", "random"], ["pruned", "vacuumed"]),
    ]
    return {
        (rows, order, dead): CaseTable(f"t{number}", rows, order, dead, rows * _PAGES[rows])
        for number, (rows, order, dead) in enumerate(kinds, 1)
    }


_STANDING = _standing_tables()
DATA = RawDataset(
    "\n".join(statement for table in _STANDING.values() for statement in table.creation()),
    name="search",
    megabytes=130,
)


def makes_table(case: Case) -> bool:
    """Whether none of those in `DATA` will do."""
    standing = (case.rows_a_page, case.order, case.dead) in _STANDING
    return case.writes or case.temporary or not standing


def table_of(case: Case, scale: int = 1, *, own: bool = False) -> CaseTable:
    """With `own`, it is never one of those in `DATA`."""
    rows = case.rows_a_page * _PAGES[case.rows_a_page]
    if makes_table(case):
        rows = min(_MOST_OWN_ROWS, rows // 2)
    elif not own:
        return _STANDING[case.rows_a_page, case.order, case.dead]
    indexes = (case.index,) if case.index and case.statement != "create index" else ()
    return CaseTable(
        OWN_NAME, case.rows_a_page, case.order, case.dead, rows * scale, indexes, case.temporary
    )
