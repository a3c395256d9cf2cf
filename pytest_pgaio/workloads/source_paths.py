"""Code paths that join a run only when its patch changes their source files."""

from dataclasses import dataclass, replace

from ..servers import buffers
from ..servers.base import Server
from .dead_rows import KEYS
from .statement import ONE_ROW_A_PAGE, Statement
from .whole_server_paths import PAGES, Read, Write, fresh, index_scan

_ACCESS = "src/backend/access"
_SOURCES = {
    "btree": f"{_ACCESS}/nbtree/*",
    "bloom": "contrib/bloom/*",
    **{kind: f"{_ACCESS}/{kind}/*" for kind in ("gist", "spgist", "brin", "gin", "hash")},
}
_HEAP = (f"{_ACCESS}/heap/*", "src/backend/executor/nodeModifyTable.c")
_TEMPORARY_FILES = ("src/backend/storage/file/buffile.c", "src/backend/storage/file/fd.c")
_FROZEN = fresh(ONE_ROW_A_PAGE, "INSERT INTO fresh TABLE wide", "VACUUM (FREEZE) fresh")
_NEXT_WAL_FILE = ("SELECT pg_switch_wal()", "SELECT pg_logical_emit_message(true, '', '')")
_LITTLE_MEMORY = {"work_mem": "64kB"}
# Each point lies beyond all others, since GiST picks at random among pages that fit it.
_NEW_ROWS = "SELECT i, i, point(i, i) FROM generate_series(1, 400) i"

_SCANS = {
    "gin": index_scan("gin", "ARRAY[a] && ARRAY(SELECT generate_series(1, 3000, 10))", "bitmap"),
    "hash": index_scan("hash", "a = ANY(ARRAY(SELECT generate_series(1, 3000, 10)))", "bitmap"),
    "brin": replace(index_scan("brin", "a = 7", "bitmap"), pages=5),
}


@dataclass(frozen=True)
class OnlyWideCached(Write):
    """The statement goes through all buffers, so what earlier paths left there would show."""

    def evict(self, server: Server) -> None:
        buffers.evict(server, None)
        buffers.load(server, ("wide",), whole=True)


def _of_index(kind: str) -> dict[str, Statement]:
    create = f"CREATE INDEX ON fresh USING {kind} {KEYS[kind]}"
    if kind == "btree":  # Wide keys, so that pages split.
        create = "CREATE INDEX ON fresh ((lpad(b::text, 200)))"
    paths: dict[str, Statement] = {
        f"{kind}-build": Write(create, before=fresh("AS TABLE narrow LIMIT 1000")),
        f"{kind}-insert": Write(
            f"INSERT INTO fresh {_NEW_ROWS}", before=fresh("(LIKE narrow)", create)
        ),
        f"{kind}-shrink": Write(
            "VACUUM fresh",
            ("fresh",),
            before=fresh("AS TABLE narrow LIMIT 1000", create, "DELETE FROM fresh"),
        ),
    }
    if kind in _SCANS:
        paths[f"{kind}-scan"] = _SCANS[kind]
    return {name: replace(path, sources=(_SOURCES[kind],)) for name, path in paths.items()}


PATHS: dict[str, Statement] = {
    "wal-recycling": Write(
        "CHECKPOINT",
        before=("CHECKPOINT", *_NEXT_WAL_FILE, *_NEXT_WAL_FILE),
        processes=("checkpointer",),
        sources=(f"{_ACCESS}/transam/xlog.c",),
    ),
    "update": Write("UPDATE fresh SET b = b + 1", ("fresh",), PAGES, before=_FROZEN, sources=_HEAP),
    "delete": Write("DELETE FROM fresh", ("fresh",), PAGES, before=_FROZEN, sources=_HEAP),
    "prune": Write(
        "SELECT count(*) FROM fresh",
        ("fresh",),
        PAGES,
        before=(*_FROZEN, "UPDATE fresh SET b = b + 1"),
        sources=_HEAP,
    ),
    "free-space": Write(
        "INSERT INTO fresh TABLE wide",
        ("fresh",),
        before=(*_FROZEN, "DELETE FROM fresh WHERE b < 400", "VACUUM fresh"),
        sources=("src/backend/storage/freespace/*", f"{_ACCESS}/heap/hio.c"),
    ),
    "toast": Write(
        "INSERT INTO fresh SELECT repeat('x', 20000) FROM generate_series(1, 30);"
        " SELECT count(t || '') FROM fresh",
        before=fresh("(t text STORAGE EXTERNAL)"),
        sources=(f"{_ACCESS}/*/*toast*",),
    ),
    "vacuum-truncate": Write(
        "VACUUM fresh",
        ("fresh",),
        PAGES,
        before=(*_FROZEN, "DELETE FROM fresh"),
        sources=(f"{_ACCESS}/heap/vacuumlazy.c", "src/backend/catalog/storage.c"),
    ),
    "truncate": Write(
        "TRUNCATE fresh",
        before=_FROZEN,
        sources=("src/backend/catalog/storage.c", "src/backend/storage/smgr/*"),
    ),
    "cluster": Write(
        "CLUSTER fresh USING fresh_a",
        ("fresh",),
        PAGES,
        before=(*_FROZEN, "CREATE INDEX fresh_a ON fresh (a)"),
        sources=(
            "src/backend/commands/cluster.c",
            "src/backend/commands/repack*",
            f"{_ACCESS}/heap/rewriteheap.c",
            f"{_ACCESS}/heap/heapam_handler.c",
        ),
    ),
    "copy-to": Write(
        "DO $$ BEGIN EXECUTE format('COPY narrow (a, b) TO %L',"
        " current_setting('data_directory') || '/rows.tsv'); END $$",
        sources=("src/backend/commands/copyto.c",),
    ),
    "sort-on-disk": Read(
        "SELECT a FROM narrow ORDER BY b OFFSET 2999",
        ("narrow",),
        session=_LITTLE_MEMORY,
        sources=("src/backend/utils/sort/*", *_TEMPORARY_FILES),
    ),
    "hash-join-on-disk": Read(
        "SELECT count(*) FROM narrow x JOIN narrow y USING (b)",
        ("narrow",),
        node="Hash Join",
        session=_LITTLE_MEMORY | {"enable_mergejoin": "off", "hash_mem_multiplier": "1"},
        sources=("src/backend/executor/nodeHash*", *_TEMPORARY_FILES),
    ),
    "subtransactions": Write(
        "DO $$ BEGIN FOR i IN 1..100 LOOP BEGIN INSERT INTO fresh VALUES (i);"
        " PERFORM FROM fresh WHERE a = 1 FOR SHARE; EXCEPTION WHEN OTHERS THEN RAISE; END;"
        " END LOOP; END $$",
        before=fresh("(a int)"),
        sources=tuple(f"{_ACCESS}/transam/{name}.c" for name in ("slru", "subtrans", "clog")),
    ),
    "amcheck-btree": Read(
        "SELECT bt_index_check('btree_index')", ("by_btree",), 70, sources=("contrib/amcheck/*",)
    ),
    "autoprewarm-dump": OnlyWideCached(
        "SELECT autoprewarm_dump_now()", sources=("contrib/pg_prewarm/autoprewarm.c",)
    ),
    **{name: path for kind in KEYS for name, path in _of_index(kind).items()},
}
