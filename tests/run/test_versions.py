"""What 19 does differently, on an 18 server."""

import threading
from dataclasses import replace

import psutil
import pytest
from helpers import SIZES, SUITE, arm, wait_until
from simulation import BUILD, OTHER_BUILD, Machine, run_gate

import pytest_pgaio as api
from pytest_pgaio.builds.build import Build
from pytest_pgaio.hosts.host import Taken
from pytest_pgaio.record.gate import Acceptance
from pytest_pgaio.run.stored import StoredBaselines
from pytest_pgaio.run.timed.straddle import Reads, straddle
from pytest_pgaio.servers import local, statistics
from pytest_pgaio.servers.settings import Setup, configuration, read_back
from pytest_pgaio.system.errors import Unavailable, Undecided
from pytest_pgaio.verdict.policy import Policy, decide


def resize_pool(server, workers):
    with server.connect() as connection:
        connection.execute(f"ALTER SYSTEM SET io_workers = {workers}")
        connection.execute("SELECT pg_reload_conf()")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda reads: reads.depth > 5, (Reads(16), Reads(4))),
        (lambda reads: reads.depth > 4 or reads.blocks >= 4, (Reads(16), Reads(4, 3))),
        (lambda reads: reads.blocks > 8, (Reads(16), Reads(4, 8))),
        (lambda reads: reads.depth > 1, (Reads(16), Reads(1))),
        (lambda reads: reads.depth > 2 or reads.blocks > 1, (Reads(16), Reads(2, 1))),
        (lambda reads: reads.depth > 40, (Reads(64), Reads(32))),
        (lambda reads: True, None),
        (lambda reads: False, None),
    ],
)
def test_two_settings_are_found_on_either_side_of_any_rule(rule, expected):
    assert straddle(rule) == expected


def test_a_threshold_gate_whose_sides_both_go_asynchronous_finds_an_inline_one(hosts, io_uring):
    over = api.Scan(settings={"effective_io_concurrency": "16"}, goes_async=True)
    under = replace(over, goes_async=False).sized(SIZES)
    sides = {"setup": Setup("io_uring"), "against": under, "at_most": 1.1}
    gate = run_gate(hosts.local, hosts.subject, over, kind="timed", **sides)
    assert gate.sides["control"].settings["effective_io_concurrency"] == "4"
    assert gate.sides["control"].medians("metrics")["async threads"] == 0
    assert "stay inline with 16 blocks at depth 4" in gate.notes[0]


@pytest.mark.parametrize(("losers", "kind"), [(1, "incapable"), (2, "undecided")])
def test_a_build_that_never_goes_asynchronous_fails_only_if_the_reference_does(losers, kind):
    class Rules(Machine):
        def sample(self, variants):
            return [self.read(variant) for variant in variants]

        def read(self, variant):
            # The rule of 19, under which the gate's first two settings both go asynchronous.
            settings = {"io_combine_limit": "16", **variant.workload.settings}
            deep = int(settings["effective_io_concurrency"]) > 4
            large = int(settings["io_combine_limit"]) >= 4
            went = (deep or large) and variant.build not in (BUILD, OTHER_BUILD)[:losers]
            if variant.workload.goes_async not in (None, went):
                raise Undecided("the sides do not straddle the rule")
            return Taken(api.Sample(cost=1, metrics={"async threads": went}), {}, None)

    over, under = (
        api.Scan(settings={"effective_io_concurrency": str(depth)}, goes_async=depth > 4)
        for depth in (16, 4)
    )
    sides = {"setup": Setup("io_uring"), "against": under, "at_most": 1.1}
    fault = run_gate(Rules(None), BUILD, over, kind="timed", reference=OTHER_BUILD, **sides).fault
    assert (fault.kind, "stayed inline at every depth" in fault.text) == (kind, True)


def test_auto_is_the_fixed_pool_of_18_which_has_no_gate_for_growth(project):
    result = project.run(*SUITE, "--io-workers=AUTO,3,1", "-k", "grow or test_tpcb", "--co", "-q")
    names = [line.partition("::")[2] for line in result.outlines if "::" in line]
    assert names == ["test_tpcb[2-worker-3]", "test_tpcb[2-worker-1]"]


