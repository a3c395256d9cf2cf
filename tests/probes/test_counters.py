"""The probes of counter gates, on real servers."""

import os
import re
import resource
import subprocess
import sys
from dataclasses import replace

from helpers import arm
from simulation import run_gate

import pytest_pgaio as api
from pytest_pgaio.builds.build import Build
from pytest_pgaio.probes.base import Mode
from pytest_pgaio.probes.observing import observe
from pytest_pgaio.probes.one_core import on_one_core
from pytest_pgaio.servers.local import LocalServer
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.verdict.counts import compare
from pytest_pgaio.verdict.wording import change_sentence

AHEAD = ["look-ahead at the first row", "look-ahead half-way", "look-ahead through hits and misses"]
# Over a quarter of the usual shared buffers, so it goes through a ring.
RINGED = api.Scan(megabytes=72)


def count(hosts, workload, method="worker", **settings):
    return observe(hosts.local, arm(hosts, replace(workload, settings=settings), method)).counts


def failures(old, new):
    changes = compare([old], [new])
    return {one.measure: change_sentence(one) for one in changes if one.outcome == "fail"}


def test_look_ahead_and_the_ring_are_the_same_under_every_method(hosts, io_uring):
    found = [count(hosts, RINGED, method).totals for method in ("sync", "worker", "io_uring")]
    first, half_way, mixed = (found[0][name] for name in AHEAD)
    # Sixteen reads of sixteen pages are in flight, and the ring is a little larger.
    assert first <= 4 < 100 < mixed < 256 <= half_way < found[0]["buffers taken"] < 320
    for other in found[1:]:
        assert [other[name] for name in AHEAD] == [first, half_way, mixed]


def test_while_pins_are_counted_no_worker_can_overtake_its_backend(hosts):
    def schedules(server):
        pids = [process.pid for process in server.processes()]
        return {(*os.sched_getaffinity(pid), os.sched_getscheduler(pid)) for pid in pids}

    with hosts.local.serving(arm(hosts, RINGED)) as server:
        before = schedules(server)
        with on_one_core(server):
            ((_core, policy),) = schedules(server)
        assert (policy, schedules(server)) == (os.SCHED_BATCH, before)


def test_buffers_taken_are_not_counted_in_a_pool_that_the_probes_would_fill(hosts):
    for megabytes, counted in ((1, False), (16, True)):
        tpcb = api.Tpcb(clients=1, scale=1, buffers_mb=megabytes, transactions=20)
        assert ("buffers taken" in observe(hosts.local, arm(hosts, tpcb)).counts.totals) == counted


def test_less_look_ahead_and_leaving_the_ring_fail_and_say_why(hosts):
    stock = count(hosts, RINGED)
    assert not failures(stock, count(hosts, RINGED))
    shallow = failures(stock, count(hosts, RINGED, effective_io_concurrency="8"))
    assert shallow["look-ahead half-way"] == "look-ahead half-way 271 -> 143"
    ringless = failures(stock, count(hosts, RINGED, shared_buffers="512MB"))
    assert re.fullmatch(r"buffers taken 2\d\d -> 9,2\d\d", ringless["buffers taken"])


def test_writes_show_more_wal_and_more_evictions(hosts):
    tpcb = api.Tpcb(1, scale=1, buffers_mb=4, transactions=300, duration=0)
    stock = count(hosts, tpcb)
    assert failures(stock, count(hosts, replace(tpcb, buffers_mb=1))).keys() == {"writes"}
    assert failures(count(hosts, tpcb, full_page_writes="off"), stock).keys() == {"WAL bytes"}


def test_a_load_that_leaves_its_ring_takes_more_buffers_and_its_fewer_writes_are_no_gain(hosts):
    # COPY's ring is an eighth of shared buffers at most.
    ringed = count(hosts, api.PgbenchLoad(), shared_buffers="32MB")
    roomy = count(hosts, api.PgbenchLoad(), shared_buffers="256MB")
    assert ringed.totals["WAL bytes"] > 10 * 2**20
    assert ringed.totals["writes"] > 500 > ringed.totals["extends"] > 0
    assert "buffers taken" in failures(ringed, roomy)
    (writes,) = (one for one in compare([ringed], [roomy]) if one.measure == "writes")
    assert writes.after < writes.before / 2
    assert not writes.gain


