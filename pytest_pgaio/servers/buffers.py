"""Putting tables into shared buffers or out of them, and seeing what is there."""

from collections.abc import Sequence

from ..system.errors import Unavailable
from .base import Server
from .tables import family

MIXED_RUNS = (1, 3, 8, 20)
"""So many pages hit, then as many miss. The runs split reads, and the last outlasts a full one."""


def load(
    server: Server, tables: Sequence[str], *, whole: bool, most_pages: int | None = None
) -> None:
    """Read the tables into shared buffers: all of them, or half in the runs of `MIXED_RUNS`."""
    if not server.owned:
        raise Unavailable("the shared buffers of a server that we do not own cannot be arranged")
    server.add_extension("pg_prewarm")
    forks = server.sql(
        "SELECT oid, fork, pg_relation_size(oid, fork) / current_setting('block_size')::int"
        " FROM unnest(%s::oid[]) oid, unnest('{main,fsm,vm}'::text[]) fork",
        [family(server, tables)],
    )
    ranges = [
        (oid, fork, first, last)
        for oid, fork, pages in forks
        for first, last in _ranges(min(pages, most_pages or pages), whole=whole or fork != "main")
    ]
    _check_room(server, sum(last - first + 1 for *_, first, last in ranges))
    if ranges:
        server.sql(
            "SELECT sum(pg_prewarm(oid, 'buffer', fork, first, last)) FROM"
            " unnest(%s::oid[], %s::text[], %s::int8[], %s::int8[]) AS r (oid, fork, first, last)",
            [list(column) for column in zip(*ranges, strict=True)],
        )


def evict(server: Server, tables: Sequence[str] | None) -> None:
    """Drop the tables from shared buffers, or with None everything that is not pinned."""
    server.add_extension("pg_buffercache")
    oids = None if tables is None else family(server, tables)
    if not server.sql("SELECT to_regproc('pg_buffercache_evict_relation')")[0][0]:
        # 17 evicts one buffer at a time, which takes far longer.
        server.sql(
            "SELECT count(pg_buffercache_evict(bufferid)) FROM pg_buffercache WHERE %s"
            " OR relfilenode IN (SELECT pg_relation_filenode(unnest(%s::oid[])))",
            [oids is None, oids],
        )
    elif oids is None:
        server.sql("SELECT pg_buffercache_evict_all()")
    else:
        server.sql("SELECT pg_buffercache_evict_relation(unnest(%s::oid[]))", [oids])


def taken(server: Server, tables: Sequence[str]) -> int:
    """The buffers that hold pages of the tables."""
    server.add_extension("pg_buffercache")
    ((count,),) = server.sql(
        "SELECT count(*) FROM pg_buffercache"
        " WHERE relfilenode = ANY(ARRAY(SELECT pg_relation_filenode(unnest(%s::oid[]))))",
        [family(server, tables)],
    )
    return int(count)


def pinned(server: Server) -> int:
    """The pg_buffercache view would hide pages whose read has not finished; the summary has all."""
    return int(server.sql("SELECT buffers_pinned FROM pg_buffercache_summary()")[0][0])


def _ranges(pages: int, *, whole: bool) -> list[tuple[int, int]]:
    if whole:
        return [(0, pages - 1)] if pages else []
    ranges: list[tuple[int, int]] = []
    first = 0
    while first < pages:
        run = MIXED_RUNS[len(ranges) % len(MIXED_RUNS)]
        ranges.append((first, min(first + run, pages) - 1))
        first += 2 * run
    return ranges


def _check_room(server: Server, pages: int) -> None:
    ((room, needed),) = server.sql(
        "SELECT pg_size_bytes(current_setting('shared_buffers')) / size, pg_size_pretty(%s * size)"
        " FROM int8(current_setting('block_size')) size",
        [pages],
    )
    # The catalogs need a few buffers too.
    if pages > 0.95 * room:
        raise Unavailable(
            f"{needed} of data does not fit in shared_buffers={server.setting('shared_buffers')}; "
            "raise it with --pgaio-set"
        )
