"""A reviewer's grid, and pgbench and psql as people use them.

A script checks what it is given itself, by dividing by a condition.
"""

import re
import shlex
import tracemalloc
from contextlib import chdir

import pytest
from helpers import arm

from pytest_pgaio import Dataset, PgbenchScript
from pytest_pgaio.builds.build import digest_of
from pytest_pgaio.cli import main, measuring
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.report.render import render
from pytest_pgaio.run.comparison.task import pace
from pytest_pgaio.workloads.sql_file import SqlFile

TABLE = "CREATE TABLE t AS SELECT i FROM generate_series(1, 1000) i;"
TWINS = "--build 18 --build 18"
AWKWARD = "O'Brien $(id) \\ `x` ; 007"


def compare(folder, line, code=10, **files):
    """One round, without callgrind."""
    for name, text in {"t_sql": TABLE, **files}.items():
        (folder / name.replace("_", ".")).write_text(text)
    quick = ["--time-limit=0.01", "--no-instructions", "--io-method=sync", "--json=run.json"]
    with chdir(folder):
        returned = main(["compare", *shlex.split(line), *quick])
    record = read_record(folder / "run.json")
    assert returned == code, render(record, "text")
    return record


def flowing(record):
    return " ".join(render(record, "text").split())


@pytest.fixture(scope="module")
def grid(stock, tmp_path_factory):
    line = f"{TWINS} --init '-s 1 --partitions 3' --setup index.sql steps.sql --setup last.sql"
    line += " --pgbench lookups.sql -M prepared -D width=1,100 --clients 1,2"
    return compare(
        tmp_path_factory.mktemp("grid"),
        f"{line} -D {shlex.quote(f'who={AWKWARD}')}",
        index_sql="CREATE INDEX ON pgbench_accounts_3 (bid); CREATE TABLE steps (n int, who text);",
        steps_sql="INSERT INTO steps VALUES (1, :'who');",
        last_sql="UPDATE steps SET n = n + 1;",
        lookups_sql="""
            SELECT 1 / count(*) FROM steps WHERE n = 2 AND who = :who AND who LIKE 'O''%007';
            SELECT 1 / sign(count(*)) FROM pg_prepared_statements;
            SELECT 1 / (count(*) = :width)::int FROM pgbench_accounts WHERE aid <= :width""",
    )


def test_files_load_in_order_after_init_and_a_script_gets_its_variables_and_mode(grid):
    assert [gate.fault for gate in grid.gates] == [None] * 4
    assert all(side.samples for gate in grid.gates for side in gate.sides.values())


def test_variables_and_clients_are_axes_on_the_same_data(grid):
    names = [f"lookups.sql, width={w}, clients={c}" for w in (1, 100) for c in (1, 2)]
    assert [gate.name for gate in grid.gates] == names
    given = [(g.parameters["variables"]["width"], g.parameters["clients"]) for g in grid.gates]
    assert given == [("1", 1), ("1", 2), ("100", 1), ("100", 2)]
    assert len({gate.parameters["data"] for gate in grid.gates}) == 1


def test_the_percentiles_of_latency_are_checks(grid):
    measures = [check.measure for check in grid.gates[0].checks]
    assert measures == ["time", "latency p50, ms", "latency p99, ms"]
    assert sum(check.alpha for gate in grid.gates for check in gate.checks) == pytest.approx(0.05)


def test_without_a_time_limit_every_cell_gets_an_interval(stock, tmp_path, monkeypatch):
    monkeypatch.setattr("pytest_pgaio.cli.compare._usual_seconds", lambda *_: 0.01)
    (tmp_path / "t.sql").write_text(TABLE)
    (tmp_path / "q.sql").write_text("SELECT count(*) FROM t")
    line = f"{TWINS} --setup t.sql --sql q.sql --no-instructions --io-method=sync --json=run.json"
    with chdir(tmp_path):
        assert main(["compare", *line.split()]) == 0
    record = read_record(tmp_path / "run.json")
    assert record.gates[0].checks[0].ratio.high
    assert record.comparison.time_limit > 0.01


@pytest.mark.parametrize(("rate", "start"), [(500, 0.1), (20000, 0.001), (0.5, 0)])
def test_slow_first_transactions_are_told_from_a_slow_script(rate, start):
    def trial(each):
        return (start if each >= 6 else start / 4) + each / rate

    assert pace(trial) == pytest.approx((rate, start))


