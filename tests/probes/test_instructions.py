"""Counting on real servers under callgrind."""

import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from pytest_pgaio import Dataset, Query, Sample, Workload
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.probes import counting
from pytest_pgaio.probes.counting import Counting, WarmServer, count
from pytest_pgaio.record.measures import MEASURES
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import BuildFault, PgaioError, Unavailable
from pytest_pgaio.verdict.counts import compare
from pytest_pgaio.verdict.wording import change_sentence
from pytest_pgaio.workloads.paths import CODE_PATHS, SEQUENCES, Statement

DATA = Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)
BITMAP, FIRST_ROW = CODE_PATHS["bitmap-cached"], CODE_PATHS["first-row-cached"]


def variant(hosts, workload, method="worker", name="subject"):
    return Variant(name, name, hosts.subject, Setup.named(method), workload, "gate", timed=False)


def twice(hosts, method, *workloads):
    """The first server's results, once a second one beside it has counted the same."""
    variants = [variant(hosts, workload, method) for workload in workloads]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: count(hosts.local, variants), range(2))
    for ours, theirs in zip(first, second, strict=True):
        for name, total in ours[0].counts.totals.items() if isinstance(ours, list) else ():
            assert MEASURES[name].repeats(*sorted([total, theirs[0].counts.totals[name]])), name
    return [result[0].counts if isinstance(result, list) else result for result in first]


def test_counts_repeat_under_racing_workers_and_a_broken_path_stops_no_other(hosts):
    bitmap, error, first_row = twice(hosts, "worker", BITMAP, Statement("SELECT 1 / 0"), FIRST_ROW)
    assert isinstance(error, PgaioError)
    assert "division by zero" in str(error)
    # Only the I/O workers verify checksums, and the reset's statements are not counted.
    functions = bitmap.parts["instructions"]
    assert functions["pg_checksum_page"] > bitmap.totals["instructions"] / 3
    assert not {"WaitEventSetWait", "pgstat_report_stat"} & functions.keys()
    assert first_row.totals["instructions"] < 200_000
    # Each of 400 pages is looked up, entered in the buffer table and then read.
    assert bitmap.parts["lock acquisitions"]["BitmapHeapScanNextBlock"] == 400
    assert (
        bitmap.totals["exclusive lock acquisitions"] > 400 > first_row.totals["lock acquisitions"]
    )


def test_counts_repeat_under_io_uring_with_its_waits_for_kernel_threads(hosts, io_uring):
    (bitmap,) = twice(hosts, "io_uring", BITMAP)
    assert bitmap.calls["pgaio_uring_wait_one io_uring_wait_cqes"] > 10
    assert "sched_yield" not in {*bitmap.parts["instructions"], *bitmap.parts["system calls"]}
    assert bitmap.toolchain.endswith("io_uring at full depth")


def test_marking_a_count_makes_no_workers_contend_for_a_lock(hosts):
    side = replace(variant(hosts, FIRST_ROW), setup=Setup("worker", 8))
    with WarmServer(hosts.local, side) as warm:
        results = [warm.count(FIRST_ROW) for _ in range(12)]
    functions = {name for result in results for name in result.counts.parts["instructions"]}
    assert "IoWorkerMain" in functions
    assert not {"LWLockQueueSelf", "perform_spin_delay"} & functions


def test_paths_share_a_server_and_only_a_confirmed_first_count_is_cached(hosts, monkeypatch):
    # The tests may have a cache that is kept.
    monkeypatch.setattr(Counting, "_our_code", str(time.time()))
    passes, one_pass = [], counting.one_pass
    monkeypatch.setattr(counting, "one_pass", lambda *a: passes.append(len(a[3])) or one_pass(*a))
    first, second = (variant(hosts, path, "sync") for path in SEQUENCES[0][:2])
    run = Counting(hosts.local)
    run.expect(second)
    hot, cached = run.count(first), run.count(second)
    assert hot.counts.totals["instructions"] < cached.counts.totals["instructions"]
    run.confirm(first)
    assert passes == [2]

    later = Counting(hosts.local)
    assert later.count(first) == hot
    assert passes == [2]
    assert later.count(first, 1).files != hot.files
    assert passes == [2, 1]

    monkeypatch.setattr(counting, "one_pass", lambda *a: [PgaioError("counted anew")] * len(a[3]))
    with pytest.raises(PgaioError, match="counted anew"):
        Counting(hosts.local).count(second)
    later.forget(first)
    with pytest.raises(PgaioError, match="counted anew"):
        Counting(hosts.local).count(first)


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
    run, side = Counting(hosts.local), variant(hosts, Parallel())
    first, last = run.count(side, 0).counts, run.count(side, 2).counts
    instructions = first.totals["instructions"]
    assert first.within["instructions"]["ParallelWorkerMain ParallelQueryMain"] > instructions / 3
    # Each run reads the table anew, as it would on a new server.
    assert last.calls["PageIsVerified pg_checksum_page"] == 89
    assert last.totals["instructions"] == pytest.approx(instructions, rel=0.005)


