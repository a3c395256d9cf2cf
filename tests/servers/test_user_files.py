"""Scripts, dumps and configuration files, as users have them."""

import gzip
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from pytest_pgaio import Dataset, PgbenchScript, Query
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.servers.config_file import read_config
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.workloads.sql_file import SqlFile

SHOP = """
CREATE ROLE "Shop Owner"; CREATE ROLE clerk;
CREATE SCHEMA shop AUTHORIZATION "Shop Owner";
CREATE TABLE shop.orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE shop.old PARTITION OF shop.orders FOR VALUES FROM (0) TO (1000);
CREATE TABLE shop.new PARTITION OF shop.orders FOR VALUES FROM (1000) TO (9000);
INSERT INTO shop.orders SELECT i, 'café ' || i FROM generate_series(1, 3000) i;
ALTER TABLE shop.orders OWNER TO "Shop Owner";
GRANT SELECT ON shop.orders TO clerk;
CREATE POLICY own ON shop.orders TO clerk USING (true);
SELECT set_config('search_path', '', false);
"""
DUMPS = {
    "plain.sql": [],
    "clean.sql": ["--clean"],
    "create.sql": ["--create"],
    "latin.sql": ["--encoding=LATIN1"],
    "plain.sql.gz": ["--compress=gzip"],
    "custom.dump": ["--format=custom"],
    "archive.tar": ["--format=tar"],
    "folder": ["--format=directory"],
}


@pytest.fixture(scope="module")
def hosts(cache, stock):
    with ExitStack() as stack:
        yield Hosts(Options(), cache, stock, stack)


@pytest.fixture(scope="module")
def dumps(hosts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
        server.sql("CREATE DATABASE shop")
        with server.connect(dbname="shop") as connection:
            connection.execute(SHOP)
        command = [hosts.subject.bindir / "pg_dump", f"--host={server.address['host']}"]
        command += ["--port=5432", "--username=postgres", "shop"]
        for name, options in DUMPS.items():
            subprocess.run([*command, *options, f"--file={folder / name}"], check=True)
    return folder


@pytest.fixture
def server(hosts):
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as running:
        yield running


def write(folder, name, text, **how):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, **how)
    return folder / name


def sample(hosts, workload):
    return hosts.sample(Variant("a", "a", hosts.subject, Setup("sync"), workload, runs=2))


def check_shop(server):
    assert server.sql("SELECT count(*), min(note) FROM shop.orders") == [(3000, "café 1")]
    frozen = "SELECT relallfrozen = relpages, reltuples FROM pg_class WHERE relname = 'new'"
    assert server.sql(frozen) == [(True, 2001)]


@pytest.mark.parametrize("name", DUMPS)
def test_what_pg_dump_writes_is_loaded_frozen_and_analyzed(server, dumps, name):
    Dataset.from_file(dumps / name).create(server)
    check_shop(server)


def test_a_dump_that_powershell_saved_is_loaded(server, dumps, tmp_path):
    text = (dumps / "plain.sql").read_text()
    Dataset.from_file(write(tmp_path, "a.sql", text, encoding="utf-16", newline="\r\n")).create(
        server
    )
    check_shop(server)


@pytest.mark.parametrize("ending", ["", "VACUUM ANALYZE;"])
def test_sql_text_may_use_other_schemas_and_end_in_vacuum(server, ending):
    Dataset(SHOP + ending).create(server)
    check_shop(server)


