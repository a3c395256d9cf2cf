"""One small statement for each code path that AIO patches touch, for the exact gates.

All share one data set, and each reset undoes what earlier statements did to the cache, so one
server can run any of them in turn.
"""

from dataclasses import dataclass, replace
from typing import Any

from ..servers import buffers
from ..servers.base import Server
from .base import Dataset, Workload
from .contrib import ContribDataset
from .dead_rows import KEYS
from .query import Reader
from .scan import PLANS

PAGES = 800
"""More than the rings of VACUUM and of bulk reads hold."""
BLANK_PAGES = 2100
"""Over a quarter of a counted server's shared buffers, so a scan of them goes through a ring."""
# A low fillfactor gives an index many pages and few entries, so reading outweighs the rest.
_SPARSE = dict.fromkeys(("btree", "gist", "spgist", "hash"), " WITH (fillfactor = 10)")
_INDEXES = {kind: key + _SPARSE.get(kind, "") for kind, key in KEYS.items()}
_ONE_ROW_A_PAGE = "(a int, b int, pad char(500)) WITH (fillfactor = 10)"

DATA = ContribDataset(
    # Wide rows show what a page costs, and narrow ones what a row does.
    f"CREATE TABLE wide {_ONE_ROW_A_PAGE};"
    " INSERT INTO wide SELECT row_number() OVER (ORDER BY random()), i, ''"
    f" FROM generate_series(1, {PAGES}) i ORDER BY i;"
    " CREATE INDEX ON wide (a);"
    # Pages that were never used have no checksum, which is two thirds of the cost of a miss.
    " CREATE TABLE blank (a int) WITH (vacuum_truncate = off);"
    # A large object is sparse, and its gaps are exported as zeros.
    f" SELECT lo_create(1); SELECT lo_put(1, {BLANK_PAGES} * 8192 - 1, decode('00', 'hex'));"
    " SELECT lo_export(1, pg_relation_filepath('blank')); SELECT lo_unlink(1);"
    " CREATE TABLE narrow AS SELECT i AS a, i AS b FROM generate_series(1, 30000) i;"
    " CREATE TABLE tiny AS SELECT i AS a FROM generate_series(1, 3) i;"
    f" CREATE TABLE changed {_ONE_ROW_A_PAGE};"
    " INSERT INTO changed SELECT i, i, '' FROM generate_series(1, 400) i;"
    " CREATE TABLE copied (a int, b int) WITH (fillfactor = 10);"
    " CREATE TABLE accounts (aid int PRIMARY KEY, abalance int, filler char(84));"
    " INSERT INTO accounts SELECT i, 0, '' FROM generate_series(1, 2000) i;"
    " CREATE TABLE tellers (tid int PRIMARY KEY, tbalance int);"
    " INSERT INTO tellers SELECT i, 0 FROM generate_series(1, 10) i;"
    " CREATE TABLE branches (bid int PRIMARY KEY, bbalance int);"
    " INSERT INTO branches VALUES (1, 0);"
    " CREATE TABLE history (tid int, bid int, aid int, delta int, mtime timestamp);"
    + "".join(
        f" CREATE TABLE by_{kind} (a int, p point) WITH (fillfactor = 30);"
        f" INSERT INTO by_{kind} SELECT i, point(random(), random())"
        " FROM generate_series(1, 5000) i;"
        f" CREATE INDEX {kind}_index ON by_{kind} USING {kind} {key};"
        for kind, key in _INDEXES.items()
    ),
    name="paths",
    megabytes=42,
    extensions=("pg_buffercache", "pg_prewarm", "amcheck", "pg_visibility", "pgstattuple", "bloom"),
)


