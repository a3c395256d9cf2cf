import socket
from contextlib import closing
from dataclasses import replace

import psutil
import psycopg
import pytest
from helpers import SUITE

from pytest_pgaio import Dataset, Query, Setup
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.managed_host import ManagedHost
from pytest_pgaio.servers.managed import COMMENT

PASSWORD = "s3cret-Wört"


@pytest.fixture
def servers(hosts, monkeypatch):
    """Two real servers on loopback, each with an ordinary role and a table of its own."""
    conninfos = {}
    for method in ("sync", "worker"):
        folder = hosts.local.clusters.copy(hosts.subject)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (folder / "data" / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all dba 127.0.0.1/32 scram-sha-256\n"
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c io_method={method}"
        start = [hosts.subject.bindir / "pg_ctl", "start", "-D", "data", "-l", "log", "-o", options]
        hosts.workspace.run(start, cwd=folder, owner=hosts.workspace.owner)
        address = f"host=127.0.0.1 port={port}"
        with psycopg.connect(f"{address} user=postgres", autocommit=True) as admin:
            admin.execute(f"CREATE ROLE dba LOGIN PASSWORD '{PASSWORD}'")
            admin.execute("CREATE DATABASE shop OWNER dba")
        conninfos[method] = f"{address} user=dba dbname=shop password={PASSWORD}"
        query(conninfos[method], "CREATE TABLE pgbench_accounts AS SELECT 'precious' AS it")
        monkeypatch.setenv(method.upper(), conninfos[method])
    return conninfos


def query(conninfo, statement):
    with psycopg.connect(conninfo, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


BOTH = ("--pgaio-server=old=env:SYNC", "--pgaio-server=new=env:WORKER")


def test_servers_are_compared_inside_our_own_schemas(project, servers):
    abandoned = "pgaio_0123456789ab"
    query(
        servers["sync"], f"CREATE SCHEMA {abandoned}; COMMENT ON SCHEMA {abandoned} IS '{COMMENT}'"
    )
    query(servers["sync"], "CREATE SCHEMA pgaio_ffffffffffff")
    names = ("load", "tpcb[2-*", "scan[seq-*")
    options = [*(f"--pgaio-gate={name}" for name in names), "--pgaio-bound=*=100"]
    options += ["--pgaio-size=scan_mb=16", "--pgaio-price=old=100", "--pgaio-price=new=200"]
    run = project.start(*SUITE, *BOTH, *options, "--pgaio-markdown=summary.md")
    commands = set()
    while run.poll() is None:
        commands |= {" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])}
    output = run.communicate()[0]

    assert project.verdicts == {
        "load[new]": "pass",
        "scan[seq-cached-new]": "pass",
        "scan[seq-cold-new]": "skipped",
        "tpcb[2-new]": "pass",
    }, output
    assert "round trip" in output
    assert "cannot be made cold" in output
    files = [(project.path / name).read_text() for name in ("run.json", "summary.md")]
    assert "per dollar a month" in files[1]
    assert any("pgbench" in command for command in commands)
    assert PASSWORD not in " ".join([output, *files, *commands])
    for conninfo in servers.values():
        assert query(conninfo, "TABLE pgbench_accounts") == [("precious",)]
    schemas = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'pgaio%'"
    assert [query(c, schemas) for c in servers.values()] == [[("pgaio_ffffffffffff",)], []]


def test_a_password_stays_out_of_every_error(gates, servers, monkeypatch):
    typed = gates.run(BOTH[0], f"--pgaio-server=new={servers['worker']}")
    assert "shows in the process list" in typed.text
    assert PASSWORD not in "\n".join(typed.errlines)
    for conninfo, cause in (
        (f"{servers['worker']}-wrong", "password authentication failed"),
        (f"{servers['worker']} {PASSWORD}", "neither key=value pairs nor a URI"),
    ):
        monkeypatch.setenv("WORKER", conninfo)
        result = gates.run(*BOTH)
        assert cause in result.text
        assert PASSWORD not in result.text


def test_data_that_a_query_changed_is_loaded_anew(hosts, servers):
    data = Dataset("CREATE TABLE t AS SELECT 0 AS n")
    update = Query("UPDATE t SET n = n + 1 RETURNING n", data)
    read = Query("SELECT 't'::regclass::oid, n FROM t", data)
    resources = replace(hosts.resources, servers={"old": servers["sync"]})
    with closing(ManagedHost(resources)) as host:
        variants = [
            Variant("a", "a", hosts.subject, Setup.managed("old"), w) for w in (update, read)
        ]
        updated, _, first, second = (host.sample([variants[n]])[0].sample for n in (0, 0, 1, 1))
        assert host.sample(variants[:1])[0].sample.answer == updated.answer == update.answer([(1,)])
    assert first.answer == second.answer
