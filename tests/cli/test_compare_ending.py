"""Whatever ends a command, and at whichever stage, what it had found is kept."""

import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from helpers import is_running, wait_until

from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.system import reaper

TABLE = "CREATE TABLE t AS SELECT 1 i;"
COMPARE = "compare --build 18 --setup t.sql --sql q.sql --vary work_mem=1MB,2MB --io-method sync"
LONG = 600
"""For a test's own waits, which include its turn on the machine."""


@contextmanager
def started(folder, line, setup=TABLE, query="TABLE t", **streams):
    (folder / "t.sql").write_text(setup)
    (folder / "q.sql").write_text(query)
    (folder / "data").mkdir()
    command = [sys.executable, "-m", "pytest_pgaio.cli", *shlex.split(line)]
    command += ["--datadir=data", "--json=run.json"]
    streams = {"stdout": subprocess.PIPE, "text": True} | streams
    with subprocess.Popen(command, cwd=folder, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def end(process, folder):
    """With two signals, as `timeout` sends them. Returns the report."""
    process.terminate()
    process.terminate()
    shown, _ = process.communicate(timeout=60)
    assert process.returncode == 2
    assert not list((folder / "data").iterdir())
    assert not reaper.processes_in(folder / "data")
    assert "the run was interrupted" in shown
    return shown


def test_a_signal_ends_the_loading_of_data(stock, scratch):
    with started(scratch, COMPARE, setup=f"{TABLE} SELECT pg_sleep(1000);") as process:
        wait_until(lambda: is_running(scratch / "data", "t.sql"), LONG)
        end(process, scratch)
    assert [gate.fault for gate in read_record(scratch / "run.json").gates] == [None]


def test_a_signal_ends_servers_under_valgrind_and_the_times_are_reported(stock, scratch):
    query = "SELECT pg_sleep(1000) WHERE pg_read_file('/proc/self/maps') ~ 'valgrind'; TABLE t"
    with started(scratch, f"{COMPARE} --time-limit 0.01", query=query) as process:
        wait_until(lambda: is_running(scratch / "data", "callgrind"), LONG)
        assert "2MB" in end(process, scratch)
    (gate,) = read_record(scratch / "run.json").gates
    assert (gate.fault, gate.notes, gate.checks[0].ratio.pairs) == (None, [], 2)


@pytest.mark.parametrize("line", [f"{COMPARE} --precision 0.001", "search --build 18 --build 18"])
def test_a_killed_run_leaves_its_own_unfinished_record(stock, scratch, recorded, line):
    recorded.write(path := scratch / "run.json")

    def has_results():
        record = read_record(path)
        return record.search.cases if record.search else record.comparison and record.gates

    with started(scratch, f"{line} --io-method sync --time-limit 1000") as process:
        wait_until(has_results, LONG)
        process.send_signal(signal.SIGKILL)
    assert not read_record(path).finished
    wait_until(lambda: not list((scratch / "data").iterdir()))


def test_full_standard_streams_cost_no_other_output(stock, scratch):
    line = f"{COMPARE} --time-limit 0.01 --no-instructions -o report.html"
    with (
        open("/dev/full", "w") as full,
        started(scratch, line, stdout=full, stderr=full) as process,
    ):
        assert process.wait(LONG) == 4
    assert read_record(scratch / "run.json").finished
    assert "q.sql" in (scratch / "report.html").read_text()
