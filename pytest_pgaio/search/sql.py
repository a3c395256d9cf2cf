"""A case as SQL: the workload that is counted, and the script for a reviewer."""

from ..servers.settings import Setup
from ..workloads.base import Dataset
from ..workloads.steps import CountedSteps, RawDataset, ReadingSteps, SqlSteps
from .case import BY_KEYS, Case
from .tables import BUCKETS, DATA, OWN_NAME, CaseTable, makes_table, table_of

LARGER = 20
"""How many times as large a table is when its case is timed."""
_RESCANNED_ROWS = 12_000
_SCANS = {
    "seqscan": ("seq", "sample"),
    "indexscan": ("index", "index-only"),
    "indexonlyscan": ("index-only",),
    "bitmapscan": ("bitmap",),
    "tidscan": ("tid",),
}
_PARALLEL = {
    "max_parallel_workers_per_gather": 1,
    "parallel_leader_participation": "off",
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
    "min_parallel_index_scan_size": 0,
    "debug_parallel_query": "on",
}


def setup_of(case: Case) -> Setup:
    return Setup(case.method, 2 if case.method == "worker" else None)


def server_settings(case: Case) -> dict[str, str]:
    return {"shared_buffers": "3MB" if case.small_buffers else "96MB", "temp_buffers": "800kB"}


def counted(case: Case) -> SqlSteps:
    """For a warm server, which holds most tables already."""
    steps = _steps(case, table_of(case), DATA, create=makes_table(case))
    return CountedSteps(**vars(steps), contents=contents(steps) if case.writes else "")


def standalone(case: Case, scale: int = 1) -> SqlSteps:
    """It makes its own table for each run."""
    return _steps(case, table_of(case, scale, own=True), SqlSteps.data, create=True)


