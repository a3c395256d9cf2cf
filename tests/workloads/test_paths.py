import re
from dataclasses import replace
from fnmatch import fnmatch

import pytest
from helpers import ROOT, arm

import pytest_pgaio as api
from pytest_pgaio.system.errors import PgaioError, Unavailable
from pytest_pgaio.workloads import source_paths, whole_server_paths
from pytest_pgaio.workloads.paths import CODE_PATHS, Statement
from pytest_pgaio.workloads.read_paths import PATHS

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
        forwards, backwards = reads(server, PATHS), reads(server, reversed(PATHS))
    assert backwards == pytest.approx(forwards, rel=0.01)
    for name, path in PATHS.items():
        if path.cache == "hot":
            assert forwards[name] == 0, name
        elif path.pages:
            assert forwards[name] > 0, name


def test_all_statements_can_share_one_server():
    first, *others = (path for path in CODE_PATHS.values() if isinstance(path, Statement))
    for path in others:
        assert path.dataset() == first.dataset()
        assert path.counted_settings() == first.counted_settings()
        assert path.server_settings() == first.server_settings()


def test_timed_workloads_name_paths_that_quick_counts():
    states = ("hot", "mixed", "cached", "cold")
    workloads = [api.Scan(k, cache=c) for k in ("seq", "bitmap", "index", "tid") for c in states]
    workloads += [api.Scan(parallel=True), api.FullScan(), api.PgbenchLoad(), api.Tpcb()]
    workloads += [api.ReadOnly(), api.ConcurrentScans(), api.ConnectionChurn(), api.Standby()]
    workloads += [api.Maintenance(c) for c in ("vacuum", "analyze", "amcheck", "pgstattuple")]
    workloads += [api.DeadRowVacuum("gin"), api.Checkpoint(), api.Recovery(full_page_writes=True)]
    for workload in workloads:
        assert workload.code_paths()
        assert not any(CODE_PATHS[name].sources for name in workload.code_paths())


def test_the_further_paths_do_what_their_names_say(hosts):
    notices = []
    further = whole_server_paths.PATHS | source_paths.PATHS
    with hosts.local.serving(arm(hosts, further["two-sessions"])) as server:
        server.session.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        # Each run checks its own plan and reads.
        samples = {name: path.reset(server) or path.run(server) for name, path in further.items()}
        server.sql("SELECT pg_stat_force_next_flush()")
        ((launched, temporary_files),) = server.sql(
            "SELECT sum(parallel_workers_launched), sum(temp_files) FROM pg_stat_database"
        )
        further["vacuum-parallel"].reset(server)
        server.sql(further["vacuum-parallel"].sql.replace("(", "(VERBOSE, "))
    assert samples["two-sessions"].metrics["bytes read"] < 450 * 8192
    assert launched == 1
    assert temporary_files >= 2
    assert any("launched 1 parallel vacuum worker" in notice for notice in notices)
    assert sum("as a failsafe" in notice for notice in notices) == 1


@pytest.mark.parametrize("kind", ["btree", "gist"])
def test_shrinking_an_index_deletes_its_pages(hosts, kind):
    shrink, details = CODE_PATHS[f"{kind}-shrink"], []
    with hosts.local.serving(arm(hosts, shrink)) as server:
        shrink.reset(server)
        server.session.add_notice_handler(lambda notice: details.append(notice.message_primary))
        server.sql("VACUUM VERBOSE fresh")
    assert int(re.search(r"(\d+) newly deleted", " ".join(details))[1]) >= 5


def test_old_wal_files_are_recycled(hosts):
    recycling = CODE_PATHS["wal-recycling"]
    query = "SELECT name FROM pg_ls_waldir()"
    with hosts.local.serving(arm(hosts, recycling)) as server:
        recycling.reset(server)
        before = set(server.sql(query))
        recycling.run(server)
        after = set(server.sql(query))
    assert len(before - after) == len(after - before) == 2


@pytest.mark.parametrize("index", ["brin", "gin", "hash", "bloom"])
def test_vacuum_reads_the_whole_of_each_further_kind_of_index(hosts, index):
    vacuum = arm(hosts, api.DeadRowVacuum(index), "sync")
    read = hosts.sample(vacuum).metrics["bytes read"]
    with hosts.local.serving(vacuum) as server:
        ((heap, indexes),) = server.sql(
            "SELECT pg_relation_size(t), pg_indexes_size(t) FROM regclass(%s::text) t",
            [f"vacuumed_{index}"],
        )
    passes = 1 if index == "brin" else 2
    assert read >= passes * heap + 0.7 * indexes > passes * heap + 30 * 8192


def test_pgstattuple_reads_the_table_and_its_index(hosts):
    assert (
        hosts.sample(arm(hosts, api.Maintenance("pgstattuple"))).metrics["bytes read"]
        > 16.5 * 2**20
    )


def test_the_docs_list_every_path():
    listed = (ROOT / "docs" / "gates.md").read_text().partition("## Code paths")[2]
    patterns = re.findall(r"`([\w*-]+)`", "".join(re.findall(r"(?m)^\|[^|]*", listed)))
    assert [name for name in CODE_PATHS if not any(fnmatch(name, p) for p in patterns)] == []
    assert [p for p in patterns if not any(fnmatch(name, p) for name in CODE_PATHS)] == []