def test_a_script_finds_its_files_and_a_change_in_them_is_new_data(server, tmp_path):
    script = write(tmp_path, "main.sql", "DROP TABLE t;\n\\ir parts/t.sql\nvacuum analyze;\n")
    write(tmp_path, "parts/t.sql", "create table t (a int);\n\\copy t from 'my rows.csv' csv\n")
    write(tmp_path, "my rows.csv", "1\n2\n")
    data = Dataset.from_file(script)
    data.create(server)
    assert server.sql("SELECT sum(a) FROM t") == [(3,)]
    write(tmp_path, "my rows.csv", "1\n3\n")
    assert Dataset.from_file(script).key != data.key


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\\echo hi\nSELECT 1;\nCREATE TABEL t ();", r"(?s)a.sql, line 3: syntax error"),
        (b"\\i missing.sql", "missing.sql: No such file"),
        (b"ALTER SYSTEM SET io_method = sync;", "sets io_method with ALTER SYSTEM"),
        (gzip.compress(b"SELECT 1;")[:-9], "a.sql is damaged"),
        (b"BEGIN; CREATE TABLE t ();", "made no table"),
        (b"PGDMP and then nothing", "(?s)cannot load a.sql: pg_restore"),
    ],
    ids=["syntax", "include", "alter system", "gzip", "no commit", "archive"],
)
def test_a_bad_script_is_named_with_its_fault(server, tmp_path, content, message):
    (tmp_path / "a.sql").write_bytes(content)
    with pytest.raises(PgaioError, match=message):
        Dataset.from_file(tmp_path / "a.sql").create(server)


@pytest.mark.parametrize("given", [Path("shop.sql"), "dumps/shop.dump"])
def test_a_path_in_place_of_sql_points_to_from_file(given):
    with pytest.raises(PgaioError, match=r"Dataset.from_file\("):
        Dataset(given)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has rights to give up")
def test_scripts_never_run_as_root(hosts, server, tmp_path):
    setup = "\\set uid `id -u`\nCREATE TABLE who AS SELECT :uid AS uid;"
    Dataset.from_file(write(tmp_path, "who.sql", setup)).create(server)
    assert server.sql("TABLE who") == [(hosts.workspace.owner[0],)]
    script = "\\setshell uid id -u\nSELECT 1 / (uid = :uid)::int FROM who;"
    assert PgbenchScript(write(tmp_path, "b.sql", script), Dataset(), transactions=1).run(server)


@pytest.mark.parametrize("reads", [["shop.orders"], []])
def test_a_partitioned_table_is_read_from_its_partitions(hosts, reads):
    query = Query("SELECT max(note) FROM shop.orders", Dataset(SHOP), reads, cache="cold")
    ratios = {name: value for name, value in sample(hosts, query).metrics.items() if "hit" in name}
    assert ratios == {"hit ratio of shop.old": 0, "hit ratio of shop.new": 0}


def test_a_pgbench_script_gives_each_statements_time(hosts, tmp_path):
    start = "select note from shop.orders where id"
    text = f"\\set id random(1, 3000)\n{start} = :id;\n{start} < :id;\n{start} = :id;\n"
    script = PgbenchScript(write(tmp_path, "a.sql", text), Dataset(SHOP), 2, transactions=20)
    taken = sample(hosts, script)
    assert list(taken.phases) == [f"{start} = :id", f"{start} < :id", f"{start} = :id #2"]
    assert sum(taken.phases.values()) * 1e3 == pytest.approx(
        taken.metrics["latency mean, ms"], rel=0.3
    )
    moved = PgbenchScript(write(tmp_path, "b.sql", text), Dataset(SHOP), 2, transactions=20)
    assert moved.parameters() == script.parameters()


def test_a_script_that_writes_always_starts_from_the_same_data(hosts, tmp_path):
    # A second run on the same data would break the primary key.
    path = write(tmp_path, "a.sql", "INSERT INTO shop.orders VALUES (5000);")
    insert = SqlFile.read(path, Dataset(SHOP))
    path = write(tmp_path, "b.sql", "INSERT INTO shop.orders VALUES (5000);")
    for workload in (insert, PgbenchScript(path, Dataset(SHOP), transactions=1), insert):
        assert sample(hosts, workload).cost > 0


def test_a_sql_file_that_is_pgbenchs_or_has_no_statement_is_refused(tmp_path):
    with pytest.raises(PgaioError, match=r"line 2: this \\set is pgbench's.*--pgbench"):
        SqlFile.read(write(tmp_path, "a.sql", "-- a\n\\set a random(1, 9)\nSELECT :a;"), Dataset())
    with pytest.raises(PgaioError, match="line 1: PostgreSQL would ignore"):
        SqlFile.read(write(tmp_path, "a.sql", "SELECT 1;\0SELECT 2;"), Dataset())
    with pytest.raises(PgaioError, match="holds no statement"):
        SqlFile.read(write(tmp_path, "a.sql", "-- nothing\n;"), Dataset())