@dataclass(frozen=True)
class Statement(Reader):
    sql: str
    reads: tuple[str, ...] = ()
    pages: int = 0
    """The least that it reads when nothing is in shared buffers."""
    scan: str = ""
    """The kind of scan that the plan is forced to."""
    before: tuple[str, ...] = ()
    """Statements that are part of the reset."""
    sources: tuple[str, ...] = ()
    """For a path outside `quick`: patterns of source files. A patch to one of them brings it in."""

    @property
    def warms_up(self) -> bool:
        return self.cache == "hot"

    def counted_settings(self) -> dict[str, str]:
        # Evicting a table visits every buffer. These few also run out, so the clock sweep runs.
        return {"shared_buffers": "64MB"}

    def dataset(self) -> Dataset:
        return DATA

    def statement(self) -> str:
        return self.sql

    def tables(self) -> tuple[str, ...]:
        return self.reads

    def plan_node(self) -> str | None:
        return PLANS[self.scan][0] if self.scan else None

    def min_bytes(self) -> float:
        return 0.8 * self.pages * 8192

    def session_settings(self) -> dict[str, str]:
        return {
            setting: "on" if self.scan in ("", kind) else "off"
            for kind, (_, setting) in PLANS.items()
        }

    def reset(self, server: Server) -> None:
        for extension in DATA.extensions:
            server.add_extension(extension)
        for statement in self.before:
            server.sql(statement.encode())
        self.evict(server)
        super().reset(server)

    def evict(self, server: Server) -> None:
        if self.cache != "hot":
            buffers.evict(server, self.reads)


@dataclass(frozen=True)
class Change(Statement):
    """A statement that writes, or whose reset does."""

    writes = True

    def answer(self, rows: list[tuple[Any, ...]]) -> None:
        return None


@dataclass(frozen=True)
class CreateDatabase(Change):
    def evict(self, server: Server) -> None:
        """The template's tables cannot be named from another database."""
        buffers.evict(server, None)


@dataclass(frozen=True)
class Connect(Statement):
    """The statement runs in a new backend, whose start is the point."""

    @property
    def warms_up(self) -> bool:
        return False

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        with server.connect() as connection:
            return connection.execute(self.sql.encode()).fetchall()


def _in_states(name: str, statement: Statement, *states: str) -> dict[str, Statement]:
    return {f"{name}-{state}": replace(statement, cache=state) for state in states}


def _dead_rows(table: str) -> tuple[str, ...]:
    """Rolled back, so that each run starts from the same rows."""
    # Each point lies beyond all others, since GiST picks at random among pages that fit it.
    update = f"UPDATE {table} SET a = a + 1, p = point(a, a) WHERE a % 50 = 0"
    return (f"BEGIN; {update}; ROLLBACK",)


