"""Code paths beyond one backend's scan: other plans and indexes, writes, several processes."""

from dataclasses import dataclass, replace

from ..servers.base import Rows, Server
from .contrib import ContribDataset
from .dead_rows import KEYS
from .statement import ONE_ROW_A_PAGE, Statement, Writing

PAGES = 400
ROWS = 3000
PARTITIONS = 50

DATA = ContribDataset(
    f"CREATE TABLE wide {ONE_ROW_A_PAGE};"
    " INSERT INTO wide SELECT row_number() OVER (ORDER BY random()), i, ''"
    f" FROM generate_series(1, {PAGES}) i ORDER BY i;"
    " CREATE INDEX wide_a ON wide (a); ALTER TABLE wide SET (parallel_workers = 1);"
    " CREATE TABLE narrow AS SELECT i AS a, hashint4(i) AS b, point(random(), random()) AS p"
    f" FROM generate_series(1, {ROWS}) i;"
    " CREATE TABLE twice_indexed WITH (fillfactor = 30) AS TABLE narrow;"
    " CREATE INDEX ON twice_indexed (a) WITH (fillfactor = 10);"
    " CREATE INDEX ON twice_indexed (b) WITH (fillfactor = 10);"
    " CREATE TABLE parts (LIKE wide) PARTITION BY HASH (a);"
    + "".join(
        f" CREATE TABLE part_{n} PARTITION OF parts"
        f" FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {n});"
        for n in range(PARTITIONS)
    )
    + " INSERT INTO parts TABLE wide;"
    + "".join(
        f" CREATE TABLE by_{kind} WITH (fillfactor = 30) AS TABLE narrow;"
        f" CREATE INDEX {kind}_index ON by_{kind} USING {kind} {key}"
        + (" WITH (fillfactor = 10);" if "WITH" not in key else ";")
        for kind, key in KEYS.items()
    ),
    name="server_paths",
    megabytes=16,
    extensions=("pg_buffercache", "pg_prewarm", "amcheck", "bloom"),
)


@dataclass(frozen=True)
class Read(Statement):
    def dataset(self) -> ContribDataset:
        return DATA


@dataclass(frozen=True)
class Write(Writing):
    def dataset(self) -> ContribDataset:
        return DATA


@dataclass(frozen=True)
class TwoSessions(Read):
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


def index_scan(kind: str, condition: str, plan: str) -> Read:
    query = f"SELECT sum(b) FROM by_{kind} WHERE {condition}"
    return Read(query, (f"by_{kind}",), 20, plan, node=f"{kind}_index")


_COUNT = "SELECT count(*) FROM wide"
_INNER = Read(
    "SELECT sum(b) FROM generate_series(1, 400, 4) i, LATERAL"
    " (SELECT b FROM wide WHERE a BETWEEN i AND i + 2 OFFSET 0)",
    ("wide",),
    300,
    "index",
)
_IN_BOX = "p <@ box '(0, 0), (1, 0.5)'"
_DEAD_ROWS = "BEGIN; UPDATE twice_indexed SET a = a + 1, b = b + 1 WHERE a % 50 = 0; ROLLBACK"
_WIDE_COPY = fresh(ONE_ROW_A_PAGE, "INSERT INTO fresh TABLE wide")

PATHS: dict[str, Statement] = {
    "two-sessions": TwoSessions(_COUNT, ("wide",), PAGES, "seq"),
    "parallel-scan": Read(
        _COUNT,
        ("wide",),
        PAGES,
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
    "index-only": Read(
        "SELECT count(a) FROM by_btree WHERE a > 0", ("by_btree",), 70, "index", node="Index Only"
    ),
    "backward": Read(
        "SELECT b FROM wide ORDER BY a DESC OFFSET 399", ("wide",), PAGES, "index", node="Backward"
    ),
    "gist-scan": index_scan("gist", _IN_BOX, "index"),
    "spgist-scan": index_scan("spgist", _IN_BOX, "index"),
    "bloom-scan": replace(index_scan("bloom", "a = 7", "bitmap"), pages=10),
    "partitions": Read("SELECT count(*) FROM parts", ("parts",), PARTITIONS, "seq"),
    # After a checkpoint, setting a page's first hint bit also logs the whole page.
    "hint-bits": Write(
        "SELECT count(*) FROM fresh", ("fresh",), PAGES, before=(*_WIDE_COPY, "CHECKPOINT")
    ),
    "create-index": Write(
        "CREATE INDEX created ON narrow (b) WITH (fillfactor = 10)",
        ("narrow",),
        20,
        before=("DROP INDEX IF EXISTS created",),
    ),
    "create-table-as": Write(
        "CREATE TABLE fresh WITH (fillfactor = 10) AS TABLE wide",
        ("wide",),
        PAGES,
        before=("DROP TABLE IF EXISTS fresh",),
    ),
    "vacuum-full": Write("VACUUM FULL fresh", ("fresh",), PAGES, before=_WIDE_COPY),
    "vacuum-parallel": Write(
        "VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON, PARALLEL 1) twice_indexed",
        ("twice_indexed",),
        100,
        before=(_DEAD_ROWS,),
        session={"min_parallel_index_scan_size": "0"},
    ),
    "vacuum-failsafe": Write(
        "VACUUM fresh",
        ("fresh",),
        PAGES,
        before=(
            *_WIDE_COPY,
            # This makes the table older than vacuum_failsafe_age without using up transactions.
            "UPDATE pg_class SET relfrozenxid = (2^32 - 17e8)::int8::text::xid"
            " WHERE oid = 'fresh'::regclass",
        ),
    ),
}
