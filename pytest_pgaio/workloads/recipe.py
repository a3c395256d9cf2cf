"""A workload for someone who does not have this tool: in words, and as a script for psql."""

import re
import shlex
from collections.abc import Iterator, Sequence

from psycopg.sql import quote

from ..record.gate import Recipe
from ..servers.buffers import MIXED_RUNS
from ..servers.scripts import SEED
from .base import Workload
from .dataset import Dataset
from .query import Reader

_CACHE_STATES = {
    "hot": "in shared buffers",
    "mixed": "half in shared buffers and half in the page cache",
    "cached": "in the page cache only",
    "cold": "in no cache",
}
_CONNECTION = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGDATABASE": "DBNAME"}


def recipe_of(workload: Workload) -> Recipe:
    data, text, sql = workload.dataset(), workload.in_words(), workload.statement()
    before = [*workload.preparation()]
    if isinstance(workload, Reader):
        tables = ", ".join(workload.tables())
        if tables:
            text = f"{text} It starts with {tables} {_CACHE_STATES[workload.cache]}.".strip()
        session = workload.session_settings().items()
        before += [f"SET {name} = {quote(value)}" for name, value in session]
        before += _arranging(workload.tables(), workload.cache)
    setup = [*_loading(data), *map(for_psql, before)]
    return Recipe(
        text=text,
        sql=sql,
        megabytes=data.megabytes,
        processes=list(workload.counted_processes),
        setup="\n".join(setup),
        work=for_psql(sql) if sql else "",
    )


def for_psql(query: str) -> str:
    """Statements that were sent together share a transaction, and psql would part them."""
    query = query.strip().removesuffix(";")
    as_it_is = ";" not in query and "--" not in query
    return f"{query};" if as_it_is else f"SELECT {quote(query)} \\gexec"


def _loading(data: Dataset) -> Iterator[str]:
    yield from (f"CREATE EXTENSION {name};" for name in getattr(data, "extensions", ()))
    yield f"{SEED};"
    if data.pgbench_scale:
        yield from (f"\\setenv {theirs} :{ours}" for theirs, ours in _CONNECTION.items())
        yield f"\\! {shlex.join(['pgbench', '-iq', f'-s{data.pgbench_scale}', *data.init])}"
    yield from (f"\\set {name} {_argument(value)}" for name, value in data.variables)
    yield from (f"\\i {_argument(str(script.path))}" for script in data.scripts)
    if data.sql:
        yield f"{_one_a_line(data.sql)}\n;"
    for name in ("pg_buffercache", "pg_prewarm"):
        yield f"CREATE EXTENSION IF NOT EXISTS {name};"
    yield "VACUUM (FREEZE, ANALYZE);"


def _one_a_line(sql: str) -> str:
    """Only where plain literals are all that could hold a semicolon, as in the suite's data."""
    if re.search(r'[\n"\\]|\$\w|--|/\*', sql):
        return sql
    return re.sub(r"('[^']*'|\$\$.*?\$\$)|; ?", lambda match: match[1] or ";\n", sql)


def _arranging(tables: Sequence[str], cache: str) -> Iterator[str]:
    yield (
        "SELECT count(pg_buffercache_evict_relation(oid)) FROM pg_class\n"
        "  WHERE oid >= 16384 AND relkind IN ('r', 'i') AND relpersistence <> 't'"
    )
    if cache not in ("hot", "mixed"):
        return
    names = f"ANY(ARRAY[{', '.join(map(quote, tables))}]::regclass[])"
    runs = "".join("1" * pages + "0" * pages for pages in MIXED_RUNS)
    chosen = f"substr('{runs}', page % {len(runs)} + 1, 1) = '1'"
    yield (
        "SELECT count(pg_prewarm(c.oid, 'buffer', 'main', page, page))\n"
        "  FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid,\n"
        "    generate_series(0, (pg_relation_size(c.oid) / 8192)::int - 1) page\n"
        f"  WHERE {f'coalesce(indrelid, c.oid) = {names}' if tables else 'c.oid >= 16384'}"
        + (f"\n  AND {chosen}" if cache == "mixed" else "")
    )


def _argument(text: str) -> str:
    """For one of psql's own commands."""
    return "'" + text.translate(str.maketrans({"'": "''", "\\": "\\\\", "\n": "\\n"})) + "'"
