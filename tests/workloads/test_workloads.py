import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from helpers import SIZES, arm
from hypothesis import given
from hypothesis import strategies as st

import pytest_pgaio as api
from pytest_pgaio.builds.conda import tool
from pytest_pgaio.system.errors import PgaioError, Undecided
from pytest_pgaio.workloads import pgbench
from pytest_pgaio.workloads.fio import parse_fio
from pytest_pgaio.workloads.full_scan import QUERIES
from pytest_pgaio.workloads.load import parse_phases
from pytest_pgaio.workloads.read_only import parse_sysbench

PARSERS = [pgbench.parse_summary, parse_phases, parse_sysbench, parse_fio]
needs_sysbench = pytest.mark.skipif(not shutil.which("sysbench"), reason="needs sysbench")


def assert_latencies_fit(sample, clients, units=1):
    """A client has one transaction under way at a time, and the tail is bounded by Cantelli."""
    mean, deviation, p99 = (
        sample.metrics[f"latency {n}, ms"] for n in ("mean", "deviation", "p99")
    )
    transaction = units * sample.cost
    assert 0 < mean <= 1.01 * clients * transaction * 1e3
    assert mean - deviation / 9 <= p99 <= mean + 10 * deviation


def test_a_transaction_that_pgbench_logs_as_instant_lasts_until_the_next_one():
    log = ["0 1 0 0 100 999000", "0 2 0 0 101 1000", "0 3 500 0 101 4500"]
    assert list(pgbench.parse_log(log)) == [(2.0, 101.001), (3.0, 101.004), (0.5, 101.0045)]
    assert list(pgbench.parse_log([])) == []


def test_every_kind_of_scan_and_every_method_gives_the_same_answer(hosts):
    scans = [api.Scan(kind) for kind in ("seq", "bitmap", "index", "tid")]
    scans += [api.Scan(parallel=True), api.Scan(cache="cold", settings={"debug_io_direct": "data"})]
    samples = [
        hosts.sample(arm(hosts, scan, method)) for scan in scans for method in ("sync", "worker")
    ]
    assert len({sample.answer for sample in samples}) == 1
    assert samples[0].metrics["bytes read"] == pytest.approx(16 * 2**20, rel=0.02)


def test_the_workers_share_shows_who_read(hosts):
    scans = [api.Scan(), api.Scan(settings={"effective_io_concurrency": "0"})]
    ahead, not_ahead = (hosts.sample(arm(hosts, scan)).metrics["worker share"] for scan in scans)
    assert not_ahead < 0.1 < 0.5 < ahead


@pytest.mark.parametrize("command", ["vacuum", "analyze", "prewarm", "amcheck"])
def test_maintenance_reads_the_whole_table(hosts, command):
    assert hosts.sample(arm(hosts, api.Maintenance(command))).metrics["bytes read"] > 15 * 2**20


@pytest.mark.parametrize("index", ["btree", "gist", "spgist"])
def test_vacuum_of_dead_rows_reads_the_index_and_the_heap_twice_each_time(hosts, index):
    vacuum = arm(hosts, api.DeadRowVacuum(index), "sync")
    samples = [hosts.sample(vacuum) for _ in range(3)]
    with hosts.local.serving(vacuum) as server:
        (table,) = vacuum.workload.tables()
        sizes = f"SELECT pg_relation_size('{table}'), pg_indexes_size('{table}')"
        heap, indexes = server.sql(sizes)[0]
    assert samples[-1].metrics["bytes read"] == pytest.approx(2 * heap + indexes, rel=0.05)
    reads = [sample.metrics["reads"] for sample in samples]
    assert max(reads) == pytest.approx(min(reads), rel=0.01)


def test_full_scans_report_a_hit_ratio_for_each_table(hosts):
    metrics = {query: hosts.sample(arm(hosts, api.FullScan(query))).metrics for query in QUERIES}
    assert all(found["hit ratio of pgbench_accounts"] < 0.1 for found in metrics.values())
    assert "hit ratio of pgbench_branches" in metrics["join"]


