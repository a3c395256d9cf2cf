"""Instruction gates, on real servers under callgrind."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest
from pytest_pgaio.kinds.instructions import counting, runs
from pytest_pgaio.kinds.instructions.closer_look import closer_look
from pytest_pgaio.kinds.instructions.counting import PATHS, Counter

from pytest_pgaio import Dataset, Query, Sample, Workload
from pytest_pgaio.servers.host import Variant
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError, Unavailable
from pytest_pgaio.verdict.counts import describe
from pytest_pgaio.workloads.paths import CODE_PATHS, Statement

DATA = Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)


def variant(hosts, workload, method="worker", name="subject"):
    return Variant(name, name, hosts.subject, Setup.named(method), workload, "gate", timed=False)


def test_counts_repeat_under_racing_workers_and_a_broken_path_stops_no_other(hosts):
    broken = Statement("SELECT 1 / 0")
    paths = [CODE_PATHS["bitmap-cached"], broken, CODE_PATHS["first-row-cached"]]
    valgrind = Counter(hosts.local).valgrind()

    def count(_):
        return runs.count_paths(hosts.local, valgrind, variant(hosts, paths[0]), paths)

    with ThreadPoolExecutor(2) as pool:
        (bitmap, error, first_row), again = pool.map(count, range(2))
    assert isinstance(error, PgaioError)
    assert "division by zero" in str(error)
    for ours, theirs in ((bitmap, again[0]), (first_row, again[2])):
        assert ours.counts.instructions == pytest.approx(theirs.counts.instructions, rel=0.001)
        assert ours.counts.system_calls == pytest.approx(theirs.counts.system_calls, abs=4)
    # Only the I/O workers verify checksums, and the reset's statements are not counted.
    assert bitmap.counts.functions["pg_checksum_page"] > bitmap.counts.instructions / 3
    assert first_row.counts.instructions < 200_000
    assert not {"WaitEventSetWait", "pgstat_report_stat"} & bitmap.counts.functions.keys()


def test_marking_a_count_makes_no_workers_contend_for_a_lock(hosts):
    paths = [CODE_PATHS["first-row-cached"]] * 20
    side = replace(variant(hosts, paths[0]), setup=Setup("worker", 8))
    tallies = runs.count_paths(hosts.local, Counter(hosts.local).valgrind(), side, paths)
    functions = {name for tally in tallies for name in tally.counts.functions}
    assert "IoWorkerMain" in functions
    assert not {"LWLockQueueSelf", "perform_spin_delay"} & functions


def test_paths_share_a_server_and_a_build_is_counted_once(hosts, monkeypatch):
    unseen = str(time.time())  # The tests may have a cache that is kept.
    monkeypatch.setattr(counting, "_our_code", lambda: unseen)
    starts, count_paths = [], runs.count_paths
    monkeypatch.setattr(runs, "count_paths", lambda *a: starts.append(1) or count_paths(*a))
    first, second = (variant(hosts, path, "sync") for path in PATHS[:2])
    counter = Counter(hosts.local)
    counter.expect(second)
    hot, cached = counter.count(first), counter.count(second)
    assert "pg_checksum_page" in cached.counts.functions.keys() - hot.counts.functions.keys()
    assert Counter(hosts.local).count(first) == hot
    assert starts == [1]


@dataclass(frozen=True)
class Parallel(Workload):
    def dataset(self):
        return DATA

    def server_settings(self):
        return {"debug_parallel_query": "on", "max_parallel_workers_per_gather": "1"}

    def reset(self, server):
        server.set_cache("cached", ["t"])

    def run(self, server):
        server.sql("SELECT count(*) FROM t")
        return Sample(cost=1)


def test_a_users_own_class_is_counted_in_parallel_workers_too(hosts):
    counts = Counter(hosts.local).count(variant(hosts, Parallel())).counts
    called = {call.callee: call for call in counts.calls}
    assert called["ParallelQueryMain"].instructions > counts.instructions / 3
    # Each run reads the table anew, as it would on a new server.
    assert called["pg_checksum_page"].times == 89
    assert counts.more_instructions < 0.005 * counts.instructions


def test_a_closer_look_names_the_function_behind_new_system_calls(hosts):
    def query(times):
        sql = f"SELECT count(*) FROM t; SELECT pg_stat_file('.') FROM generate_series(1, {times})"
        return Query(sql, DATA, ["t"])

    sides = variant(hosts, query(101), "sync"), variant(hosts, query(1), "sync", "reference")
    text = describe(closer_look(hosts.local, *sides).changes[1])
    assert "+100, called from" in text
    assert "pg_stat_file" in text


def test_without_a_valgrind_that_runs_the_cause_is_given(hosts, scratch, monkeypatch):
    def no_network(cache, name):
        raise PgaioError("cannot fetch valgrind")

    monkeypatch.setattr("pytest_pgaio.builds.conda.package", no_network)
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(Unavailable, match="there is no valgrind: cannot fetch valgrind"):
        Counter(hosts.local).count(variant(hosts, PATHS[0]))
    (broken := scratch / "valgrind").write_text("#!/bin/sh\necho unhandled instruction; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr("shutil.which", lambda name: str(broken))
    with pytest.raises(Unavailable, match=r"valgrind cannot run here: .* unhandled instruction"):
        Counter(hosts.local).count(variant(hosts, PATHS[0]))


def test_stored_counts_judge_a_later_build_of_the_same_toolchain(project, never_combining):
    project.write(
        """
        def test_sum_instructions(instruction_gate):
            instruction_gate(Query("SELECT count(*) FROM t WHERE i < 0", DATA, ["t"]))

        def test_timed(gate):
            raise AssertionError("--pgaio-exact leaves this out")
        """
    )
    exact = ("--pgaio-exact", "--io-method=worker")
    assert project.run(*exact, "--update-baselines").ret == 0
    later = (*exact, f"--pgaio-bindir={never_combining}", "--pgaio-reference=none")

    result = project.run(*later, "--pgaio-html=report.html", "--pgaio-logs=logs")
    gate = project.gate("sum_instructions")
    assert (result.ret, gate.verdict, gate.counted.against) == (1, "fail", "stored")
    assert "system calls: pread" in gate.message.replace("__libc_", "")
    assert "pg_checksum_page" in (project.path / "report.html").read_text()
    kept = {path.name.split(".")[2] for path in project.path.glob("logs/*/subject/callgrind.out.*")}
    assert kept == {"backend", "io-worker"}

    assert project.run(*later, "--pgaio-accept=sum_instructions=smaller reads").ret == 0
    assert "because: smaller reads" in project.gate("sum_instructions").message

    stored = json.loads(project.baselines.read_text())
    counts = stored["gates"][0]["counts"][0]
    counts["toolchain"] = "clang 99; " + counts["toolchain"].partition("; ")[2]
    project.baselines.write_text(json.dumps(stored))
    assert project.run(*later).ret == 10
    gate = project.gate("sum_instructions")
    assert gate.verdict == "skipped"
    assert "not judged across toolchains, and the stored counts are from clang 99" in gate.message
