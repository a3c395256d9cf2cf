"""Which tables a server holds, and whether a workload changes them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .base import Server

_WITH_PARTS = (
    "WITH RECURSIVE parts (oid) AS (SELECT unnest(%s::regclass[])::oid"
    " UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid)"
)


def user_tables(server: Server) -> tuple[str, ...]:
    """Those of every schema. On a server that we do not own, only those of our schema."""
    rows = server.sql(
        "SELECT class.oid::regclass::text FROM pg_class class"
        " JOIN pg_namespace schema ON schema.oid = relnamespace"
        " WHERE relkind IN ('r', 'm', 'p') AND nspname !~ '^(pg_|information_schema$)'"
        " AND (%s OR nspname = current_schema()) ORDER BY 1",
        [server.owned],
    )
    return tuple(name for (name,) in rows)


def with_partitions(server: Server, tables: Sequence[str]) -> tuple[str, ...]:
    """The tables, with their partitions and the tables that inherit from them, at any depth."""
    query = f"{_WITH_PARTS} SELECT oid::regclass::text FROM parts ORDER BY 1"
    return tuple(name for (name,) in server.sql(query, [list(tables)]))


def family(server: Server, tables: Sequence[str]) -> list[int]:
    """The relations that store the tables: also their partitions, indexes and TOAST tables."""
    if (known := server.families.get(tuple(tables))) is not None:
        return known
    rows = server.sql(
        f"{_WITH_PARTS},"
        " heaps AS (TABLE parts UNION SELECT reltoastrelid FROM pg_class JOIN parts USING (oid))"
        " SELECT oid FROM pg_class WHERE relfilenode <> 0 AND oid IN"
        " (TABLE heaps UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE heaps))"
        " ORDER BY oid",
        [list(tables)],
    )
    return [oid for (oid,) in rows]


@contextmanager
def noting_writes(server: Server) -> Iterator[None]:
    server.watch_data()
    yield
    server.check_data()