def test_a_real_configuration_file_is_read_as_postgres_reads_it(hosts, server, tmp_path):
    sample_file = Path(hosts.subject.paths["SHAREDIR"]) / "postgresql.conf.sample"
    lines = [
        "data_directory = '/var/lib/postgresql/18/main'\t# use data in another directory",
        "listen_addresses = '*'\nssl = on\nlog_line_prefix = '%m [%p] '\nlc_time = 'xx_XX.UTF-8'",
        "archive_command = 'false'\nsynchronous_standby_names = '*'\nio_method = io_uring",
        "stats_temp_directory = '/run'\nshared_preload_libraries = 'pg_stat_statements, citus'",
        "Work_Mem 8MB\nsearch_path = '\"it''s\", public'\npg_stat_statements.max = 1000",
        "random_page_cost = 4\ninclude_if_exists 'gone.conf'\ninclude_dir = 'conf.d'",
    ]
    text = sample_file.read_text() + "\n".join(lines)
    path = write(tmp_path, "postgresql.conf", text, encoding="utf-8-sig", newline="\r\n")
    write(tmp_path, "conf.d/tuned.conf", "random_page_cost = 1.5 # SSD")
    config = read_config(path, server)
    assert config.settings == {
        "shared_preload_libraries": "pg_stat_statements",
        "work_mem": "8MB",
        "search_path": '"it\'s", public',
        "pg_stat_statements.max": "1000",
        "random_page_cost": "1.5",
    }
    assert config.note() == (
        "left out of postgresql.conf: data_directory, listen_addresses, ssl, log_line_prefix, "
        "lc_time, archive_command, synchronous_standby_names (we must own these); io_method "
        "(--io-method and --io-workers choose these); stats_temp_directory, citus (not in this "
        "build)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("work_mem = lots\n\njit = maybe", r"(?s)line 1: .*work_mem.*line 3: .*jit"),
        ("# a\nwork_mem = 8 MB", "line 2: syntax error in 'work_mem = 8 MB'"),
        ("include 'a.conf'", "does it include itself"),
    ],
)
def test_every_fault_of_a_configuration_file_is_listed_at_once(server, tmp_path, text, message):
    with pytest.raises(PgaioError, match=message):
        read_config(write(tmp_path, "a.conf", text), server)


def test_a_sum_of_floats_in_a_parallel_plan_is_said_to_vary_and_no_method_is_blamed(hosts):
    data = Dataset("CREATE TABLE f AS SELECT random() AS x FROM generate_series(1, 400000)")
    parallel = {"max_parallel_workers_per_gather": "2", "parallel_setup_cost": "0"}
    query = Query("SELECT sum(x) FROM f", data, expect_plan="Parallel", settings=parallel)
    answers = Answers()

    def run_gate():
        for method in ("sync", "worker") * 10:
            variant = Variant("a", method, hosts.subject, Setup.named(method), query)
            answers.check(hosts.local, variant, hosts.sample(variant).answer)

    with pytest.raises(PgaioError, match=r"^the answer varies from run to run.*same_answer=False"):
        run_gate()


def test_each_of_a_samples_runs_starts_from_the_same_cache_state(hosts):
    missed = []

    class Counted(Query):
        def run(self, server):
            sample = super().run(server)
            missed.append((self.label, sample.metrics["hit ratio of shop.new"]))
            return sample.model_copy(update={"cost": 4.0 ** len(missed)})

    queries = [Counted("TABLE shop.new", Dataset(SHOP), label=name) for name in "ab"]
    variants = [Variant(q.label, "", hosts.subject, Setup("sync"), q, runs=2) for q in queries]
    costs = [taken.sample.cost for taken in hosts.local.sample(variants)]
    assert missed == [("a", 0), ("b", 0), ("b", 0), ("a", 0)]
    assert costs == pytest.approx([32, 32])
