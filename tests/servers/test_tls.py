"""pgbench must reach a managed server in every way that psycopg does."""

import shutil
import socket
from contextlib import ExitStack, closing

import psycopg
import pytest

from pytest_pgaio.builds.build import Build
from pytest_pgaio.hosts.clusters import Clusters
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.servers.managed import Managed
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.system.workspace import Workspace
from pytest_pgaio.workloads.base import Workload, pgbench_data

PASSWORD, KEY_PASSWORD = "s3cret-Wört", "open #sesame"


class Tls:
    """A real server on loopback that takes `dba` by password and `robot` by certificate."""

    def __init__(self, workspace, build, folder):
        self.workspace, self.build, self.folder = workspace, build, folder
        self._certificate("server", "localhost", "-noenc")
        self._certificate("stranger", "localhost", "-noenc")
        self._certificate("robot", "robot", "-passout", f"pass:{KEY_PASSWORD}")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"host=localhost hostaddr=127.0.0.1 port={self.port} dbname=postgres"
        data = folder / "data"
        (data / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\n"
            "hostssl all dba 127.0.0.1/32 scram-sha-256\nhostssl all robot 127.0.0.1/32 cert\n"
        )
        for name in ("server.crt", "server.key", "robot.crt"):
            workspace.give(shutil.copy(folder / name, data / name))
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c ssl=on -c ssl_ca_file=robot.crt"
        start = [build.bindir / "pg_ctl", "start", "-D", "data", "-l", "log", "-o", options]
        workspace.run(start, cwd=folder, owner=workspace.owner)
        self.admin(
            f"CREATE ROLE dba LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE robot LOGIN;"
            "GRANT CREATE ON DATABASE postgres TO dba, robot; GRANT ALL ON SCHEMA public TO dba;"
            "SET ROLE dba; CREATE TABLE pgbench_accounts AS SELECT 'precious' AS it"
        )

    def admin(self, statement):
        with psycopg.connect(f"{self.address} user=postgres", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def benchmark(self, conninfo):
        managed = Managed("it", conninfo, self.workspace, self.build)
        with closing(managed), managed.serving("data", pgbench_data(1).create, 60) as server:
            return server.pgbench("--select-only", "--transactions=3")

    def _certificate(self, file, name, *options):
        command = [self.build.bindir / "openssl", "req", "-x509", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", *options]
        command += ["-keyout", f"{file}.key", "-out", f"{file}.crt"]
        self.workspace.run(command, cwd=self.folder)


@pytest.fixture(scope="module")
def running(cache, stock):
    with closing(Workspace()) as workspace:
        yield Tls(workspace, stock, Clusters(cache, workspace).copy(stock))


@pytest.fixture
def tls(running, tmp_path, monkeypatch):
    """The user has an empty home, and works in a folder with the certificates."""
    (tmp_path / "home" / ".postgresql").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for file in (*running.folder.glob("*.crt"), running.folder / "robot.key"):
        shutil.copy(file, tmp_path)
    return running


DBA = f"user=dba password={PASSWORD} sslmode=verify-full"
DONE = "actually processed: 3/3"


def test_the_root_certificate_in_the_users_home_is_found(tls):
    shutil.copy("server.crt", "home/.postgresql/root.crt")
    assert DONE in tls.benchmark(f"{tls.address} {DBA}")


def test_relative_files_and_a_key_with_a_password_work(tls):
    files = "sslrootcert=server.crt sslcert=robot.crt sslkey=./robot.key"
    robot = f"user=robot sslmode=verify-full {files} sslpassword='{KEY_PASSWORD}'"
    assert DONE in tls.benchmark(f"{tls.address} {robot}")


@pytest.mark.parametrize("file", ["home/.pg_service.conf", "services"])
def test_a_service_works_and_its_search_path_does_not_expose_the_users_tables(
    tls, tmp_path, monkeypatch, file
):
    lines = ["[shop]", *tls.address.split(), "user=dba", "sslmode=verify-full"]
    lines += ["sslrootcert=server.crt", "passfile=passwords", "options=-c search_path=public"]
    (tmp_path / file).write_text("\n".join(lines))
    (tmp_path / "passwords").touch(mode=0o600)
    (tmp_path / "passwords").write_text(f"localhost:{tls.port}:*:dba:{PASSWORD}\n")
    if file == "services":
        monkeypatch.setenv("PGSERVICEFILE", file)
    assert DONE in tls.benchmark("service=shop")
    assert tls.admin("TABLE public.pgbench_accounts") == [("precious",)]


def test_a_wrong_certificate_or_service_is_refused_with_its_cause(tls):
    with pytest.raises(PgaioError, match=r"server it: .*certificate verify failed"):
        tls.benchmark(f"{tls.address} {DBA} sslrootcert=stranger.crt")
    with pytest.raises(PgaioError, match='service "absent" not found'):
        tls.benchmark(f"{tls.address} service=absent")


def test_a_build_without_tls_does_not_drive_the_server(tls, cache, stock, tmp_path):
    programs = {"postgres": "exit 0", "pgbench": "echo SSL support is not compiled in; exit 1"}
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    options = Options(server={"it": f"{tls.address} {DBA} sslrootcert=server.crt"})
    with ExitStack() as stack:
        hosts = Hosts(options, cache, Build(tmp_path, stock.info), stack)
        variant = Variant("it", "it", hosts.subject, Setup.managed("it"), Workload())
        with hosts.host_for(variant.workload).serving(variant) as server:
            assert "done in" in server.pgbench("--initialize", "--init-steps=t")