def timed(case: Case) -> SqlSteps:
    table = table_of(case, LARGER, own=True)
    if case.writes or case.temporary or case.dead == "fresh":
        return standalone(case, LARGER)
    data = RawDataset("\n".join(table.creation()), name="case", megabytes=table.pages // 100)
    return _steps(case, table, data, create=False)


def script(case: Case, scale: int) -> str:
    """The very statements of the case, with the server's own figures around the last."""
    steps = standalone(case, scale)
    server = {"io_method": case.method, "max_connections": 12, **steps.settings}
    reads = "FROM pg_stat_io WHERE object <> 'wal'"
    lines = [
        f"-- {case}",
        "-- Run it on each build with psql, as a superuser, on a scratch server started with",
        "-- " + " ".join(f"-c {name}={value}" for name, value in server.items()),
        "CREATE EXTENSION IF NOT EXISTS pg_buffercache; CREATE EXTENSION IF NOT EXISTS pg_prewarm;",
        *(f"{statement};" for statement in steps.before),
        *([f"EXPLAIN (COSTS OFF) {steps.explain};"] if steps.explain else []),
        "SELECT pg_stat_force_next_flush() \\gset",
        f"SELECT sum(reads) AS reads, sum(read_bytes) AS bytes, sum(hits) AS hits {reads} \\gset",
        "\\timing on",
        f"{steps.sql};",
        "\\timing off",
        "SELECT pg_stat_force_next_flush() \\gset",
        "SELECT sum(reads) - :reads AS reads, sum(read_bytes) - :bytes AS bytes,"
        f" sum(hits) - :hits AS hits {reads};",
        *([f"{contents(steps)};"] if case.writes else []),
    ]
    return "\n".join(lines) + "\n"


def contents(steps: SqlSteps) -> str:
    """Shows what a statement that writes has left."""
    return f"SELECT count(*), sum(a), sum(b) FROM {steps.table}"


def _steps(case: Case, table: CaseTable, data: Dataset, *, create: bool) -> SqlSteps:
    before = [f"DROP TABLE IF EXISTS {table.name}", *table.creation()] if create else []
    before += _rows_to_copy(table) if case.statement == "copy" else []
    before += [*_cache_state(case, table), _session_settings(case)]
    sql, explain = _scanning(case, table) if case.scans else (_utility(case, table), "")
    steps = SqlSteps if create or case.statement == "analyze" else ReadingSteps
    return steps(sql, table.name, tuple(before), explain, data, settings=server_settings(case))


def _session_settings(case: Case) -> str:
    settings: dict[str, object] = {"synchronize_seqscans": "off"}
    if case.depth != Case.depth:
        settings |= {f"{kind}_io_concurrency": case.depth for kind in ("effective", "maintenance")}
    if case.combine != Case.combine:
        settings["io_combine_limit"] = case.combine
    if not case.scans:
        settings["max_parallel_maintenance_workers"] = 0
    else:
        settings |= {"jit": "off", "max_parallel_workers_per_gather": 0}
        off = [plan for plan, scans in _SCANS.items() if case.scan not in scans]
        off += ["hashjoin", "nestloop", "material"] if case.statement == "merge join" else []
        off += ["mergejoin", "nestloop"] if case.statement == "hash join" else []
        off += [] if case.statement == "sort" else ["sort"]
        settings |= {f"enable_{plan}": "off" for plan in off}
    if case.spills:
        settings |= {"work_mem": "'64kB'", "hash_mem_multiplier": 1}
    if case.statement == "parallel":
        settings |= _PARALLEL
    return "; ".join(f"SET {name} = {value}" for name, value in settings.items())


def _cache_state(case: Case, table: CaseTable) -> list[str]:
    if table.temporary:
        return []
    name, (hits, period) = table.name, case.hits
    relations = [name, *(table.index_name(kind) for kind in table.indexes if kind == case.index)]

    def for_each(function: str) -> str:
        return "SELECT " + ", ".join(f"{function}('{relation}')" for relation in relations)

    if hits == period:
        return [for_each("pg_prewarm")]
    statements = [for_each("pg_buffercache_evict_relation")]
    if hits:
        statements.append(
            f"SELECT sum(pg_prewarm('{name}', 'buffer', 'main', n, n + {hits - 1})) FROM"
            f" generate_series(0, pg_relation_size('{name}') / 8192 - {hits}, {period}) n"
        )
    return statements


def _scanning(case: Case, table: CaseTable) -> tuple[str, str]:
    """The statements, and the one with a plan."""
    if case.statement in BY_KEYS:
        query = _by_keys(case, table)
        return query, query
    name, where = table.name, _condition(case, table)
    if case.statement in ("update", "delete"):
        verb = (
            f"UPDATE {name} SET a = a + 1" if case.statement == "update" else f"DELETE FROM {name}"
        )
        return verb + where, verb + where
    column = "b"
    if case.scan == "index-only":
        column = "a" if case.index == "btree" else "p[0]"
    source = name + (" TABLESAMPLE SYSTEM (50) REPEATABLE (1)" if case.scan == "sample" else "")
    if case.statement == "merge join":
        keys = ", ".join(table.key_columns)
        column, source = f"other.{column}", f"{name} JOIN {name} other USING ({keys})"
    limit = f" LIMIT {case.limit}" if case.limit else ""
    rows = f"SELECT {column} AS x FROM {source}{where}{_order(case, table)}{limit}"
    # Which rows come first is up to the build, unless the order is asked for and has no ties.
    total = "count(x)" if case.limit or case.statement == "rescan" else "count(x), sum(x)"
    if case.statement == "cursor":
        return _cursor(case, table, rows), rows
    if case.statement == "rescan":
        reads_all = case.scan in ("seq", "sample") or case.index in ("brin", "bloom")
        each = table.rows * (1 if reads_all else case.percent / 100)
        if case.limit and case.scan != "bitmap" and (case.scan != "seq" or not where):
            each = min(each, case.limit)
        scale = table.rows // table_of(case).rows
        loops = round(max(2, min(100, _RESCANNED_ROWS / (each * (1 + 8 / case.rows_a_page)))))
        loops = loops * scale if each <= case.limit else loops
        query = (
            f"SELECT {total} FROM generate_series(1, {loops}) n, LATERAL ({rows} OFFSET n % 2) s"
        )
    else:
        query = f"SELECT {total} FROM ({rows}{' FOR UPDATE' if case.writes else ''}) s"
    return query, query


def _by_keys(case: Case, table: CaseTable) -> str:
    """To spill, its rows are made wide."""
    source, keys = table.name, table.key_columns
    if case.spills:
        source = f"(SELECT *, repeat('x', 200 + b % 2) AS wide FROM {source} OFFSET 0)"
    column, size = ("wide", "length") if case.spills else ("b", "abs")
    if case.statement == "group":
        groups = f"SELECT max({column}) AS x FROM {source} t GROUP BY {', '.join(keys)}"
        return f"SELECT count(*), sum({size}(x)) FROM ({groups}) s"
    if case.statement == "sort":
        order = ", ".join(f"{key} DESC" if case.backward else key for key in keys)
        rows = f"SELECT {column} AS x FROM {source} t ORDER BY {order} LIMIT {case.limit or 'ALL'}"
        return f"SELECT count(x) FROM ({rows} OFFSET 0) s"
    # A third of the rows find no partner.
    on = " AND ".join([*(f"l.{key} = r.{key}" for key in keys), "r.b % 3 > 0"])
    if case.join in ("semi", "anti"):
        exists = (
            f"{'NOT ' if case.join == 'anti' else ''}EXISTS (SELECT FROM {source} r WHERE {on})"
        )
        return f"SELECT count(*), sum(b) FROM {source} l WHERE {exists}"
    totals = f"count(*), sum({size}(l.{column})), sum({size}(r.{column}))"
    return f"SELECT {totals} FROM {source} l {case.join.upper()} JOIN {source} r ON {on}"


def _condition(case: Case, table: CaseTable) -> str:
    """It takes the middle of the table."""
    first = (BUCKETS - case.percent) // 2
    last, width = first + case.percent - 1, table.rows // BUCKETS
    low, high = first * width, (last + 1) * width - 1
    buckets = f"ARRAY(SELECT generate_series({first}, {last})::int2)"
    if case.scan == "tid":
        start, end = first * table.pages // BUCKETS, (last + 1) * table.pages // BUCKETS
        return f" WHERE ctid >= '({start},0)' AND ctid < '({end + 1},0)'"
    if case.scan in ("seq", "sample"):
        return "" if case.percent == 100 else f" WHERE a BETWEEN {low} AND {high}"
    step = max(3, (high - low) // 200)
    conditions = {
        "btree": f"a = ANY (ARRAY(SELECT generate_series({low}, {high}, {step})))"
        if case.key_list
        else f"a BETWEEN {low} AND {high}",
        "hash": f"in_hash = ANY ({buckets})" if case.scan == "bitmap" else f"in_hash = {first}",
        "gist": f"p <@ box '{low},0,{high},0' AND a >= 0",
        "spgist": f"p <@ box '{low},0,{high},0' AND b >= 0",
        "gin": f"ARRAY[in_hash] && {buckets}",
        "brin": f"in_brin BETWEEN {first} AND {last}",
        "bloom": f"in_brin + 0 = {first}",
    }
    return f" WHERE {conditions[case.index]}"


def _order(case: Case, table: CaseTable) -> str:
    if not case.backward or case.statement == "cursor":
        return ""
    keys = ", ".join(f"{column} DESC" for column in table.key_columns)
    return f" ORDER BY {keys}" if case.index == "btree" else " ORDER BY p <-> point '1e9,0'"


def _cursor(case: Case, table: CaseTable, rows: str) -> str:
    """To and fro, or with `backward` from the end to the start."""
    stride = max(2, table.rows * case.percent // 400)
    moves = [f"MOVE {2 * stride}", f"MOVE BACKWARD {stride}", "FETCH 2", f"MOVE {stride}"]
    if case.backward:
        moves = ["MOVE LAST", "FETCH BACKWARD 2", "MOVE BACKWARD ALL"]
    steps = [f"DECLARE c SCROLL CURSOR FOR {rows}", *(f"{move} IN c" for move in moves)]
    return "; ".join(["BEGIN", *steps, "COMMIT"])


def _utility(case: Case, table: CaseTable) -> str:
    name, columns = table.name, "(a, b, in_hash, in_brin, p)"
    if case.statement == "create index":
        index = table.index_sql(case.index)
        return f"CREATE EXTENSION IF NOT EXISTS bloom; {index}" if case.index == "bloom" else index
    return {
        "copy out": f"COPY {name} (a) TO '/dev/null'",
        "analyze": f"ANALYZE {name} (b)",
        "prewarm": f"SELECT pg_prewarm('{name}')",
        "insert": f"INSERT INTO {name} {table.rows_sql(table.rows // 2)}",
        "copy": f"COPY {name} {columns} FROM '{OWN_NAME}.tsv'",
        "vacuum": f"VACUUM (DISABLE_PAGE_SKIPPING, INDEX_CLEANUP ON) {name}",
        "cluster": f"CLUSTER {name} USING {table.index_name(case.index)}",
    }[case.statement]


def _rows_to_copy(table: CaseTable) -> list[str]:
    return [
        f"DO $$ BEGIN EXECUTE format('COPY (%s) TO %L', '{table.rows_sql(table.rows // 2)}',"
        f" current_setting('data_directory') || '/{OWN_NAME}.tsv'); END $$"
    ]
