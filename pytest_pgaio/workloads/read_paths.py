"""The code paths of one backend that reads, which is what AIO patches touch first."""

from dataclasses import dataclass, replace
from typing import Any

from ..servers import buffers
from ..servers.base import Server
from .dead_rows import KEYS
from .path_data import BLANK_PAGES, ONE_ROW_A_PAGE, PAGES
from .statement import Statement, Writing


@dataclass(frozen=True)
class CreateDatabase(Writing):
    def evict(self, server: Server) -> None:
        """The template's tables cannot be named from another database."""
        buffers.evict(server, None)


@dataclass(frozen=True)
class Connect(Statement):
    """The statement runs in a new backend, whose start is the point."""

    def starts_backends(self) -> bool:
        return True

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

PATHS: dict[str, Statement] = {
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
    "temporary": Writing(
        "SELECT count(*) FROM passing",
        pages=300,
        scan="seq",
        before=(
            "SET temp_buffers = '2MB'",
            "DROP TABLE IF EXISTS passing",
            f"CREATE TEMPORARY TABLE passing {ONE_ROW_A_PAGE}",
            "INSERT INTO passing TABLE changed",
            "VACUUM (FREEZE) passing",
            # Writes out the pages that VACUUM dirtied.
            "SELECT count(*) FROM passing",
        ),
    ),
    "vacuum": Statement("VACUUM (DISABLE_PAGE_SKIPPING) wide", ("wide",), PAGES),
    **{
        f"vacuum-{kind}": Writing(
            f"VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) by_{kind}",
            (f"by_{kind}",),
            100,
            before=_dead_rows(f"by_{kind}"),
        )
        for kind in KEYS
    },
    "analyze": Writing("ANALYZE wide (b)", ("wide",), PAGES),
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
    "pgstattuple": Writing(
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
    "copy": Writing(
        "COPY copied FROM 'rows.tsv'",
        before=("TRUNCATE copied",),
    ),
    # The first transaction after a checkpoint also logs whole pages.
    "tpcb": Writing(
        _TPCB, before=("VACUUM accounts, tellers, branches, history", _TPCB, _NEW_WAL_PAGE)
    ),
    "connect": Connect("SELECT 1", cache="hot"),
}
