"""The tables of the code paths. They are one data set, so that one server can count all paths."""

from .contrib import ContribDataset
from .dead_rows import KEYS

PAGES = 800
"""More than the rings of VACUUM and of bulk reads hold."""
BLANK_PAGES = 2100
"""Over a quarter of a counted server's shared buffers, so a scan of them goes through a ring."""
# A low fillfactor gives an index many pages and few entries, so reading outweighs the rest.
_SPARSE = dict.fromkeys(("btree", "gist", "spgist", "hash"), " WITH (fillfactor = 10)")
_INDEXES = {kind: key + _SPARSE.get(kind, "") for kind, key in KEYS.items()}
ONE_ROW_A_PAGE = "(a int, b int, pad char(500)) WITH (fillfactor = 10)"
SHORT_PAGES = 400
POINTS = 3000
PARTITIONS = 50

_FOR_READ_PATHS = (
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
    " DO $$ BEGIN EXECUTE format('COPY (SELECT a, b FROM narrow LIMIT 20000) TO %L',"
    " current_setting('data_directory') || '/rows.tsv'); END $$;"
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
    )
)
_FOR_OTHER_PATHS = (
    f"CREATE TABLE short {ONE_ROW_A_PAGE};"
    " INSERT INTO short SELECT row_number() OVER (ORDER BY random()), i, ''"
    f" FROM generate_series(1, {SHORT_PAGES}) i ORDER BY i;"
    " CREATE INDEX short_a ON short (a); ALTER TABLE short SET (parallel_workers = 1);"
    " CREATE TABLE points AS SELECT i AS a, hashint4(i) AS b, point(random(), random()) AS p"
    f" FROM generate_series(1, {POINTS}) i;"
    " CREATE TABLE twice_indexed WITH (fillfactor = 30) AS TABLE points;"
    " CREATE INDEX ON twice_indexed (a) WITH (fillfactor = 10);"
    " CREATE INDEX ON twice_indexed (b) WITH (fillfactor = 10);"
    " CREATE TABLE parts (LIKE short) PARTITION BY HASH (a);"
    + "".join(
        f" CREATE TABLE part_{n} PARTITION OF parts"
        f" FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {n});"
        for n in range(PARTITIONS)
    )
    + " INSERT INTO parts TABLE short;"
    + "".join(
        f" CREATE TABLE found_by_{kind} WITH (fillfactor = 30) AS TABLE points;"
        f" CREATE INDEX {kind}_finder ON found_by_{kind} USING {kind} {key}"
        + (" WITH (fillfactor = 10);" if "WITH" not in key else ";")
        for kind, key in KEYS.items()
    )
)
# A full page of a catalog's index is split by whichever path makes a table first, which costs that
# path 2%. These entries split all such pages, and leave room in them once they are vacuumed.
_ROOM_IN_CATALOGS = (
    " DO $$ BEGIN FOR i IN 1..100 LOOP"
    " CREATE TABLE fresh (a int PRIMARY KEY, b int, pad text); CREATE INDEX created ON fresh (b);"
    " CLUSTER fresh USING created; DROP TABLE fresh;"
    " END LOOP; END $$;"
)
DATA = ContribDataset(
    _FOR_READ_PATHS + _FOR_OTHER_PATHS + _ROOM_IN_CATALOGS,
    name="paths",
    megabytes=58,
    extensions=("pg_buffercache", "pg_prewarm", "amcheck", "pg_visibility", "pgstattuple", "bloom"),
)
