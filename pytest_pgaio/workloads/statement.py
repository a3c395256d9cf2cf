"""One small statement for the exact gates.

Its reset undoes what earlier statements did to the cache, so one server can run many in turn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..servers import buffers
from ..servers.base import Server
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
ONE_ROW_A_PAGE = "(a int, b int, pad char(500)) WITH (fillfactor = 10)"

DATA = ContribDataset(
    # Wide rows show what a page costs, and narrow ones what a row does.
    f"CREATE TABLE wide {ONE_ROW_A_PAGE};"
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
    f" CREATE TABLE changed {ONE_ROW_A_PAGE};"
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
    node: str = ""
    """What the plan must show, if that is more than the kind of scan."""
    session: Mapping[str, str] = field(default_factory=dict)
    """Settings for the session."""

    @property
    def warms_up(self) -> bool:
        return self.cache == "hot"

    def counted_settings(self) -> dict[str, str]:
        # Evicting a table visits every buffer. These few also run out, so the clock sweep runs.
        return {"shared_buffers": "64MB"}

    def dataset(self) -> ContribDataset:
        return DATA

    def statement(self) -> str:
        return self.sql

    def preparation(self) -> tuple[str, ...]:
        return self.before

    def in_words(self) -> str:
        return f"It goes through {self.pages:,} pages or more." if self.pages else ""

    def tables(self) -> tuple[str, ...]:
        return self.reads

    def plan_node(self) -> str | None:
        return self.node or (PLANS[self.scan][0] if self.scan else None)

    def min_bytes(self) -> float:
        return 0.8 * self.pages * 8192

    def session_settings(self) -> dict[str, str]:
        plans = {
            setting: "on" if self.scan in ("", kind) else "off"
            for kind, (_, setting) in PLANS.items()
        }
        return {**plans, **self.session}

    def reset(self, server: Server) -> None:
        server.sql("RESET ALL")
        for extension in self.dataset().extensions:
            server.add_extension(extension)
        for statement in self.before:
            server.sql(statement.encode())
        self.evict(server)
        super().reset(server)

    def evict(self, server: Server) -> None:
        if self.cache != "hot":
            buffers.evict(server, self.reads)


@dataclass(frozen=True)
class Writing(Statement):
    """A statement that writes, or whose reset does."""

    writes = True

    def answer(self, rows: list[tuple[Any, ...]]) -> None:
        return None
