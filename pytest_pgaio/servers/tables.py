"""Which tables a server holds, and whether a workload changes them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .base import Server
from .local import LocalServer

CHANGED = "changed"
"""A file beside a cluster's data, which says that no other sample may start from it."""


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
    rows = server.sql(
        "WITH RECURSIVE family (oid) AS (SELECT unnest(%s::regclass[])::oid"
        " UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)"
        " SELECT oid::regclass::text FROM family ORDER BY 1",
        [list(tables)],
    )
    return tuple(name for (name,) in rows)


@contextmanager
def noting_writes(server: Server) -> Iterator[None]:
    """No parser can tell what a function does, but any write takes a transaction id."""
    query = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = server.sql(query)
    yield
    if isinstance(server, LocalServer) and server.sql(query) != before:
        (server.folder / CHANGED).touch()