_WIDE = Statement("SELECT count(*) FROM wide", ("wide",), PAGES, "seq")
# The scan hands up every row, and OFFSET is the cheapest thing to hand it to.
_NARROW = Statement("SELECT * FROM narrow OFFSET 29999", ("narrow",), 130, "seq")
_FILTER = replace(_NARROW, sql="SELECT b FROM narrow WHERE a > 0 OFFSET 29999", cache="hot")
_HALF = f"SELECT sum(b) FROM wide WHERE a <= {PAGES // 2}"
_BITMAP = Statement(_HALF, ("wide",), PAGES // 2, "bitmap")
_FIRST_ROW = Statement("SELECT b FROM wide LIMIT 1", ("wide",), 1, "seq")
_TPCB = (
    "BEGIN; UPDATE accounts SET abalance = abalance + 1 WHERE aid = 2000;"
    " SELECT abalance FROM accounts WHERE aid = 2000;"
    " UPDATE tellers SET tbalance = tbalance + 1 WHERE tid = 1;"
    " UPDATE branches SET bbalance = bbalance + 1 WHERE bid = 1;"
    " INSERT INTO history VALUES (1, 1, 2000, 1, '2000-01-01'); END"
)
# Or a short transaction would cross a page of the WAL in some runs and not in others.
_NEW_WAL_PAGE = (
    "SELECT pg_logical_emit_message(true, '',"
    " repeat('x', 8192 - ((pg_current_wal_insert_lsn() - '0/0') % 8192)::int))"
)

CODE_PATHS: dict[str, Statement] = {
    **_in_states("seq-wide", _WIDE, "hot", "cached", "mixed"),
    **_in_states("seq-narrow", _NARROW, "hot", "cached", "mixed"),
    "seq-filter": _FILTER,
    **_in_states("bitmap", _BITMAP, "hot", "cached", "mixed"),
    **_in_states("index", replace(_BITMAP, scan="index"), "hot", "cached"),
    # What a miss costs without its checksum: for each page, and then for each read.
    "blank-scan": Statement("SELECT count(*) FROM blank", ("blank",), BLANK_PAGES, "seq"),
    "blank-reads": Statement(
        "SET LOCAL io_combine_limit = 1; SELECT pg_prewarm('blank', last_block => 499)",
        ("blank",),
        500,
    ),
    "tid": Statement("SELECT count(*) FROM wide WHERE ctid < '(400,0)'", ("wide",), 400, "tid"),
    # The first begins and ends a stream for each scan, and the second resets one.
    "tiny-scans": Statement(
        "DO $$ BEGIN FOR i IN 1..200 LOOP PERFORM FROM tiny; END LOOP; END $$",
        ("tiny",),
        cache="hot",
    ),
    "tiny-rescans": Statement(
        "SELECT count((SELECT a FROM tiny WHERE a = i)) FROM generate_series(1, 1000) i",
        ("tiny",),
        scan="seq",
        cache="hot",
    ),
    **_in_states("first-row", _FIRST_ROW, "hot", "cached"),
    "temporary": Change(
        "SELECT count(*) FROM passing",
        pages=300,
        scan="seq",
        before=(
            "SET temp_buffers = '2MB'",
            "DROP TABLE IF EXISTS passing",
            f"CREATE TEMPORARY TABLE passing {_ONE_ROW_A_PAGE}",
            "INSERT INTO passing TABLE changed",
            "VACUUM (FREEZE) passing",
            # Writes out the pages that VACUUM dirtied.
            "SELECT count(*) FROM passing",
        ),
    ),
    "vacuum": Statement("VACUUM (DISABLE_PAGE_SKIPPING) wide", ("wide",), PAGES),
    **{
        f"vacuum-{kind}": Change(
            f"VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) by_{kind}",
            (f"by_{kind}",),
            100,
            before=_dead_rows(f"by_{kind}"),
        )
        for kind in _INDEXES
    },
    "analyze": Change("ANALYZE wide (b)", ("wide",), PAGES),
    "prewarm": Statement("SELECT pg_prewarm('wide')", ("wide",), PAGES),
    "amcheck": Statement("SELECT * FROM verify_heapam('wide')", ("wide",), PAGES),
    "visibility-map": Statement("SELECT count(*) FROM pg_visibility('wide')", ("wide",), PAGES),
    "visibility-check": Statement(
        "SELECT * FROM pg_check_frozen('wide')",
        ("wide",),
        PAGES,
        # The catalog pages that the function needs would count as reads in some runs.
        before=("SELECT * FROM pg_check_frozen('tiny')",),
    ),
    "pgstattuple": Change(
        "SELECT FROM pgstattuple('narrow'), pgstattuple_approx('changed'),"
        " pgstatindex('btree_index'), pgstathashindex('hash_index')",
        ("narrow", "changed", "by_btree", "by_hash"),
        800,
        # The estimate skips pages that are all-visible.
        before=("BEGIN; DELETE FROM changed; ROLLBACK", "SELECT count(*) FROM changed"),
    ),
    "create-database": CreateDatabase(
        "CREATE DATABASE created TEMPLATE template0 STRATEGY wal_log",
        pages=700,
        before=("DROP DATABASE IF EXISTS created",),
    ),
    # Enough rows to outweigh the first batch, whose cost moves with addresses in a hash table.
    "copy": Change(
        "COPY copied FROM 'rows.tsv'",
        before=(
            "TRUNCATE copied",
            "DO $$ BEGIN EXECUTE format('COPY (SELECT a, b FROM narrow LIMIT 20000) TO %L',"
            " current_setting('data_directory') || '/rows.tsv'); END $$",
        ),
    ),
    # The first transaction after a checkpoint also logs whole pages.
    "tpcb": Change(
        _TPCB, before=("VACUUM accounts, tellers, branches, history", _TPCB, _NEW_WAL_PAGE)
    ),
    "connect": Connect("SELECT 1", cache="hot"),
}

FIRST = (
    *("seq-wide-hot", "seq-wide-cached", "seq-wide-mixed", "seq-narrow-hot", "tiny-scans"),
    *("first-row-cached", "bitmap-cached", "blank-reads", "blank-scan", "bitmap-mixed"),
    *("index-cached", "tid", "temporary", "vacuum", "analyze", "prewarm", "tpcb", "connect"),
)
"""The paths that run before the others, so that a run which needs only these can stop there."""
SEQUENCES: list[list[Workload]] = [
    [CODE_PATHS[name] for name in dict.fromkeys((*FIRST, *CODE_PATHS))]
]
"""The workloads of one list share a server, and always run in this order.

Starting a server takes ten times as long as counting a path, and what ran before moves a count
by up to 0.3%.
"""
