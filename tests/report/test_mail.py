"""The mail, and the script with which its reader sees a failure."""

import pytest
from helpers import SIZES
from records import FORMAT_3

from pytest_pgaio import Dataset, PgbenchLoad, Query, Scan
from pytest_pgaio.cli import main
from pytest_pgaio.record.gate import Fault
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.record.search import Found, Search
from pytest_pgaio.report import facts
from pytest_pgaio.report.render import render
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.workloads.paths import CODE_PATHS
from pytest_pgaio.workloads.recipe import recipe_of


@pytest.fixture
def red():
    """An accepted counter gate, a failed instruction gate and a failed timed gate."""
    run = read_record(FORMAT_3)
    run.compiler, run.default_settings = "gcc-12.2.0", ["work_mem=4MB", "fsync=on"]
    run.command = "pgaio check --source postgresql v1.patch"
    run.gates[1].recipe = recipe_of(CODE_PATHS["seq-wide-cached"])
    run.gates[2].recipe = recipe_of(Scan().sized(SIZES))
    return run


def words(run):
    return " ".join(render(run, "text").split())


def test_a_failure_comes_first_with_its_sql_data_method_figures_and_function(red):
    gate = red.gates[1]
    change = gate.counted.changes[0]
    failure = words(red).partition("Measured by")[0]
    assert failure.startswith("FAIL: ")
    for said in (
        "SQL: SELECT count(*) FROM wide",
        "800 pages",
        "wide in the page cache only",
        "Counted by callgrind",
        f"instructions {change.after:,} {change.before:,}",
        change.movers[0].function,
        "SELECT count(*), sum(b) FROM scanned",
    ):
        assert said in failure


def test_it_names_the_tool_the_compiler_and_each_setting_that_is_off_its_default(red):
    about = words(red).partition("Measured by")[2]
    for said in (f"pytest-pgaio {red.tool}", "gcc-12.2.0", "autovacuum=off", "jit=off"):
        assert said in about
    assert "max_parallel_workers_per_gather=0" in about
    assert " work_mem=" not in about
    assert "wal_buffers=" not in about
    assert "wal_buffers=64kB" in words(red).partition("Beside the settings below")[2]


def test_it_has_one_command_and_no_option_of_our_own_beside_it(red):
    mail = render(red, "text")
    assert mail.endswith(f"To reproduce:\n{red.command}\n")
    assert "--pgaio-" not in mail
    assert max(map(len, mail.splitlines())) <= 72


@pytest.mark.parametrize("form", ["text", "markdown", "html", "sql"])
def test_what_the_search_found_reaches_every_report(red, form):
    found = Found(name="loss_1", kind="loss", case="a scan", text="+9%", script="TABLE found;\n")
    red.gates, red.worst_case = red.gates[:1], Search(seed=1, time_limit=9, found=[found])
    assert "TABLE found;" in render(red, form)


def test_one_error_of_many_gates_is_told_once(red):
    def broken(number):
        fault = Fault(kind="error", text=f"no file /cache/a{number}f.{number}")
        fields = {"name": f"g{number}", "verdict": "error", "fault": fault, "message": fault.text}
        return red.gates[1].model_copy(update=fields)

    red.gates = [broken(number) for number in range(100)]
    assert words(red).count("error: g") == 1
    assert "and 96 more gates" in words(red)


def test_a_failure_that_is_no_sql_is_told_in_words(red):
    red.gates[1].recipe = recipe_of(CODE_PATHS["recovery-records"])
    assert "FROM scanned" in render(red, "sql")
    red.gates[2].recipe = recipe_of(PgbenchLoad(scale=3))
    assert "Crash recovery of updates to 600 pages" in words(red)
    script = render(red, "sql")
    assert "pgbench -i -s 3" in " ".join(script.replace("--", "").split())
    assert all(line.startswith("--") for line in script.splitlines())


def test_a_server_says_which_of_its_settings_are_defaults(hosts, red):
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {"work_mem": "4096kB"}) as server:
        red.default_settings = list(server.default_settings)
        red.gates[0].sides["subject"].settings = server.settings
    changed = facts.settings(red, red.gates[0]).keys()
    assert changed >= {"io_method", "jit", "autovacuum"}
    assert not changed & {"work_mem", "fsync", "io_max_concurrency", "data_checksums"}


def test_the_script_keeps_a_literal_whole():
    data = Dataset("CREATE TABLE t (a text); INSERT INTO t VALUES ('a; b')")
    assert "(a text);\nINSERT INTO t VALUES ('a; b')" in recipe_of(Query("TABLE t", data)).setup


@pytest.mark.parametrize(("state", "share"), [("cached", 1), ("mixed", 0.5), ("hot", 0)])
def test_psql_alone_repeats_the_first_failure(hosts, red, scratch, state, share):
    red.gates[1].recipe = recipe_of(Scan(megabytes=2, cache=state))
    red.write(scratch / "run.json")
    assert main(["report", str(scratch / "run.json"), "-o", str(scratch / "repro.sql")]) == 0
    (scratch / "repro.sql").chmod(0o644)
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
        psql = [hosts.subject.bindir / "psql", "-XAtqf", scratch / "repro.sql"]
        *_, io = server.run_client(psql, {}).splitlines()
    assert int(io.split("|")[1]) / 2**21 == pytest.approx(share, abs=0.15)


def test_the_suites_data_is_loaded_by_one_statement_a_line():
    lines = recipe_of(CODE_PATHS["seq-wide-cached"]).setup.splitlines()
    assert max(map(len, lines)) < 200
    assert [line.count("$$") for line in lines if "$$" in line] == [2, 2]
