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
from helpers import copy_build

from pytest_pgaio import Dataset, Query, Sample, Workload
from pytest_pgaio.builds.keep import keep
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.probes.base import CountResult, Mode
from pytest_pgaio.probes.count_cache import CountCache
from pytest_pgaio.probes.counter import Counter
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.measures import MEASURES
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import BuildFault, PgaioError, Unavailable
from pytest_pgaio.verdict.counts import compare
from pytest_pgaio.verdict.wording import change_sentence
from pytest_pgaio.workloads.paths import CODE_PATHS, Statement

DATA = Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)
BITMAP, FIRST_ROW = CODE_PATHS["bitmap-cached"], CODE_PATHS["first-row-cached"]


def variant(hosts, workload, method="worker", name="subject"):
    return Variant(name, name, hosts.subject, Setup.named(method), workload, "gate", timed=False)


def count(counter, *variants, mode=Mode.CALLGRIND):
    futures = [counter.submit_anew(each, mode) for each in variants]
    return [future.exception() or future.result().counts for future in futures]


def twice(hosts, method, *workloads):
    """The first server's counts, once a second one has counted the same in the opposite order."""
    variants = [variant(hosts, workload, method) for workload in workloads]

    def on_one_server(order):
        try:
            return count(counter := Counter(hosts.local), *variants[::order])[::order]
        finally:
            counter.stop()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(on_one_server, (1, -1))
    for ours, theirs in zip(first, second, strict=True):
        for name, total in ours.totals.items() if isinstance(ours, Counts) else ():
            row = MEASURES[name]
            assert row.repeats(*sorted([total, theirs.totals[name]])) or not row.judged, name
    return first


def test_counts_repeat_in_any_order_and_a_broken_path_stops_no_other(hosts):
    paths = BITMAP, Statement("SELECT 1 / 0"), CODE_PATHS["create-table-as"], FIRST_ROW
    bitmap, error, _, first_row = twice(hosts, "worker", *paths)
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


def test_a_new_backend_costs_the_same_after_the_catalogs_were_vacuumed(hosts):
    _, connect = twice(hosts, "sync", CODE_PATHS["temporary"], CODE_PATHS["connect"])
    assert not [name for name in connect.parts["system calls"] if "pread" in name]


@pytest.mark.parametrize("names", ["checkpoint-dense checkpoint-scattered", "hash-build truncate"])
def test_a_path_that_writes_costs_the_same_after_another(hosts, names):
    _, last = twice(hosts, "sync", *(CODE_PATHS[name] for name in names.split()))
    assert last.totals["instructions"] > 100_000


def test_counts_repeat_under_io_uring_with_its_waits_for_kernel_threads(hosts, io_uring):
    (bitmap,) = twice(hosts, "io_uring", BITMAP)
    assert bitmap.calls["pgaio_uring_wait_one io_uring_wait_cqes"] > 10
    assert "sched_yield" not in {*bitmap.parts["instructions"], *bitmap.parts["system calls"]}
    assert bitmap.toolchain.endswith("io_uring at full depth")


def test_marking_a_count_makes_no_workers_contend_for_a_lock(hosts, counter):
    side = replace(variant(hosts, FIRST_ROW), setup=Setup("worker", 8))
    results = counter.on_own_server(side, lambda warm: [warm.count(FIRST_ROW) for _ in range(12)])
    results = results.result()
    functions = {name for result in results for name in result.counts.parts["instructions"]}
    assert "IoWorkerMain" in functions
    assert not {"LWLockQueueSelf", "perform_spin_delay"} & functions


def test_paths_share_a_server_and_a_recount_gets_another(hosts, counter):
    def backends(path, number):
        result = counter.submit_anew(variant(hosts, path, "sync"), Mode.CALLGRIND, number).result()
        return {name.split(".")[1] for name in result.files}

    assert backends(BITMAP, 0) == backends(FIRST_ROW, 0) != backends(FIRST_ROW, 1)


@pytest.mark.parametrize("mode", [Mode.CALLGRIND, Mode.ORDINARY])
def test_only_a_first_count_that_was_remembered_comes_from_the_cache(hosts, monkeypatch, mode):
    # The tests may have a cache that is kept.
    monkeypatch.setattr(CountCache, "_our_code", str(time.time()))
    taken = CountResult(Counts(totals={"reads": 7}))
    Counter(hosts.local).remember(side := variant(hosts, FIRST_ROW, "sync"), mode, taken)
    later = Counter(hosts.local)
    later.submit_anew = lambda *_: "anew"
    assert later.submit(side, mode).result() == taken
    assert later.submit(side, mode, 1) == "anew"
    assert later.submit(variant(hosts, BITMAP, "sync"), mode) == "anew"
    assert later.submit(variant(hosts, FIRST_ROW, "worker"), mode) == "anew"
    later.forget(side, mode)
    assert later.submit(side, mode) == "anew"


def test_what_is_logged_left_on_disk_and_spilled_is_counted(hosts, counter):
    names = ("create-table-as", "sort-on-disk", "vacuum-truncate", "space-reuse")
    paths = [CODE_PATHS[name] for name in names]
    made, sort, truncated, reused = count(counter, *(variant(hosts, p, "sync") for p in paths))
    assert made.totals["WAL records"] > 400
    assert made.parts["size on disk"]["fresh"] >= 400 * 8192
    assert sort.totals["temporary files"] > 30_000 > made.totals["temporary files"]
    assert truncated.totals["size on disk"] < 8 * 8192
    assert reused.totals["size on disk"] < 1.2 * 100 * 8192


