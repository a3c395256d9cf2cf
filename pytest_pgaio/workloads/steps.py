"""A workload that is nothing but SQL text, so that psql can run it too."""

from dataclasses import dataclass
from typing import Any

from ..builds.build import digest_of
from ..servers.base import Server
from .base import Dataset, Workload
from .query import Reader

_EXTENSIONS = ("pg_buffercache", "pg_prewarm")


@dataclass(frozen=True)
class RawDataset(Dataset):
    """Statements, each on a line of its own. Nothing is vacuumed after them."""

    def create(self, server: Server) -> None:
        for extension in _EXTENSIONS:
            server.add_extension(extension)
        for statement in self.sql.splitlines():
            server.sql(statement.encode())


@dataclass(frozen=True)
class SqlSteps(Reader):
    """`before` arranges the data, the cache and the session for each run. `sql` is measured."""

    sql: str
    table: str
    before: tuple[str, ...] = ()
    explain: str = ""
    """The part of `sql` that has a plan."""
    data: Dataset = RawDataset("SELECT", name="extensions", megabytes=0)

    writes = True

    def dataset(self) -> Dataset:
        return self.data

    def statement(self) -> str:
        return self.sql

    def preparation(self) -> tuple[str, ...]:
        return self.before

    def tables(self) -> tuple[str, ...]:
        return (self.table,)

    def plan(self, server: Server) -> str:
        rows = server.sql(f"EXPLAIN (COSTS OFF) {self.explain}".encode()) if self.explain else []
        return "\n".join(line for (line,) in rows)

    def reset(self, server: Server) -> None:
        for statement in self.before:
            server.sql(statement.encode())

    def execute(self, server: Server) -> list[tuple[Any, ...]]:
        """The rows and the command tag of each of its statements."""
        cursor = server.cursor_over(self.sql.encode())
        rows: list[tuple[Any, ...]] = []
        while True:
            rows += cursor.fetchall() if cursor.description else []
            rows.append((cursor.statusmessage,))
            if not cursor.nextset():
                return rows

    def answer(self, rows: list[tuple[Any, ...]]) -> str:
        return digest_of(map(repr, rows))


@dataclass(frozen=True)
class ReadingSteps(SqlSteps):
    """They leave the data as they found it."""

    writes = False


@dataclass(frozen=True)
class CountedSteps(SqlSteps):
    """One of the search's cases, which follow each other on a warm server."""

    contents: str = ""
    """For steps that write: a query that shows what they have left."""

    rehearsed = False

    def can_follow(self, earlier: Workload) -> bool:
        return isinstance(earlier, CountedSteps)

    def left(self, server: Server) -> str:
        if not self.contents:
            return ""
        server.sql("RESET ALL")
        return repr(server.sql(self.contents.encode()))
