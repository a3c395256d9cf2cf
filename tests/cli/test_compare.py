import argparse
import random
import re
import shlex
from pathlib import Path

import pytest
from builds.test_builds import commit, tree  # noqa: F401
from helpers import git

from pytest_pgaio.builds.select import Choice
from pytest_pgaio.cli import main, measuring
from pytest_pgaio.cli.measuring import varied_settings
from pytest_pgaio.options.table import Options
from pytest_pgaio.probes import observing
from pytest_pgaio.probes.base import Probe
from pytest_pgaio.record.measures import MEASURES, Measure
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.record.sample import Sample
from pytest_pgaio.report.render import render
from pytest_pgaio.run import context
from pytest_pgaio.run.comparison import comparison_run
from pytest_pgaio.run.comparison.grid import NamedWorkload, cells_of
from pytest_pgaio.run.timed.trial import Limit, Trial
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.verdict import wording
from pytest_pgaio.workloads.base import Workload

SETUP = "CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i; CREATE TABLE unread (i int);"
# It sleeps for a hundredth of a second for each megabyte of work_mem.
SLEEPY = """
SELECT count(*) FROM t;
SELECT pg_sleep(setting::int / 102400.0) FROM pg_settings WHERE name = 'work_mem';
"""


@pytest.fixture
def pgaio(tmp_path, monkeypatch, capfd, stock):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(comparison_run, "LEAST_COUNTING", 600)
    (tmp_path / "setup.sql").write_text(SETUP)

    def run(line, code=0, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        assert main(shlex.split(line)) == code
        return capfd.readouterr()

    return run


def test_a_setting_is_compared_in_a_table_that_can_be_mailed(pgaio, tmp_path):
    line = (
        "compare --build 18 --setup setup.sql --sql 'a <b>.sql' --vary work_mem=20MB,64kB --config "
        "my.conf --precision 60 --time-limit 300 --no-instructions --json run.json -o report.html"
    )
    shown = pgaio(line, my_conf="port = 1\njit = on", **{"a <b>_sql": SLEEPY})
    assert "sampling for at most 300 s" in shown.err
    assert re.match(r"a <b>.sql: 1 MB, in the page cache, \d+ rounds\n", shown.out)
    assert re.search(r"\n64kB +[\d.]+ ms .*[\d.]+x faster \([\d.]+ to [\d.]+x\)\n", shown.out)
    assert max(map(len, shown.out.splitlines())) <= 72
    flowing = " ".join(shown.out.split())
    for fact in ("PostgreSQL 18.6", "jit=on", "95% confidence", " cores", "my.conf: port (we must"):
        assert fact in flowing
    command = shown.out.rpartition("\n\n")[2].replace("\\\n", "")
    assert shlex.split(command) == ["pgaio", *shlex.split(line)]

    (gate,) = read_record(tmp_path / "run.json").gates
    assert gate.parameters["reads"] == ["t"]
    assert gate.checks[0].ratio.pairs < 100, "it did not stop at its precision"
    assert pgaio("report run.json").out == shown.out
    assert "a <b>.sql" in pgaio("report run.json --format csv").out
    page = (tmp_path / "report.html").read_text()
    assert 'class="range"' in page
    assert "a &lt;b&gt;.sql" in page


def test_builds_are_compared_on_the_suites_workloads_with_their_counts(pgaio, never_combining):
    line = f"compare --build 18 --build {never_combining} --gate 'scan[seq-cached-sync]'"
    shown = pgaio(f"{line} --size scan_mb=16 --time-limit 0.01", code=10).out
    heading, _, row = (re.split(r" {2,}", line) for line in shown.splitlines()[1:4])
    assert [heading[-1], row[0], row[-1]] == [
        *("against 18.6", "never-combining", "not settled (few rounds)")
    ]
    flowing = " ".join(shown.split())
    assert re.search(r"- reads 1\d\d -> 2,\d+ \(1\dx\)", flowing)
    assert re.search(r"- \+\d+\.\d% instructions: \w+ \+[\d,]+", flowing)
    assert "io_combine_limit is 128kB in 18.6, 8kB in" in flowing
    assert "method=sync" in shown


def test_17_gets_the_depth_of_18_and_each_build_the_settings_that_it_has(pgaio, tmp_path):
    line = "compare --build 17 --build 18 --setup setup.sql --sql q.sql --json run.json"
    line += " --config new.conf --vary vacuum_truncate=on,off"
    files = {
        "setup_sql": """CREATE TABLE t AS SELECT i % 2 a, i FROM generate_series(1, 50000) i;
            CREATE INDEX ON t (a, i) WITH (fillfactor = 50);""",
        "q_sql": "SET enable_seqscan = off; SELECT a FROM t WHERE i = 7",
        "new_conf": "io_max_concurrency = 7",
    }
    shown = pgaio(f"{line} --time-limit 0.01 --no-instructions", 10, **files)
    record = read_record(tmp_path / "run.json")
    sides = record.gates[0].sides.values()
    assert [side.settings["effective_io_concurrency"] for side in sides] == ["16"] * 3
    assert [side.settings.get("io_max_concurrency") for side in sides] == [None, "7", "7"]
    assert [side.settings.get("vacuum_truncate") for side in sides] == [None, "on", "off"]
    assert [side.setup for side in sides] == ["sync", "worker-3", "worker-3"]
    assert re.search(r"(?s)plans differ.*Buffers: \d{3}\n.*Index Searches: [2-9]", shown.out)
    assert re.search(r"17\.\d+ runs without io_max_concurrency", " ".join(shown.out.split()))
    assert re.search(r"method is sync in 17\.\d+, worker-3 in 18", " ".join(shown.out.split()))


def test_a_new_measure_is_shown_with_no_edit(pgaio, monkeypatch):
    class WorkMem(Probe):
        name, measures = "toy", ("toy kB",)

        def take(self, workload, server):
            return {"toy kB": int(server.setting("work_mem").removesuffix("kB"))}

    monkeypatch.setitem(MEASURES, "toy kB", Measure("toy kB"))
    monkeypatch.setattr(observing, "PROBES", [WorkMem()])
    line = "compare --build 18 --setup setup.sql --sql q.sql --vary work_mem=100kB,300kB"
    shown = pgaio(f"{line} --time-limit 0.01 --no-instructions", 10, q_sql="SELECT max(i) FROM t")
    assert "toy kB 100 -> 300 (3x)" in shown.out


def test_a_plain_difference_is_stated_and_counting_keeps_to_its_share(pgaio, monkeypatch):
    """The query's first run under valgrind would last for longer than any test."""
    monkeypatch.setattr(comparison_run, "LEAST_COUNTING", 3)
    monkeypatch.setattr("pytest_pgaio.run.comparison.counts.SLOWDOWN", 0)
    query = """SELECT pg_sleep(CASE WHEN pg_read_file('/proc/self/maps') ~ 'valgrind' THEN 9000
        ELSE current_setting('my.seconds')::float END)"""
    monkeypatch.setattr("pytest_pgaio.verdict.precision.PLAIN_PRODUCT", 4)
    line = "compare --build 18 --setup setup.sql --sql q.sql --vary my.seconds=0.5,0 --timeout 9000"
    shown = " ".join(pgaio(f"{line} --time-limit 0.01", q_sql=query).out.split())
    assert re.search(r"[\d.,]+x faster \([\d.,]+ to [\d.,]+x in 2 rounds\)", shown)
    assert "instructions were not counted: that needs a longer --time-limit" in shown


def test_a_faulty_workload_is_named_and_the_others_go_on(pgaio):
    line = "compare --build 18 --setup setup.sql --sql bad.sql --pgbench good.sql --time-limit 0.01"
    files = {"bad_sql": "SELECT * FROM missing", "good_sql": "select max(i) from t;"}
    shown = pgaio(f"{line} --vary io_workers=1,2 --no-instructions", code=1, **files).out
    assert 'relation "missing" does not exist' in shown
    assert re.search(r"select max\(i\) from t: [\d.]+ ms \| [\d.]+ ms", shown)
    assert re.search(r"worker-2 +[\d,.]+ ", shown)


@pytest.mark.parametrize(
    ("query", "code", "message"),
    [
        ("SELECT count(*), current_setting('work_mem') FROM t", 1, "wrong answer"),
        ("SELECT sum(random()) FROM t", 10, "the answer varies from run to run"),
    ],
)
def test_an_answer_that_varies_is_told_from_a_wrong_one(pgaio, query, code, message):
    line = "compare --build 18 --setup setup.sql --sql q.sql --vary work_mem=1MB,2MB"
    shown = pgaio(f"{line} --time-limit 0.01 --no-instructions", code, q_sql=query).out
    assert message in " ".join(shown.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--build 18", "nothing to compare"),
        ("--build 18 --vary work_men=1,2", "did you mean 'work_mem'"),
        ("--build 18 --vary work_mem=4MB,lots", "lots"),
        ("--build nowhere", "neither a directory nor a release"),
        ("--patches setup.sql", "needs --source"),
        ("--setup setup.sql", "add --sql or --pgbench"),
        ("--sql missing.sql", "cannot read missing.sql"),
        ("--sql setup.sql -o setup.sql", "clashes with the input"),
        ("--gate 'scan[seq-cod]'", "did you mean 'scan[seq-cold]'"),
        ("--build 18 --vary autovacuum_naptime=1,5", "give --duration SECONDS"),
        ("--build 18 --vary max_wal_size=1GB,8GB", "give --duration SECONDS"),
        ("--gate 'scan[seq-cold]' --duration 5", "--duration is for --pgbench, --sql and"),
        ("--sql setup.sql --duration 0.5", "--duration: expected a whole number"),
        ("--pgbench setup.sql --clients 1,many", "--clients: expected a whole number"),
        ("--sql setup.sql --clients 1,4", "--clients is for scripts"),
        ("--sql setup.sql --cache hot,cool", "did you mean 'cold'"),
        ("--pgbench setup.sql -M prepare", "did you mean 'prepared'"),
        ("--pgbench setup.sql@0", "a weight above 0"),
        ("--pgbench missing.sql@3", "cannot read missing.sql:"),
        ("--pgbench setup.sql -o setup.sql --pgbench setup.sql@2", "clashes with the input"),
        ("--sql setup.sql -D widht=1,2", "no file uses :widht"),
        ("--sql setup.sql -D width", "expected NAME=A,B,C"),
        ("--sql setup.sql -D 'a b=1'", "not a variable's name"),
        ("--sql setup.sql --init '-s 1 --port 1'", "unrecognized arguments: --port 1"),
        ("--sql setup.sql --init -s0", "a scale of at least 1"),
        ("--sql setup.sql --init '-s 1 --partitions many'", "invalid int value: 'many'"),
        ("--build 18 --build 18 --set work_men=1", "did you mean 'work_mem'"),
        ("--sql setup.sql -R 100", "-R is for scripts"),
        ("-b select-only -R 2", "at least 10 transactions are due"),
        ("--source nowhere", "not a git checkout"),
    ],
)
def test_bad_arguments_name_their_cause_without_waiting(pgaio, monkeypatch, arguments, message):
    monkeypatch.setattr(context, "machine_lock", lambda _: pytest.fail("it waited for its turn"))
    assert message in pgaio(f"compare {arguments}", code=4).err


