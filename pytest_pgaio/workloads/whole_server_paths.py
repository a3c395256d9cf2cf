"""Code paths beyond one backend's scan: other plans and indexes, writes, several processes."""

from dataclasses import dataclass, replace

from ..servers.base import Rows, Server
from .path_data import ONE_ROW_A_PAGE, PARTITIONS, SHORT_PAGES
from .statement import Statement, Writing


@dataclass(frozen=True)
class TwoSessions(Statement):
    """The second starts when the first does, and so meets the first one's reads in progress."""

    def reset(self, server: Server) -> None:
        server.sql("SELECT pg_advisory_unlock_all()")
        if "second" in server.pending:
            server.pending["second"].result()
        # Loads its catalogs. Its wait below must not end in a check for deadlocks.
        server.named_session("second").execute(f"SET deadlock_timeout = '1h'; {self.sql}".encode())
        super().reset(server)
        server.sql("SELECT pg_advisory_lock(1)")
        server.send("second", f"SELECT ({self.sql}) FROM pg_advisory_xact_lock(1)")
        server.wait_until("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")

    def execute(self, server: Server) -> Rows:
        first = server.sql(f"SELECT ({self.sql}) FROM pg_advisory_unlock(1)".encode())
        return first + server.pending["second"].result()


def fresh(definition: str, *more: str) -> tuple[str, ...]:
    """The statements that make the table `fresh` anew."""
    return ("DROP TABLE IF EXISTS fresh", f"CREATE TABLE fresh {definition}", *more)


def index_scan(kind: str, condition: str, plan: str) -> Statement:
    query = f"SELECT sum(b) FROM found_by_{kind} WHERE {condition}"
    return Statement(query, (f"found_by_{kind}",), 20, plan, node=f"{kind}_finder")


def _refilled(definition: str) -> Writing:
    """Rows are deleted, pruned by a scan and vacuumed. Then as many are inserted again."""
    rows = "INSERT INTO fresh SELECT a, repeat('x', 200) FROM points"
    emptying = ("DELETE FROM fresh WHERE a % 4 > 0", "SELECT count(*) FROM fresh", "VACUUM fresh")
    return Writing(f"{rows} WHERE a % 4 > 0", ("fresh",), before=fresh(definition, rows, *emptying))


_COUNT = "SELECT count(*) FROM short"
_INNER = Statement(
    "SELECT sum(b) FROM generate_series(1, 400, 4) i, LATERAL"
    " (SELECT b FROM short WHERE a BETWEEN i AND i + 2 OFFSET 0)",
    ("short",),
    300,
    "index",
)
_IN_BOX = "p <@ box '(0, 0), (1, 0.5)'"
_DEAD_ROWS = "BEGIN; UPDATE twice_indexed SET a = a + 1, b = b + 1 WHERE a % 50 = 0; ROLLBACK"
_WIDE_COPY = fresh(ONE_ROW_A_PAGE, "INSERT INTO fresh TABLE short")


PATHS: dict[str, Statement] = {
    "two-sessions": TwoSessions(_COUNT, ("short",), SHORT_PAGES, "seq"),
    "parallel-scan": Statement(
        _COUNT,
        ("short",),
        SHORT_PAGES,
        "seq",
        node="Parallel Seq Scan",
        session={
            "max_parallel_workers_per_gather": "1",
            "parallel_setup_cost": "0",
            "parallel_tuple_cost": "0",
            "cpu_tuple_cost": "1",
        },
    ),
    "nested-index": _INNER,
    "nested-bitmap": replace(_INNER, scan="bitmap"),
    "index-only": Statement(
        "SELECT count(a) FROM found_by_btree WHERE a > 0",
        ("found_by_btree",),
        70,
        "index",
        node="Index Only",
    ),
    "backward": Statement(
        "SELECT b FROM short ORDER BY a DESC OFFSET 399",
        ("short",),
        SHORT_PAGES,
        "index",
        node="Backward",
    ),
    "gist-scan": index_scan("gist", _IN_BOX, "index"),
    "spgist-scan": index_scan("spgist", _IN_BOX, "index"),
    "bloom-scan": replace(index_scan("bloom", "a = 7", "bitmap"), pages=10),
    "partitions": Statement("SELECT count(*) FROM parts", ("parts",), PARTITIONS, "seq"),
    # After a checkpoint, setting a page's first hint bit also logs the whole page.
    "hint-bits": Writing(
        "SELECT count(*) FROM fresh", ("fresh",), SHORT_PAGES, before=(*_WIDE_COPY, "CHECKPOINT")
    ),
    "create-index": Writing(
        "CREATE INDEX created ON points (b) WITH (fillfactor = 10)",
        ("points",),
        20,
        before=("DROP INDEX IF EXISTS created",),
    ),
    "create-table-as": Writing(
        "CREATE TABLE fresh WITH (fillfactor = 10) AS TABLE short",
        ("short",),
        SHORT_PAGES,
        before=("DROP TABLE IF EXISTS fresh",),
    ),
    # Whatever is not recorded as free, or not found again, makes the table or its index larger.
    "space-reuse": _refilled("(a int, pad text)"),
    "space-reuse-indexed": _refilled("(a int PRIMARY KEY, pad text)"),
    "vacuum-full": Writing("VACUUM FULL fresh", ("fresh",), SHORT_PAGES, before=_WIDE_COPY),
    "vacuum-parallel": Writing(
        "VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON, PARALLEL 1) twice_indexed",
        ("twice_indexed",),
        100,
        before=(_DEAD_ROWS,),
        session={"min_parallel_index_scan_size": "0"},
    ),
    "vacuum-failsafe": Writing(
        "VACUUM fresh",
        ("fresh",),
        SHORT_PAGES,
        before=(
            *_WIDE_COPY,
            # This makes the table older than vacuum_failsafe_age without using up transactions.
            "UPDATE pg_class SET relfrozenxid = (2^32 - 17e8)::int8::text::xid"
            " WHERE oid = 'fresh'::regclass",
        ),
    ),
}