def test_a_set_up_that_needs_pgbenchs_tables_names_init(stock, tmp_path):
    line = f"{TWINS} --setup index.sql --sql q.sql --cache hot,cold"
    files = {"index_sql": "CREATE INDEX ON pgbench_accounts (bid);", "q_sql": "SELECT 1"}
    assert flowing(compare(tmp_path, line, 1, **files)).count("--init '-s 10' makes") == 1


def test_cache_states_are_an_axis_and_a_variable_of_the_set_up_gets_its_own_data(stock, tmp_path):
    record = compare(
        tmp_path,
        f"{TWINS} --setup rows.sql --sql q.sql -D rows=1000,50000 --cache hot,cached",
        rows_sql="CREATE TABLE t AS SELECT generate_series(1, :rows) i;",
        q_sql="SELECT 1 / (count(*) = :rows)::int FROM t",
    )
    sides = {gate.name: gate.sides["18.6"] for gate in record.gates}
    taken = {name: side.samples[0].metrics["hit ratio of t"] for name, side in sides.items()}
    states = (("hot", 1), ("cached", 0))
    assert taken == {f"q.sql, cache={c}, rows={n}": hit for c, hit in states for n in (1000, 50000)}


def test_a_variable_without_a_value_names_the_option(stock, tmp_path):
    line = f"{TWINS} --setup t.sql --sql q.sql --pgbench p.sql"
    record = compare(tmp_path, line, 1, q_sql="SELECT :n", p_sql="\\set i :n + 1\nSELECT :i;")
    assert ["-D NAME=VALUE" in gate.fault.text for gate in record.gates] == [True, True]


def test_weighted_scripts_are_mixed_and_need_no_last_newline(hosts, tmp_path):
    scripts = []
    for name, weight in (("often", 9), ("seldom", 1), ("never", 0)):
        (tmp_path / name).write_text(f"INSERT INTO log VALUES ('{name}')")
        scripts.append(f"{tmp_path / name}@{weight}")
    mix = PgbenchScript(scripts, Dataset("CREATE TABLE log (name text)"), transactions=200)
    with hosts.local.serving(arm(hosts, mix)) as server:
        mix.reset(server)
        mix.run(server)
        counts = dict(server.sql("SELECT name, count(*) FROM log GROUP BY 1"))
    assert counts.keys() == {"often", "seldom"}
    assert 160 < counts["often"] < 195


def test_with_a_duration_autovacuum_runs_within_a_sample(stock, tmp_path):
    line = "--build 18 --setup t.sql --sql q.sql --pgbench p.sql --duration 1"
    files = dict.fromkeys(("q_sql", "p_sql"), "SELECT max(i) FROM t;")
    record = compare(tmp_path, f"{line} --vary autovacuum_vacuum_threshold=1,1000", **files)
    for side in (side for gate in record.gates for side in gate.sides.values()):
        sample = side.samples[0]
        assert side.settings["autovacuum"] == "on"
        assert sample.interval * len(sample.series) >= 1 > sample.cost
    assert "a sample of 1 s ends before autovacuum_naptime, 60 s" in flowing(record)


def test_a_custom_setting_reaches_the_set_up_and_the_samples(stock, tmp_path):
    record = compare(
        tmp_path,
        "--build 18 --setup n.sql --sql q.sql --vary my.n=1,2 --set work_mem=7MB",
        n_sql="CREATE TABLE t AS SELECT current_setting('my.n') n, current_setting('work_mem') m;",
        q_sql="SELECT 1 / count(*) FROM t WHERE n = current_setting('my.n') AND m = '7MB'",
    )
    assert list(record.gates[0].sides) == ["1", "2"]


def test_two_versions_of_an_extension_are_compared_in_one_installation(stock, scratch):
    for version in ("old", "new"):
        (folder := scratch / version / "extension").mkdir(parents=True)
        (folder / "toy.control").write_text("default_version = '1'")
        (folder / "toy--1.sql").write_text(f"CREATE FUNCTION toy() RETURNS text RETURN '{version}'")
    query = "SELECT 1 / (current_setting('extension_control_path') LIKE '%/' || toy())::int"
    line = "--build 18 --setup toy.sql --sql q.sql --vary extension_control_path="
    files = {"toy_sql": "CREATE EXTENSION toy;", "q_sql": query}
    record = compare(scratch, f"{line}{scratch}/old,{scratch}/new", **files)
    assert len(record.gates[0].checks) == 1

    data = Dataset.from_file(scratch / "toy.sql")
    under = data.under({"extension_control_path": f"{scratch}/new:$system", "work_mem": "1MB"})
    before = under.key
    (folder / "toy--1.sql").write_text("-- edited")
    assert under.key != before
    assert data.under({"work_mem": "1MB"}).key == data.key


