import re
import resource
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import SIZES, arm
from pytest_pgaio.kinds import KINDS
from pytest_pgaio.kinds.counters import checks
from pytest_pgaio.kinds.counters.probes import counted

import pytest_pgaio as api
from pytest_pgaio.record.entry import Entry
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.run.case import Case, Terms
from pytest_pgaio.run.plan import Plan
from pytest_pgaio.run.task import Label, judged
from pytest_pgaio.servers.host import Taken
from pytest_pgaio.servers.local import LocalServer
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.verdict.policy import Policy

AHEAD = ["look-ahead at the first row", "look-ahead half-way", "look-ahead through hits and misses"]
# Over a quarter of the usual shared buffers, so it goes through a ring.
RINGED = api.Scan(megabytes=72)


def count(hosts, workload, method="worker"):
    variant = replace(arm(hosts, workload, method), timed=False, probe=counted)
    return checks.steady([hosts.sample(variant)])


def run_gate(host, build, workload, *, stored=None, reference=None, kind="counter", **plan):
    """The gate's record after all the rounds that it asks for."""
    plan = Plan(kind, workload.sized(SIZES), plan.pop("setup", Setup.named("worker")), **plan)
    entry = stored and Entry(gate="g", parameters={}, build=build.info.digest, counters=stored)
    case = Case("g", plan, host, build, reference, Terms(max_pairs=2), Answers(), entry)
    experiment = KINDS[kind].experiment(case)
    while experiment.standing():
        experiment.step()
    return judged(Label("g", "g", kind, ""), experiment.evidence(), Policy())


class Replay:
    """A host that gives each side its recorded values of one counter in turn."""

    def __init__(self, name, settings, **sides):
        self.name, self.settings = name, settings
        self.sides = {side: iter(values) for side, values in sides.items()}

    def sample(self, variants):
        metrics = ({self.name: next(self.sides[variant.name])} for variant in variants)
        return [Taken(api.Sample(cost=1, metrics=found), self.settings, None) for found in metrics]


def test_look_ahead_and_the_ring_are_the_same_under_every_method(hosts, io_uring):
    found = [count(hosts, RINGED, method) for method in ("sync", "worker", "io_uring")]
    first, half_way, mixed = (found[0][name] for name in AHEAD)
    # Sixteen reads of sixteen pages are in flight, and the ring is a little larger.
    assert first <= 4 < 100 < mixed < 256 <= half_way < found[0]["buffers taken"] < 320
    for other in found[1:]:
        assert [other[name] for name in AHEAD] == [first, half_way, mixed]


def test_less_look_ahead_and_leaving_the_ring_fail_and_say_why(hosts):
    stored = count(hosts, RINGED)

    def outcome(**settings):
        gate = run_gate(
            hosts.local, hosts.subject, replace(RINGED, settings=settings), stored=stored
        )
        return gate.verdict, len(gate.first), KINDS["counter"].explain(gate).lead

    assert outcome() == ("pass", 1, "")
    assert outcome(effective_io_concurrency="8") == (
        "fail",
        checks.MOST_RUNS,
        "The stream looks less far ahead: look-ahead half-way 271 -> 143.",
    )
    verdict, runs, lead = outcome(shared_buffers="512MB")
    assert (verdict, runs) == ("fail", checks.RUNS)
    assert re.search(r"leaves its ring: buffers taken 2\d\d -> 9,2\d\d", lead)


def test_writes_repeat_and_show_more_wal_and_more_evictions(hosts):
    tpcb = api.Tpcb(1, scale=1, buffers_mb=4, transactions=300, duration=0)
    stored = run_gate(hosts.local, hosts.subject, tpcb).steady_counters
    assert stored.keys() == {"writes", "extends", "WAL bytes"}
    smaller = run_gate(hosts.local, hosts.subject, replace(tpcb, buffers_mb=1), stored=stored)
    assert [check.name for check in smaller.counters if check.outcome == "worse"] == ["writes"]
    lean = count(hosts, replace(tpcb, settings={"full_page_writes": "off"}))
    assert checks.got_worse({"WAL bytes": lean["WAL bytes"]}, stored)


def test_the_load_counts_what_the_backends_of_pgbench_wrote(hosts):
    found = count(hosts, api.PgbenchLoad())
    assert found["WAL bytes"] > 10 * 2**20
    assert found["writes"] > 500 > found["extends"] > 0


def test_a_baseline_without_the_new_counters_passes_and_names_them(hosts):
    gate = run_gate(hosts.local, hosts.subject, api.Scan(), stored={"worker share": 1})
    assert (gate.verdict, gate.gaps) == ("pass", [])
    assert "stores them: reads, buffers taken, look-ahead" in gate.notes[0]


@pytest.mark.parametrize(
    ("name", "reference", "subject", "verdict", "runs"),
    [
        ("look-ahead at the first row", [3] * 7, [32] * 7, "fail", 7),
        ("look-ahead at the first row", [3], [5], "pass", 1),
        ("look-ahead half-way", [271] * 7, [31, 63, 31, 31, 271], "pass", 5),
        ("look-ahead half-way", [271, 271, 31], [31, 63, 31], "pass", 3),
        ("look-ahead half-way", [31, 271], [271, 271], "pass", 2),
        ("worker share", [1, 0.8], [0.85, 0.7], "pass", 2),
        ("worker share", [1, 0.8, 0.9] * 3, [0, 0.1, 0.3] * 3, "fail", 7),
        ("reads", [100] * 3, [200] * 3, "fail", 3),
        ("reads", [100, 150, 120, 210], [200, 220, 230, 200], "inconclusive", 4),
    ],
)
def test_a_count_that_timing_moves_fails_only_if_every_run_is_worse(
    stock, name, reference, subject, verdict, runs
):
    host = Replay(name, {}, subject=subject, reference=reference)
    gate = run_gate(host, stock, api.Scan(), reference=stock)
    assert (gate.verdict, len(gate.first)) == (verdict, runs)
    assert not any(check.outcome == "better" for check in gate.counters)


@pytest.mark.parametrize(
    ("settings", "share", "verdict"),
    [
        ({"io_workers": "3"}, 0.7, "fail"),
        ({"io_min_workers": "2"}, 0.7, "pass"),
        ({"io_min_workers": "2"}, 0.05, "fail"),
    ],
)
def test_a_stored_share_is_held_loosely_only_where_the_queue_can_be_busy(
    stock, settings, share, verdict
):
    host = Replay("worker share", settings, subject=[share] * 7)
    assert run_gate(host, stock, api.Scan(), stored={"worker share": 1}).verdict == verdict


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