def test_memory_that_is_kept_shows_as_growth_and_memory_that_is_freed_as_the_peak(hosts):
    data = api.Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 2000) i", megabytes=1)

    def memory(expression):
        return count(hosts, api.Query(f"SELECT count({expression}) FROM t", data, ["t"]))

    stock = memory("i")
    # A session never forgets a setting with a new name.
    leaking = memory("set_config('a.b' || md5(random()::text), '', false)")
    assert "client backend +" in failures(stock, leaking)["memory growth"]
    hungry = memory("CASE i WHEN 1 THEN md5(repeat('x', 8000000 + i)) END")
    assert [name for name in failures(stock, hungry) if "memory" in name] == ["peak memory"]


def test_without_contrib_the_reads_are_counted_and_the_rest_is_named(hosts, monkeypatch):
    monkeypatch.setattr(Build, "has_module", lambda build, name: False)
    result = observe(hosts.local, arm(hosts, api.Scan()))
    assert result.counts.totals["reads"] > 100
    for measure in ("buffers taken", "memory growth", "look-ahead half-way"):
        (sentence,) = (sentence for sentence in result.gaps if measure in sentence)
        assert sentence.endswith("install PostgreSQL's contrib")


def test_a_baseline_without_the_new_counters_passes_and_names_them(hosts, counter):
    stored = {"worker share": 1}
    gate = run_gate(hosts.local, hosts.subject, api.Scan(), stored=stored, counter=counter)
    assert (gate.verdict, gate.gaps) == ("pass", [])
    assert re.search("--update-baselines: reads, .*buffers taken, look-ahead", gate.notes[0])


def test_a_thousand_connections_are_skipped_where_a_hard_limit_is_too_low(project, io_uring):
    def run(hard):
        options = ("--io-method=io_uring", "--pgaio-gate=tpcb_churn_large", "--pgaio-max-pairs=1")
        command = [sys.executable, "-m", "pytest", "--pyargs", "pytest_pgaio.suite"]
        limit = ["prlimit", f"--nofile=1024:{hard}"]
        subprocess.run([*limit, *command, *project.arguments(*options)], cwd=project.path)
        return project.gate("tpcb_churn_large")

    low = run(1024)
    assert low.verdict == "skipped"
    assert "do not allow 1000 connections" in low.message
    assert "ulimit -n" in low.message
    if (hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) > 4096:
        assert "ulimit -n" not in run(hard).message


def test_a_start_is_tried_again_while_earlier_rings_still_hold_locked_memory(hosts, monkeypatch):
    def refused_once(server):
        monkeypatch.undo()
        server.log.write_text("FATAL:  could not setup io_uring queue: Cannot allocate memory\n")
        hosts.workspace.give(server.log.parent)

    monkeypatch.setattr(LocalServer, "_spawn", refused_once)
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
        assert server.setting("io_method") == "sync"


def test_a_query_that_writes_has_its_writes_counted(hosts):
    data = api.Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)
    update = replace(arm(hosts, api.Query("UPDATE t SET i = i + 1", data)), timed=False)
    first, second = (observe(hosts.local, update).counts.totals for _ in range(2))
    assert first["extends"] == second["extends"] > 80
    assert first["WAL bytes"] > 2**20


def test_a_table_that_is_left_larger_fails_by_its_name(hosts):
    data = api.Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)
    few, all_rows = (api.Query(f"UPDATE t SET i = 0 WHERE i <= {n}", data) for n in (10, 20000))
    said = failures(count(hosts, few), count(hosts, all_rows))
    assert "t +" in said["size on disk"]
    assert "WAL records" in said


def test_the_memory_of_the_startup_process_and_of_parallel_workers_is_seen(hosts):
    peak, growth = (f"{name} of short-lived processes" for name in ("peak memory", "memory growth"))
    recovery = api.CODE_PATHS["recovery-full-pages"]
    stock = count(hosts, recovery)
    hungry = count(hosts, recovery, wal_decode_buffer_size="8MB", maintenance_io_concurrency="1000")
    assert "startup +" in failures(stock, hungry)[peak]
    parallel = count(hosts, api.Scan(parallel=True))
    assert parallel.parts[peak]["parallel worker"] > 2**18 > parallel.totals[growth]


def test_scans_that_share_a_server_count_as_on_a_new_one(hosts, counter):
    sides = [
        replace(arm(hosts, each), timed=False) for each in (api.Maintenance("prewarm"), RINGED)
    ]
    sides[0] = replace(sides[0], workload=replace(sides[0].workload, megabytes=72))
    *_, shared = counter.count([*sides, sides[1]], Mode.SHARED)
    assert len(list(hosts.workspace.path.glob("cluster-*"))) == 1
    (new,) = counter.count(sides[1:], Mode.ORDINARY)
    assert (shared.shared, new.shared) == (True, False)
    changes = compare([new.counts], [shared.counts])
    assert len(changes) > 6
    assert not [change for change in changes if change.reported]