def test_a_lock_function_that_a_patch_renamed_is_a_gap_and_no_gain(hosts, counter, scratch):
    copy_build(hosts.subject.bindir, scratch / "b")
    program = scratch / "b" / "bin" / "postgres"
    renamed = program.read_bytes().replace(b"AcquireOrWait\0", b"AcquireOrWaiT\0")
    program.unlink()
    program.write_bytes(renamed)
    program.chmod(0o755)
    side = replace(variant(hosts, FIRST_ROW, "sync"), build=keep(hosts.cache, program.parent))
    (result,) = counter.count([side], Mode.CALLGRIND)
    assert "instructions" in result.counts.totals
    assert "lock acquisitions" not in result.counts.totals
    assert result.gaps[0].endswith("this build has no function LWLockAcquireOrWait")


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


def test_a_users_own_class_is_counted_in_parallel_workers_too(hosts, counter):
    first, _, last = count(counter, *[variant(hosts, Parallel())] * 3)
    instructions = first.totals["instructions"]
    assert first.within["instructions"]["ParallelWorkerMain ParallelQueryMain"] > instructions / 3
    # Each run reads the table anew, as it would on a new server.
    assert last.calls["PageIsVerified pg_checksum_page"] == 89
    assert last.totals["instructions"] == pytest.approx(instructions, rel=0.005)


def test_the_leader_of_a_parallel_index_build_does_not_spin_for_its_workers(hosts, counter):
    building = Statement(
        "BEGIN; SET LOCAL min_parallel_table_scan_size = 0; SET LOCAL max_parallel_workers = 2;"
        " SET LOCAL max_parallel_maintenance_workers = 1; CREATE INDEX ON wide ((1)); ROLLBACK"
    )
    (counts,) = count(counter, variant(hosts, building, "sync"))
    assert counts.calls["ParallelWorkerMain _bt_parallel_build_main"] == 1
    assert counts.calls["WaitForParallelWorkersToAttach GetBackgroundWorkerPid"] < 10


def test_counts_under_the_timed_settings_name_the_function_behind_new_system_calls(hosts, counter):
    def side(times):
        sql = f"SELECT count(*) FROM t; SELECT pg_stat_file('.') FROM generate_series(1, {times})"
        return variant(hosts, Query(sql, DATA, ["t"]), "sync")

    old, new = counter.count([side(1), side(101)], Mode.AS_TIMED)
    assert "wal_buffers" not in new.settings
    text = change_sentence(compare([old.counts], [new.counts])[1])
    assert "+100, called from" in text
    assert "pg_stat_file" in text


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it needs an instruction of AVX-512")
def test_zeroes_that_extend_a_file_are_no_writes(hosts, counter):
    """Otherwise a patch would fail for the way in which it makes room, as cf/7141 did."""
    growing = Statement("INSERT INTO tiny SELECT generate_series(1, 5000)")
    (result,) = counter.count([variant(hosts, growing, "sync")], Mode.CALLGRIND)
    assert result.counts.totals["system calls"] > 20  # One for each new page.
    assert result.counts.totals["blocks written"] == 0


def test_a_build_that_valgrind_cannot_run_is_not_blamed(hosts, counter, scratch):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    source = 'int Pg_magic_func(void) { __asm__("vpxord %zmm0, %zmm0, %zmm0"); return 0; }'
    compiler = ["cc", "-shared", "-x", "c", "-o", scratch / "wide.so", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    wide = Statement(f"LOAD '{scratch / 'wide.so'}'")
    with pytest.raises(Unavailable, match="AVX-512; build without -march=native") as raised:
        counter.count([variant(hosts, wide, "sync")], Mode.CALLGRIND)
    assert not isinstance(raised.value, BuildFault)


def test_without_a_valgrind_that_runs_the_cause_is_given(hosts, scratch, monkeypatch):
    def no_network(cache, name):
        raise PgaioError("cannot fetch valgrind")

    monkeypatch.setattr("pytest_pgaio.builds.conda.package", no_network)
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(Unavailable, match="there is no valgrind: cannot fetch valgrind"):
        Counter(hosts.local).count([variant(hosts, FIRST_ROW)], Mode.CALLGRIND)
    (broken := scratch / "valgrind").write_text("#!/bin/sh\necho unhandled instruction; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr("shutil.which", lambda name: str(broken))
    with pytest.raises(Unavailable, match=r"valgrind cannot run here: .* unhandled instruction"):
        Counter(hosts.local).count([variant(hosts, FIRST_ROW)], Mode.CALLGRIND)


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


def test_no_workload_follows_one_of_a_users_that_may_have_changed_the_data():
    deleting, reading = Query("DELETE FROM t", DATA), Query("TABLE t", DATA)
    assert deleting.can_follow(deleting)
    assert not reading.can_follow(deleting)
    assert not reading.can_follow(Parallel())
    assert not Parallel().can_follow(FIRST_ROW)
