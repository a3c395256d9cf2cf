from dataclasses import replace

import pytest
from helpers import arm

import pytest_pgaio as api
from pytest_pgaio.system.errors import PgaioError, Unavailable
from pytest_pgaio.workloads.paths import CODE_PATHS

PARTS = api.Dataset(
    "CREATE TABLE parts (a int, long text) PARTITION BY RANGE (a);"
    " CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (100);"
    " CREATE TABLE high PARTITION OF parts DEFAULT; CREATE TABLE nothing (a int);"
    " ALTER TABLE parts ALTER long SET STORAGE EXTERNAL; CREATE INDEX ON parts (a);"
    " INSERT INTO parts SELECT i, repeat('x', 9000) FROM generate_series(1, 200) i",
    megabytes=3,
)


def test_hot_reads_nothing_mixed_reads_half_and_the_answer_is_the_same(hosts):
    samples = [
        hosts.sample(arm(hosts, api.Scan(cache=state))) for state in ("hot", "mixed", "cached")
    ]
    ratios = [sample.metrics["hit ratio of scanned"] for sample in samples]
    assert ratios == pytest.approx([1, 0.5, 0], abs=0.01)
    assert len({sample.answer for sample in samples}) == 1


def test_hot_takes_in_partitions_indexes_toast_and_empty_tables(hosts):
    sql = "SELECT sum(length(long || '')), (SELECT count(*) FROM nothing) FROM parts WHERE a > 90"
    query = api.Query(sql, PARTS, ["parts", "low", "nothing"], cache="hot", expect_plan="Scan")
    hot, cached = (
        hosts.sample(arm(hosts, replace(query, cache=state))) for state in ("hot", "cached")
    )
    # What is left is a few pages of the catalogs.
    assert hot.metrics["bytes read"] < 30 * 8192 < 100 * 8192 < cached.metrics["bytes read"]


def test_data_that_cannot_be_hot_is_refused_with_both_sizes(hosts):
    with pytest.raises(Unavailable, match=r"17 MB of data does not fit in shared_buffers=8MB"):
        hosts.sample(arm(hosts, api.Scan(cache="hot", settings={"shared_buffers": "8MB"})))
    assert api.Scan(cache="hot", megabytes=1000).server_settings() == {"shared_buffers": "1312MB"}


def test_a_statement_that_misses_is_not_passed_off_as_hot(hosts):
    hot = CODE_PATHS["seq-wide-hot"]
    with hosts.local.serving(arm(hosts, hot)) as server:
        replace(hot, cache="mixed").reset(server)
        with pytest.raises(PgaioError, match="pages of wide were not in shared buffers"):
            hot.run(server)


def test_one_server_runs_every_path_in_any_order_with_the_same_reads(hosts):
    def reads(server, names):
        found = {}
        for name in names:
            # The first run loads catalogs.
            for _ in range(2):
                CODE_PATHS[name].reset(server)
                found[name] = CODE_PATHS[name].run(server).metrics["reads"]
        return found

    with hosts.local.serving(arm(hosts, CODE_PATHS["copy"])) as server:
        forwards, backwards = reads(server, CODE_PATHS), reads(server, reversed(CODE_PATHS))
    assert backwards == pytest.approx(forwards, rel=0.01)
    for name, path in CODE_PATHS.items():
        if path.cache == "hot":
            assert forwards[name] == 0, name
        elif path.pages:
            assert forwards[name] > 0, name


@pytest.mark.parametrize("index", ["brin", "gin", "hash", "bloom"])
def test_vacuum_reads_the_whole_of_each_further_kind_of_index(hosts, index):
    vacuum = arm(hosts, api.DeadRowVacuum(index), "sync")
    read = hosts.sample(vacuum).metrics["bytes read"]
    with hosts.local.serving(vacuum) as server:
        ((heap, indexes),) = server.sql(
            "SELECT pg_relation_size('vacuumed'), pg_indexes_size('vacuumed')"
        )
    passes = 1 if index == "brin" else 2
    assert read >= passes * heap + 0.7 * indexes > passes * heap + 30 * 8192


def test_pgstattuple_reads_the_table_and_its_index(hosts):
    assert (
        hosts.sample(arm(hosts, api.Maintenance("pgstattuple"))).metrics["bytes read"]
        > 16.5 * 2**20
    )