def test_io_uring_is_seen_to_go_asynchronous(hosts, io_uring):
    def scan(depth, expected):
        settings = {"effective_io_concurrency": depth}
        return hosts.sample(
            arm(hosts, api.Scan(settings=settings, goes_async=expected), "io_uring")
        )

    assert scan("16", True).metrics["async threads"] > 0
    with pytest.raises(Undecided, match="stayed inline"):
        scan("4", True)


def test_one_core_confines_the_whole_server(hosts):
    with hosts.local.serving(arm(hosts, api.Scan(one_core=True))) as server:
        assert {len(process.cpu_affinity()) for process in server.processes()} == {1}


def test_pgbench_is_read_under_a_german_locale(hosts, german):
    load = hosts.sample(arm(hosts, api.PgbenchLoad()))
    assert {"client-side generate", "vacuum", "primary keys"} <= set(load.phases)
    assert 0 < sum(load.phases.values()) < load.cost + 0.05
    tpcb = hosts.sample(arm(hosts, api.Tpcb(2)))
    assert len(tpcb.phases) == 7
    assert_latencies_fit(tpcb, clients=2)


@pytest.mark.parametrize(
    ("workload", "clients"),
    [(api.ConcurrentScans(clients=4), 4), (api.ConnectionChurn(), 2), (api.ReadOnly(10), 10)],
)
def test_session_workloads_give_a_throughput_and_latencies(hosts, workload, clients):
    units = workload.round_trips if workload.unit == "qps" else 1
    assert_latencies_fit(hosts.sample(arm(hosts, workload)), clients, units)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("SELECT 1 / 0;", "division by zero"),
        (
            "DO $$ BEGIN IF random() < 0.5 THEN RAISE serialization_failure; END IF; END $$;",
            "failed tr",
        ),
    ],
)
def test_failed_transactions_give_an_error_and_no_number(hosts, script, message):
    with (
        hosts.local.serving(arm(hosts, api.Tpcb())) as server,
        pytest.raises(PgaioError, match=message),
    ):
        pgbench.benchmark(server, clients=1, transactions=60, scripts=[script])


@needs_sysbench
def test_pgbench_and_sysbench_issue_the_same_mix(hosts, german):
    def mix(workload):
        with hosts.local.serving(arm(hosts, workload)) as server:
            start = server.log.stat().st_size
            assert workload.sized(SIZES).run(server).metrics["latency mean, ms"] > 0
            log = server.log.read_bytes()[start:].decode()
        statements = re.findall(r"(?:execute [^:]*|statement): (.*?);?$", log, re.MULTILINE)
        ours = (text for text in statements if re.match("BEGIN|COMMIT|.*sbtest[0-9]+ WHERE", text))
        spans = {int(b) - int(a) for a, b in re.findall(r"\$1 = '(\d+)', \$2 = '(\d+)'", log)}
        return Counter(re.sub(r"sbtest\d+", "T", text) for text in ours), spans

    workload = api.ReadOnly(1, transactions=20, settings={"log_statement": "all"})
    counts, spans = mix(workload)
    assert (counts.total(), spans) == (20 * 16, {99})
    assert mix(replace(workload, sysbench=True)) == (counts, spans)


@needs_sysbench
def test_sysbench_reports_throughput_over_time(hosts):
    assert len(hosts.sample(arm(hosts, api.ReadOnly(1, sysbench=True, duration=3))).series) >= 2


def test_fio_is_read_under_a_german_locale(hosts, io_uring, german):
    sample = hosts.sample(arm(hosts, api.FioRead(force_async=True, one_core=True), "io_uring"))
    assert 0.001 < 1 / sample.cost < 1000
    with pytest.raises(PgaioError, match="fio-3"):
        parse_fio(hosts.workspace.run([tool(hosts.cache, "fio"), "--version"]))


def test_a_client_that_crashes_gives_its_output(hosts):
    with pytest.raises(PgaioError, match=r"killed by signal 11:\s+tps = 5"):
        hosts.workspace.run(["sh", "-c", "ulimit -c 0; echo 'tps = 5'; kill -SEGV $$"])


@given(st.sampled_from(PARSERS), st.text() | st.sampled_from(['{"jobs": [{}]}', "tps = 5 ("]))
def test_other_output_is_never_a_number(parse, output):
    with pytest.raises(PgaioError, match="did not print"):
        parse(output)