def test_advice_without_a_record_measures_methods_and_then_depths(pgaio, tmp_path):
    line = "advise --build 18 --setup setup.sql --sql q.sql --io-method sync --time-limit 0.01"
    shown = pgaio(f"{line} --json run.json", code=10, q_sql="SELECT count(*) FROM t").out
    sides = [list(gate.sides) for gate in read_record(tmp_path / "run.json").gates]
    assert sides == [["worker-3", "sync"], ["16", "4", "64"]]
    assert "Scope: this rests on one workload, q.sql (1 MB" in shown
    assert shown.split()[:30] == pgaio("advise run.json").out.partition("\n")[2].split()[:30]


def test_a_pattern_names_each_workload_once():
    parser = argparse.ArgumentParser()
    measuring.add_arguments(parser)
    given = parser.parse_args(["--gate", "scan[seq-*]", "workers_scan[seq-cold]", "tpcb[10]"])
    names = [named.name for named in measuring.workloads_of(given, Options(), ())]
    assert names == ["scan[seq-cached]", "scan[seq-cold]", "tpcb[10]"]


def test_builds_meet_under_equal_settings_and_settings_meet_the_first(stock):
    steps = {"base": None, "1": 0, "2": 1}
    series = [Choice(stock.with_info(name=name), follows=step) for name, step in steps.items()]
    workloads = [NamedWorkload("w", Workload())]
    varied = varied_settings(["DEBUG_io_direct='', 'data,wal'"])
    first, second = cells_of(workloads, series, [Setup("sync")], varied)
    assert first.pairs == [("1, ''", "base, ''"), ("2, ''", "base, ''"), ("2, ''", "1, ''")]
    assert second.name == "w, debug_io_direct=data,wal"
    assert second.members["2, data,wal"].settings == {"debug_io_direct": "data,wal"}
    setups = [Setup("sync"), Setup("worker", 8)]
    (alone,) = cells_of(workloads, series[:1], setups, {"jit": ["on", "off"]})
    others = ["sync, off", "worker-8, on", "worker-8, off"]
    assert alone.pairs == [(name, "sync, on") for name in others]


