"""Checkpoints, recovery, standbys and shared memory."""

from dataclasses import replace

import pytest
from helpers import arm

from pytest_pgaio import CODE_PATHS, Checkpoint, Dataset, Query, Recovery, SharedMemory, Standby
from pytest_pgaio.probes.base import Mode
from pytest_pgaio.probes.totals import Writes
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.workloads.recovery import PREFETCHED


def writes(server):
    server.await_clients()
    server.sql("SELECT pg_stat_force_next_flush()")
    return Writes().take(None, server)["writes"]


@pytest.mark.parametrize(("kind", "pages"), [("dense", 600), ("scattered", 201), ("bgwriter", 450)])
def test_a_known_set_of_buffers_is_written_and_the_writes_are_counted(hosts, kind, pages):
    checkpoint = CODE_PATHS[f"checkpoint-{kind}"]
    with hosts.local.serving(arm(hosts, checkpoint)) as server:
        for _ in range(2):
            checkpoint.reset(server)
            before = writes(server)
            written = checkpoint.run(server).metrics["buffers written"]
            # A few pages of the catalogs get hint bits.
            assert pages <= written <= pages + 12
            assert pages <= writes(server) - before <= pages + 24


def test_eviction_writes_out_every_dirty_buffer(hosts):
    eviction = CODE_PATHS["evict-dirty"]
    with hosts.local.serving(arm(hosts, eviction)) as server:
        eviction.reset(server)
        before = writes(server)
        eviction.run(server)
        assert 1200 <= writes(server) - before <= 1224


def test_a_checkpoints_buffers_are_in_no_order(hosts):
    checkpoint = CODE_PATHS["checkpoint-dense"]
    with hosts.local.serving(arm(hosts, checkpoint)) as server:
        checkpoint.reset(server)
        ((order,),) = server.sql(
            "SELECT corr(bufferid, relblocknumber) FROM pg_buffercache"
            " WHERE isdirty AND relfilenode = pg_relation_filenode('ledger_2')"
        )
    assert abs(order) < 0.2


def test_recovery_prefetches_each_page_unless_that_is_off(hosts):
    cold = Recovery(pages=600, cache="cold")
    off = replace(cold, settings={"recovery_prefetch": "off"})
    assert 600 <= hosts.sample(arm(hosts, cold)).metrics[PREFETCHED] < 700
    assert hosts.sample(arm(hosts, off)).metrics[PREFETCHED] == 0


def test_a_standby_that_lost_a_row_is_an_error_and_is_removed(hosts):
    class Lossy(Standby):
        def write_wal(self, server):
            super().write_wal(server)
            server.sql("DELETE FROM ledger_2 WHERE id = 7")

    assert hosts.sample(arm(hosts, Standby(pages=600))).cost > 0
    with pytest.raises(PgaioError, match="after promotion, the tables do not hold the rows"):
        hosts.sample(arm(hosts, Lossy(pages=600)))
    assert not list(hosts.workspace.path.glob("standby-*"))


def test_shared_memory_grows_with_connections_and_not_with_buffer_blocks(hosts):
    def size(*arguments, **fields):
        sample = hosts.sample(arm(hosts, SharedMemory(*arguments, **fields)))
        return sample.metrics["shared memory"]

    assert size(1000) > 2 * size(100)
    assert size(100, settings={"shared_buffers": "512MB"}) - size(100) < 20 * 2**20


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Checkpoint("dens"), "did you mean 'dense'"),
        (lambda: Recovery(cache="hot"), "expected one of cached, cold"),
        (lambda: Standby(pages=10), "expected at least 600"),
        (lambda: Checkpoint(processes=("checkpoint",)).counted_processes, "'checkpointer'"),
        (lambda: Checkpoint(processes="startup").counted_processes, "must be a list"),
    ],
)
def test_a_bad_field_is_named(make, message):
    with pytest.raises(PgaioError, match=message):
        make()


def test_a_query_that_writes_starts_from_the_same_data_also_on_one_server(hosts):
    data = Dataset("CREATE TABLE t AS SELECT 0 AS n FROM generate_series(1, 1000)")
    update = Query("WITH u AS (UPDATE t SET n = n + 1 RETURNING n) SELECT max(n) FROM u", data)
    assert hosts.sample(arm(hosts, update)).answer == update.answer([(1,)])
    with hosts.local.serving(arm(hosts, update)) as server:
        for _ in range(2):
            update.reset(server)
            assert update.execute(server) == [(1,)]
        update.reset(server)
    read = Query("SELECT max(n) FROM t", data)
    assert hosts.sample(arm(hosts, read)).answer == read.answer([(0,)])


def test_processes_that_start_or_exit_within_a_count_are_counted(hosts, counter):
    wanted = {
        "checkpoint-scattered": {"checkpointer": "BufferSync"},
        "recovery-records": {"startup": "heap_redo", "checkpointer": "CreateCheckPoint"},
        "standby-replay": {"startup": "btree_redo", "walreceiver": "WalReceiverMain"},
        "standby-inserts": {"backend": "heap_insert"},
        "start": {"postmaster": "BufferManagerShmemInit", "startup": "StartupXLOG"},
        "stop": {"postmaster": "shmem_exit", "checkpointer": "ShutdownXLOG"},
        "autoprewarm-load": {"backend": "autoprewarm_database_main"},
    }
    variants = [replace(arm(hosts, CODE_PATHS[name]), timed=False) for name in wanted]
    results = counter.count(variants, Mode.CALLGRIND)
    for (name, functions), result in zip(wanted.items(), results, strict=True):
        files = result.files
        others = {"backend", "io-worker", *functions}
        if name not in ("start", "stop"):
            assert {file.split(".")[0] for file in files} <= others
        for role, function in functions.items():
            assert any(function in files[file] for file in files if file.startswith(role)), name


@pytest.mark.parametrize("name", ["start", "stop", "autoprewarm-load"])
def test_starting_and_stopping_can_also_be_timed(hosts, name):
    assert hosts.sample(arm(hosts, CODE_PATHS[name])).cost > 0
