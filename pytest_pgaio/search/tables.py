"""The tables of the search's cases, as SQL. Most are made once, since callgrind is slow at it."""

from dataclasses import dataclass
from itertools import product

from ..workloads.steps import RawDataset
from .case import CHOICES, TIDY_ORDERS, UNTIDY_ORDERS, Case

OWN_NAME = "pgaio_case"
BUCKETS = 100
"""Indexes that know only equality go by the hundredth of the table that a row's key is in."""
_PAGES = {1: 400, 13: 250, 136: 100}
_MOST_OWN_ROWS = 1500
"""Of a table that is made under callgrind for each count."""
_UNTIDY_ROWS = 600
_KEY_COLUMNS = {1: ("a",), 2: ("in_hash", "a"), 3: ("in_hash", "in_brin", "a")}
_LAYOUTS = {1: (", pad char(500) DEFAULT ''", 10), 13: ("", 10), 136: ("", 100)}
_KEYS = {
    "ascending": "i",
    "descending": "{rows} - 1 - i",
    "nearly ascending": "(i + abs(hashint4(i) % {near})) % {rows}",
    "cyclic": "i % 10 * ({rows} / 10) + i / 10",
    "random": "abs(hashint4(i) % {rows})",
    "duplicate": "i % ({rows} / 8) * 8",
    "skewed": "CASE WHEN i % 8 = 0 THEN {rows} / 2 ELSE i END",
}
# Each has a column, an expression or a predicate of its own, so that a condition picks its index.
_INDEXES = {
    "btree": "({keys}) WITH (fillfactor = 30)",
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
    nulls: int = 0
    keys: int = 1

    @property
    def key_columns(self) -> tuple[str, ...]:
        return _KEY_COLUMNS[self.keys]

    @property
    def pages(self) -> int:
        return -(-self.rows // self.rows_a_page)

    def index_name(self, kind: str) -> str:
        return f"{self.name}_{kind}"

    def index_sql(self, kind: str) -> str:
        columns = _INDEXES[kind].format(keys=", ".join(self.key_columns))
        return f"CREATE INDEX {self.index_name(kind)} ON {self.name} USING {kind} {columns}"

    def rows_sql(self, count: int) -> str:
        key = _KEYS[self.order].format(rows=self.rows, near=5 * self.rows_a_page)
        bucket = f"a / {self.rows // BUCKETS}"
        # So in some rows only the last one or two of the key columns are NULL.
        a, in_brin, in_hash = (
            f"CASE WHEN i * 37 % 100 >= {int(share * self.nulls)} THEN {value} END"
            if self.nulls
            else value
            for share, value in ((1, "a"), (0.9, bucket), (0.8, bucket))
        )
        return (
            f"SELECT {a}, i, {in_hash}, {in_brin}, point({a}, 0)"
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
        *product(_PAGES, TIDY_ORDERS, ["no"]),
        *product(_PAGES, ["ascending", "random"], ["pruned", "vacuumed"]),
    ]
    return {
        (rows, order, dead): CaseTable(f"t{number}", rows, order, dead, rows * _PAGES[rows])
        for number, (rows, order, dead) in enumerate(kinds, 1)
    }


def _untidy_tables() -> dict[tuple[str, int, int], CaseTable]:
    kinds = product(UNTIDY_ORDERS, CHOICES["nulls"], CHOICES["keys"])
    return {
        (order, nulls, keys): CaseTable(
            f"u{number}", 136, order, "no", _UNTIDY_ROWS, ("btree",), nulls=nulls, keys=keys
        )
        for number, (order, nulls, keys) in enumerate(kinds, 1)
    }


_STANDING, _UNTIDY = _standing_tables(), _untidy_tables()
DATA = RawDataset(
    "\n".join(
        line for table in (*_STANDING.values(), *_UNTIDY.values()) for line in table.creation()
    ),
    name="search",
    megabytes=130,
)


def makes_table(case: Case) -> bool:
    """Whether none of those in `DATA` will do."""
    return case.writes or case.temporary or not _standing(case)


def table_of(case: Case, scale: int = 1, *, own: bool = False) -> CaseTable:
    """With `own`, it is never one of those in `DATA`."""
    standing = None if makes_table(case) else _standing(case)
    if standing and not own:
        return standing
    rows = min(_MOST_OWN_ROWS, case.rows_a_page * _PAGES[case.rows_a_page] // 2)
    rows = standing.rows if standing else _UNTIDY_ROWS if case.untidy else rows
    indexes = (case.index,) if case.index and case.statement != "create index" else ()
    layout = (case.rows_a_page, case.order, case.dead, rows * scale)
    return CaseTable(OWN_NAME, *layout, indexes, case.temporary, case.nulls, case.keys)


def _standing(case: Case) -> CaseTable | None:
    if not case.untidy:
        return _STANDING.get((case.rows_a_page, case.order, case.dead))
    return _UNTIDY[case.order, case.nulls, case.keys] if case.index in ("", "btree") else None