@pytest.mark.parametrize(
    ("ends", "text"),
    [
        ((0.76, 0.741, 0.779), "24% faster (22 to 26%)"),
        ((1.031, 1.0125, 1.0495), "3.1% slower (1.2 to 5.0%)"),
        ((2, 1.9, 2.1), "100% slower (90 to 110%)"),
        ((3, 2.51, 3.5), "3.0x slower (2.5 to 3.5x)"),
        ((190.2, 180.9, 200.1), "190x slower (180 to 201x)"),
        ((0.01, 0.009, 0.011), "100x faster (90 to 112x)"),
        ((3, 0.9, 190), "not settled (0.90 to 190x the time)"),
        ((1, 0.985, 1.015), "within 2%"),
        ((1.01, 0.975, 1.045), "not settled (-3 to +5%)"),
        ((2, 0, None), "not settled (few rounds)"),
    ],
)
def test_a_ratio_in_words(ends, text):
    assert wording.speed_change(*ends) == text


@pytest.mark.parametrize(("ratio", "proven"), [(0.76, True), (1, False)])
def test_a_gate_that_has_passed_goes_on_to_prove_a_gain(recorded, ratio, proven):
    rng, trial = random.Random(18), Trial(Limit("build", "reference", 1.10), alpha=0.01 / 30)
    after_passing = 0
    while trial.wants_more(pairs_left=100):
        if not trial.open:
            after_passing += 1
        cost = ratio * rng.lognormvariate(0, 0.05)
        trial.add({"subject": Sample(cost=cost), "reference": Sample(cost=1)})
    (gate,) = recorded.gates = recorded.gates[-1:]
    gate.checks = [trial.check()]
    assert (after_passing > 0) == proven
    text = " ".join(render(recorded, "text").split())
    assert (f"faster than the reference: {gate.name}" in text) == proven
    assert bool(re.search(r"a proven gain: 2\d% faster \(", text)) == proven


def test_each_patch_of_a_series_is_built_and_one_that_does_not_build_is_named(pgaio, tree):  # noqa: F811
    commit(tree, "Never combine", regression="1")
    commit(tree, "Break it", unit_c="#error the planted fault\n")
    first, second = git(tree, "format-patch", "-2", "-o", Path.cwd()).split()
    line = f"compare --source '{tree}' --setup setup.sql --sql q.sql --no-instructions"
    said = pgaio(f"{line} --patches {first} {second}", code=4, q_sql="SELECT max(i) FROM t").err
    assert "0002-Break-it.patch (Break it) does not build" in said
    shown = pgaio(f"{line} --patches {first} --time-limit 0.01 --json run.json", code=10).out
    sides = read_record(Path("run.json")).gates[0].sides
    reads = [sides[name].counts["reads"] for name in ("base", "patch 1")]
    assert reads[1] > reads[0] + 50
    assert "patch 1: Never combine; PostgreSQL 18.6" in shown