def test_counts_under_the_timed_settings_name_the_function_behind_new_system_calls(hosts):
    def side(times):
        sql = f"SELECT count(*) FROM t; SELECT pg_stat_file('.') FROM generate_series(1, {times})"
        return variant(hosts, Query(sql, DATA, ["t"]), "sync")

    (old,), (new,) = count(hosts.local, [side(1), side(101)], as_timed=True)
    assert "wal_level" not in new.settings
    text = change_sentence(compare([old.counts], [new.counts])[1])
    assert "+100, called from" in text
    assert "pg_stat_file" in text


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it needs an instruction of AVX-512")
def test_zeroes_that_extend_a_file_are_no_writes(hosts):
    """Otherwise a patch would fail for the way in which it makes room, as cf/7141 did."""
    growing = Statement("INSERT INTO tiny SELECT generate_series(1, 5000)")
    ((result,),) = count(hosts.local, [variant(hosts, growing, "sync")])
    assert result.counts.totals["system calls"] > 20  # One for each new page.
    assert result.counts.totals["blocks written"] == 0


def test_a_build_that_valgrind_cannot_run_is_not_blamed(hosts, scratch):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    source = 'int Pg_magic_func(void) { __asm__("vpxord %zmm0, %zmm0, %zmm0"); return 0; }'
    compiler = ["cc", "-shared", "-x", "c", "-o", scratch / "wide.so", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    wide = Statement(f"LOAD '{scratch / 'wide.so'}'")
    with pytest.raises(Unavailable, match="AVX-512; build without -march=native") as raised:
        Counting(hosts.local).count(variant(hosts, wide, "sync"))
    assert not isinstance(raised.value, BuildFault)


def test_without_a_valgrind_that_runs_the_cause_is_given(hosts, scratch, monkeypatch):
    def no_network(cache, name):
        raise PgaioError("cannot fetch valgrind")

    monkeypatch.setattr("pytest_pgaio.builds.conda.package", no_network)
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(Unavailable, match="there is no valgrind: cannot fetch valgrind"):
        Counting(hosts.local).count(variant(hosts, FIRST_ROW))
    (broken := scratch / "valgrind").write_text("#!/bin/sh\necho unhandled instruction; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr("shutil.which", lambda name: str(broken))
    with pytest.raises(Unavailable, match=r"valgrind cannot run here: .* unhandled instruction"):
        Counting(hosts.local).count(variant(hosts, FIRST_ROW))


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
    assert re.search(r"system calls \d+ -> \d+: (__libc_)?pread", gate.message)
    assert "pg_checksum_page" in (project.path / "report.html").read_text()
    kept = {path.name.split(".")[2] for path in project.path.glob("logs/*/subject/callgrind.out.*")}
    assert kept == {"backend", "io-worker"}

    assert project.run(*later, "--pgaio-accept=sum_instructions=20:smaller reads").ret == 0
    assert "because: smaller reads" in project.gate("sum_instructions").message

    stored = json.loads(project.baselines.read_text())
    counts = stored["gates"][0]["counts"][0]
    del counts["instructions"]  # As when that count did not repeat.
    project.baselines.write_text(json.dumps(stored))
    assert project.run(*later).ret == 1
    assert "until --update-baselines: instructions" in project.gate("sum_instructions").gaps[0]

    counts["toolchain"] = "clang 99; " + counts["toolchain"].partition("; ")[2]
    project.baselines.write_text(json.dumps(stored))
    assert project.run(*later).ret == 10
    gate = project.gate("sum_instructions")
    assert gate.verdict == "skipped"
    assert "not judged across toolchains; the stored counts are from clang 99" in gate.message
