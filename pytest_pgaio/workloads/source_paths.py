"""Code paths that join a run only when its patch changes their source files."""

from dataclasses import replace

from .dead_rows import KEYS
from .lifecycle import AUTOPREWARM
from .path_data import ONE_ROW_A_PAGE, SHORT_PAGES
from .statement import Statement, Writing
from .whole_server_paths import fresh, index_scan

_ACCESS = "src/backend/access"
_SOURCES = {
    "btree": f"{_ACCESS}/nbtree/*",
    "bloom": "contrib/bloom/*",
    **{kind: f"{_ACCESS}/{kind}/*" for kind in ("gist", "spgist", "brin", "gin", "hash")},
}
_HEAP = (f"{_ACCESS}/heap/*", "src/backend/executor/nodeModifyTable.c")
_TEMPORARY_FILES = ("src/backend/storage/file/buffile.c", "src/backend/storage/file/fd.c")
_FROZEN = fresh(ONE_ROW_A_PAGE, "INSERT INTO fresh TABLE short", "VACUUM (FREEZE) fresh")
_NEXT_WAL_FILE = ("SELECT pg_switch_wal()", "SELECT pg_logical_emit_message(true, '', '')")
_LITTLE_MEMORY = {"work_mem": "64kB"}
# Each point lies beyond all others, since GiST picks at random among pages that fit it.
_NEW_ROWS = "SELECT i, i, point(i, i) FROM generate_series(1, 400) i"

_SCANS = {
    "gin": index_scan("gin", "ARRAY[a] && ARRAY(SELECT generate_series(1, 3000, 10))", "bitmap"),
    "hash": index_scan("hash", "a = ANY(ARRAY(SELECT generate_series(1, 3000, 10)))", "bitmap"),
    "brin": replace(index_scan("brin", "a = 7", "bitmap"), pages=5),
}


def _of_index(kind: str) -> dict[str, Statement]:
    create = f"CREATE INDEX ON fresh USING {kind} {KEYS[kind]}"
    if kind == "btree":  # Wide keys, so that pages split.
        create = "CREATE INDEX ON fresh ((lpad(b::text, 200)))"
    paths: dict[str, Statement] = {
        f"{kind}-build": Writing(create, before=fresh("AS TABLE points LIMIT 1000")),
        f"{kind}-insert": Writing(
            f"INSERT INTO fresh {_NEW_ROWS}", before=fresh("(LIKE points)", create)
        ),
        f"{kind}-shrink": Writing(
            "VACUUM fresh",
            ("fresh",),
            before=fresh("AS TABLE points LIMIT 1000", create, "DELETE FROM fresh"),
        ),
    }
    if kind in _SCANS:
        paths[f"{kind}-scan"] = _SCANS[kind]
    return {name: replace(path, sources=(_SOURCES[kind],)) for name, path in paths.items()}


PATHS: dict[str, Statement] = {
    "wal-recycling": Writing(
        "CHECKPOINT",
        before=("CHECKPOINT", *_NEXT_WAL_FILE, *_NEXT_WAL_FILE),
        processes=("checkpointer",),
        sources=(f"{_ACCESS}/transam/xlog.c",),
    ),
    "update": Writing(
        "UPDATE fresh SET b = b + 1", ("fresh",), SHORT_PAGES, before=_FROZEN, sources=_HEAP
    ),
    "delete": Writing("DELETE FROM fresh", ("fresh",), SHORT_PAGES, before=_FROZEN, sources=_HEAP),
    "prune": Writing(
        "SELECT count(*) FROM fresh",
        ("fresh",),
        SHORT_PAGES,
        before=(*_FROZEN, "UPDATE fresh SET b = b + 1"),
        sources=_HEAP,
    ),
    "free-space": Writing(
        "INSERT INTO fresh TABLE short",
        ("fresh",),
        before=(*_FROZEN, "DELETE FROM fresh WHERE b < 400", "VACUUM fresh"),
        sources=("src/backend/storage/freespace/*", f"{_ACCESS}/heap/hio.c"),
    ),
    "toast": Writing(
        "INSERT INTO fresh SELECT repeat('x', 20000) FROM generate_series(1, 30);"
        " SELECT count(t || '') FROM fresh",
        before=fresh("(t text STORAGE EXTERNAL)"),
        sources=(f"{_ACCESS}/*/*toast*",),
    ),
    "vacuum-truncate": Writing(
        "VACUUM fresh",
        ("fresh",),
        SHORT_PAGES,
        before=(*_FROZEN, "DELETE FROM fresh"),
        sources=(f"{_ACCESS}/heap/vacuumlazy.c", "src/backend/catalog/storage.c"),
    ),
    "truncate": Writing(
        "TRUNCATE fresh",
        before=_FROZEN,
        follows_none=True,
        sources=("src/backend/catalog/storage.c", "src/backend/storage/smgr/*"),
    ),
    "cluster": Writing(
        "CLUSTER fresh USING fresh_a",
        ("fresh",),
        SHORT_PAGES,
        before=(*_FROZEN, "CREATE INDEX fresh_a ON fresh (a)"),
        sources=(
            "src/backend/commands/cluster.c",
            "src/backend/commands/repack*",
            f"{_ACCESS}/heap/rewriteheap.c",
            f"{_ACCESS}/heap/heapam_handler.c",
        ),
    ),
    "copy-to": Writing(
        "DO $$ BEGIN EXECUTE format('COPY points (a, b) TO %L',"
        " current_setting('data_directory') || '/copied.tsv'); END $$",
        sources=("src/backend/commands/copyto.c",),
    ),
    "sort-on-disk": Statement(
        "SELECT a FROM points ORDER BY b OFFSET 2999",
        ("points",),
        session=_LITTLE_MEMORY,
        sources=("src/backend/utils/sort/*", *_TEMPORARY_FILES),
    ),
    "hash-join-on-disk": Statement(
        "SELECT count(*) FROM points x JOIN points y USING (b)",
        ("points",),
        node="Hash Join",
        session=_LITTLE_MEMORY | {"enable_mergejoin": "off", "hash_mem_multiplier": "1"},
        sources=("src/backend/executor/nodeHash*", *_TEMPORARY_FILES),
    ),
    "subtransactions": Writing(
        "DO $$ BEGIN FOR i IN 1..100 LOOP BEGIN INSERT INTO fresh VALUES (i);"
        " PERFORM FROM fresh WHERE a = 1 FOR SHARE; EXCEPTION WHEN OTHERS THEN RAISE; END;"
        " END LOOP; END $$",
        before=fresh("(a int)"),
        sources=tuple(f"{_ACCESS}/transam/{name}.c" for name in ("slru", "subtrans", "clog")),
    ),
    "amcheck-btree": Statement(
        "SELECT bt_index_check('btree_finder')",
        ("found_by_btree",),
        70,
        sources=("contrib/amcheck/*",),
    ),
    "autoprewarm-dump": Writing(
        "SELECT autoprewarm_dump_now()", before=("SELECT pg_prewarm('short')",), sources=AUTOPREWARM
    ),
    **{name: path for kind in KEYS for name, path in _of_index(kind).items()},
}