def test_memory_does_not_grow_with_a_querys_rows(hosts):
    def run(order, rows):
        sql = f"SELECT 1; SELECT i, i::text t FROM generate_series(1, {rows}) i ORDER BY i {order}"
        tracemalloc.start()
        query = SqlFile(sql, Dataset())
        answer = query.answer(query.execute(server))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**21
        return answer

    with hosts.local.serving(arm(hosts, SqlFile("", Dataset()))) as server:
        assert run("", 50_000) == run("DESC", 50_000) != run("", 49_999)


def test_a_large_answer_is_still_compared(stock, tmp_path):
    query = """SELECT i, CASE WHEN i >= 4000 THEN current_setting('work_mem') END
        FROM generate_series(1, 5000) i"""
    line = "--build 18 --setup t.sql --sql q.sql --vary work_mem=1MB,2MB"
    said = flowing(compare(tmp_path, line, 1, q_sql=query))
    assert "wrong answer" in said
    assert re.search(r"only 2MB on \w+ has: \('4000', '2MB'\) .* has: \('4000', '1MB'\)", said)


def test_values_stay_as_they_were_typed():
    lines = ["n=007,1e3", "n=1.50", "day='2020-01-01', 'a,b'", "Name=O'Brien,D'Arcy", "in=1\\,2,3"]
    assert measuring.variables_of(lines) == {
        "n": ("007", "1e3", "1.50"),
        "day": ("'2020-01-01'", "'a,b'"),
        "Name": ("O'Brien", "D'Arcy"),
        "in": ("1,2", "3"),
    }


def test_released_calls_keep_their_baselines_and_new_options_get_their_own(tmp_path):
    (path := tmp_path / "a@1").write_text("SELECT :n")
    data = Dataset.from_file(path)
    assert data.key == f"a_1-{digest_of([data.scripts[0].digest, '0'])}"
    assert PgbenchScript(path, data, 2).parameters() == {
        "workload": "PgbenchScript",
        "cache": "cached",
        "data": data.key,
        "clients": 2,
        "duration": 1,
        "text": digest_of(["SELECT :n"]),
    }
    datasets = [
        Dataset.from_file(path, path),
        Dataset.from_file([path], variables={"n": 1}),
        Dataset.from_file(path, init=""),
        Dataset.from_file(path, init="--partitions 2"),
    ]
    scripts = [PgbenchScript(path, each) for each in (data, *datasets)]
    scripts += [PgbenchScript([path, f"{path}@{weight}"], data) for weight in (1, 2)]
    scripts += [PgbenchScript(path, data, mode="prepared")]
    scripts += [PgbenchScript(path, data, variables={"n": 1})]
    assert len({repr(script.parameters()) for script in scripts}) == len(scripts)
    assert re.match("pgbench3-", Dataset.from_file(init="-i -s3").key)


def test_each_variant_gets_the_statements_and_plans_of_its_own(stock, tmp_path):
    record = compare(
        tmp_path,
        "--build 18 --setup t.sql --sql q.sql --vary enable_seqscan=on,off --any-answer",
        t_sql=f"{TABLE} CREATE INDEX ON t (i);",
        q_sql="""SELECT current_setting('enable_seqscan') AS seen \\gset
            SELECT 1 / (current_setting('enable_seqscan') = :'seen')::int;
            EXPLAIN ANALYZE SELECT count(*) FROM t;""",
    )
    text = flowing(record)
    plans = "on: Aggregate -> Seq Scan on t Buffers: 5 off: Aggregate -> Index Only Scan using t_i"
    assert f"rounds The plans differ for: EXPLAIN ANALYZE SELECT count(*) FROM t {plans}" in text
    assert re.search(r"- 3\. EXPLAIN ANALYZE [^:]*: [^:]*\(\d+% \| \d+%\)", text)


def test_a_builtin_script_at_a_fixed_rate_is_judged_by_its_latency(stock, tmp_path):
    record = compare(tmp_path, f"{TWINS} --init '-s 1' --pgbench select-only -R 50")
    sample = record.gates[0].sides["18.6"].samples[0]
    assert sample.cost * 1000 == pytest.approx(sample.metrics["latency mean, ms"])
    assert sum(sample.series) < 100
    assert next(iter(sample.phases)).startswith("SELECT abalance FROM pgbench_accounts")
    assert re.search(r"at 50 tps.* build latency ", flowing(record))
