import subprocess
from dataclasses import replace

from helpers import arm

import pytest_pgaio as api
from pytest_pgaio.probes.observing import observe
from pytest_pgaio.servers.settings import Setup, configuration

DATA = api.Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 2000) i", megabytes=1)


def test_a_used_copy_becomes_what_a_new_one_would_be(hosts):
    side = arm(hosts, api.Query("SELECT 1", DATA))
    with hosts.local.spare_copy(side) as used:
        with (used / "data" / "global" / "pg_control").open("r+b") as file:
            file.write(b"same size")
        (used / "data" / "pg_xact").rename(used / "data" / "base" / "moved")
        (used / "data" / "PG_VERSION").unlink()
        (used / "data" / "PG_VERSION").mkdir()
        (used / "changed").touch()
    with hosts.local.spare_copy(side) as again, hosts.local.spare_copy(side) as new:
        assert again == used != new
        assert subprocess.run(["diff", "-r", again, new]).returncode == 0
        assert {path.stat().st_uid for path in again.rglob("*")} == {new.stat().st_uid}


def test_a_query_that_only_reads_dirties_no_buffer_not_even_of_the_catalogs(hosts):
    query = api.Query("SELECT count(*) FROM t, pg_attribute WHERE i = attnum", DATA)
    totals = observe(hosts.local, replace(arm(hosts, query), timed=False)).counts.totals
    assert (totals["buffers left dirty"], totals["WAL bytes"]) == (0, 0)


def test_no_server_gets_huge_pages_by_luck(stock):
    def chosen(**settings):
        return configuration(stock, Setup("sync"), settings)["huge_pages"]

    assert (chosen(), chosen(huge_pages="try"), chosen(huge_pages="on")) == ("off", "off", "on")