def test_auto_leaves_the_pool_to_the_server_and_a_number_pins_it(stock):
    elastic = Build(stock.bindir, stock.info)
    vars(elastic)["settings"] = {"io_method", "io_min_workers", "io_max_workers"}
    pinned, auto = (configuration(elastic, Setup.named(f"worker-{n}"), {}) for n in (5, "auto"))
    assert dict(pinned.items() - auto.items()) == {"io_min_workers": "5", "io_max_workers": "5"}


@pytest.mark.parametrize(("kind", "share"), [("seq", 1), ("index", 0)])
def test_new_workers_count_in_a_pools_share_and_backends_that_exit_do_not(hosts, kind, share):
    """On 18, an index scan makes its own reads."""
    scan = arm(hosts, api.Scan(kind, selectivity=20))
    with hosts.local.serving(scan) as server:
        server.elastic = True
        scan.workload.reset(server)
        before = statistics.reading(server)
        resize_pool(server, 8)
        wait_until(lambda: len(server.io_workers()) == 8)
        with server.connect() as other:
            backend = psutil.Process(other.info.backend_pid)
            for name, value in scan.workload.session_settings().items():
                other.execute("SELECT set_config(%s, %s, false)", [name, value])
            other.execute(scan.workload.statement())
        wait_until(lambda: not backend.is_running())
        assert statistics.since(server, before)["worker share"] == pytest.approx(share, abs=0.15)


def test_a_timed_sample_waits_until_an_elastic_pool_may_grow(hosts, monkeypatch):
    class Uptime(api.Workload):
        def run(self, server):
            ((age,),) = server.sql("SELECT clock_timestamp() - pg_postmaster_start_time()")
            return api.Sample(cost=age.total_seconds())

    pool = {"io_min_workers": "3", "io_max_workers": "8", "io_worker_launch_interval": "500ms"}
    monkeypatch.setattr(local, "read_back", lambda *given: read_back(*given) | pool)
    assert hosts.sample(arm(hosts, Uptime(), "worker-3")).cost >= 1.5


def test_cold_scans_see_whether_the_pool_grows(hosts, monkeypatch):
    growth = arm(hosts, api.PoolGrowth())
    with hosts.local.serving(growth) as server:
        with pytest.raises(Unavailable, match="fixed size"):
            growth.workload.run(server)
        server.elastic, server.settings["io_max_workers"] = True, "8"
        monkeypatch.setattr("pytest_pgaio.workloads.pool.PATIENCE", 0.05)
        assert growth.workload.run(server).metrics == {"I/O workers added": 0}
        monkeypatch.setattr("pytest_pgaio.workloads.pool.PATIENCE", 30)
        later = threading.Timer(1, resize_pool, [server, 4])
        later.start()
        assert growth.workload.run(server).metrics == {"I/O workers added": 1}
        later.join()


@pytest.mark.parametrize(("added", "verdict"), [([2], "pass"), ([0, 1], "pass"), ([0] * 3, "fail")])
def test_a_pool_that_never_grows_fails_without_any_baseline(added, verdict):
    samples = (api.Sample(cost=1, metrics={"I/O workers added": n}) for n in added)
    gate = run_gate(Machine(lambda _: next(samples)), BUILD, api.PoolGrowth())
    assert (gate.verdict, len(gate.first), gate.gaps) == (verdict, len(added), [])
    assert decide(gate, Policy(acceptance=Acceptance(ratio=100, reason="r"))).verdict == verdict


def test_a_major_version_without_shipped_baselines_is_named(cache, stock, tmp_path):
    def lack(version):
        build = stock.info.model_copy(update={"version": version})
        shelf = StoredBaselines(
            cache, build, "full", root=tmp_path, folder=None, recording=False, gates=[]
        )
        return shelf.lack("load[sync]", None)

    assert lack("20devel") == "no baseline, as none are shipped for PostgreSQL 20"
    assert lack("18.1") == "no baseline"
