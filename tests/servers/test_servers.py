import os
import pwd
import stat
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import copy_build

from pytest_pgaio.record.build import BuildInfo
from pytest_pgaio.servers.availability import io_uring_cause
from pytest_pgaio.servers.settings import Setup, configuration
from pytest_pgaio.system import pagecache
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.system.workspace import filesystem

OWN_TEST = """
@pytest.mark.pgaio(settings={"work_mem": "7MB"})
def test_own(pgaio_connection, pgaio_server, pgaio_setup):
    def show(name):
        return pgaio_connection.execute("SELECT current_setting(%s)", [name]).fetchone()[0]

    assert (show("io_method"), show("fsync"), show("work_mem")) == (pgaio_setup.method, "on", "7MB")
    assert show("io_workers") == str(pgaio_setup.workers or 3)
    pgaio_server.sql("CREATE TABLE fresh_each_time ()")
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_users_test_gets_a_server_for_each_method_and_worker_count(project, workers):
    project.write(OWN_TEST)
    result = project.run("--io-method=sync,worker", "--io-workers=1,32", "-n", workers)
    result.assert_outcomes(passed=3)
    assert result.ret == 0


def test_no_one_else_gets_in(hosts):
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
        assert server.postmaster.net_connections("inet") == []
        assert server.postmaster.uids().effective != 0
        for folder in (server.folder, Path(server.address["host"])):
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        if os.geteuid() == 0:
            psql = [
                hosts.subject.bindir / "psql",
                "-h",
                server.address["host"],
                "-U",
                "postgres",
                "-l",
            ]
            for command in (psql, ["cat", server.data / "PG_VERSION"]):
                user = pwd.getpwnam("nobody").pw_uid
                done = subprocess.run(command, user=user, capture_output=True, text=True, env={})
                assert "Permission denied" in done.stderr


def test_a_settings_value_stays_text(hosts):
    value = "it's \\ a # 'value'\nlisten_addresses = '*'"
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {"my.note": value}) as server:
        assert (server.setting("my.note"), server.setting("listen_addresses")) == (value, "")


def test_a_setting_that_does_not_take_effect_is_an_error(hosts):
    with (
        pytest.raises(PgaioError, match="raise io_max_combine_limit"),
        hosts.local.throwaway(hosts.subject, Setup("sync"), {"io_combine_limit": "256kB"}),
    ):
        pass


def test_the_worker_pool_is_set_by_the_names_that_the_build_offers():
    class Nineteen:
        settings = frozenset({"io_method", "io_min_workers", "io_max_workers"})

    chosen = configuration(Nineteen, Setup("worker", 5), {})
    assert (chosen["io_min_workers"], chosen["io_max_workers"]) == ("5", "5")
    assert "io_workers" not in chosen


@pytest.mark.parametrize(
    ("log", "sysctl", "remedy"),
    [
        ('invalid value for parameter "io_method": "io_uring"', "0", "liburing"),
        ("could not setup io_uring queue: Operation not permitted", "0", "seccomp"),
        ("could not setup io_uring queue: Operation not permitted", "2", "sysctl -w"),
        ("could not setup io_uring queue: Cannot allocate memory", "0", "ulimit -l"),
        ("could not setup io_uring queue: Too many open files", "0", "ulimit -n"),
    ],
)
def test_each_cause_of_a_missing_io_uring_has_its_remedy(tmp_path, log, sysctl, remedy):
    (tmp_path / "sysctl").write_text(sysctl)
    assert remedy in io_uring_cause(log, tmp_path / "sysctl")


def test_a_ring_that_only_this_build_cannot_get_is_not_blamed_on_the_kernel(tmp_path, io_uring):
    (tmp_path / "sysctl").write_text("0")
    log = "could not setup io_uring queue: Invalid argument"
    assert io_uring_cause(log, tmp_path / "sysctl") is None


def test_a_build_that_is_unfit_for_timing_gets_a_warning():
    info = BuildInfo(
        digest="0" * 16, version="19devel", origin="source", options=["-O0", "cassert"]
    )
    assertions, optimization = info.warnings()
    assert "has assertions on" in assertions
    assert "is not optimized" in optimization


def test_cold_and_cached_are_what_they_say(hosts):
    with hosts.local.throwaway(hosts.subject, Setup("sync"), {}) as server:
        server.sql("CREATE TABLE t AS SELECT generate_series(1, 100000); CHECKPOINT")
        file = server.data / server.sql("SELECT pg_relation_filepath('t')")[0][0]
        server.set_cache("cold", ["t"])
        assert pagecache.resident([file]) <= 0.02
        server.set_cache("cached", ["t"])
        assert pagecache.resident([file]) >= 0.98


def test_data_on_tmpfs_is_never_called_cold(project, monkeypatch):
    if filesystem(Path("/dev/shm")) != "tmpfs" or psutil.disk_usage("/dev/shm").free < 2**28:
        pytest.skip("needs 256 MB of tmpfs in /dev/shm")
    project.write('def test_cold(counter_gate): counter_gate(Scan(megabytes=16, cache="cold"))')
    project.run("--pgaio-datadir=/dev/shm")
    assert "tmpfs, which cannot be cold" in project.gate("cold").message
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    project.run(fresh=True)
    assert project.gate("cold").sides["subject"].samples
    assert "tmpfs" not in project.record.machine.storage


def test_odd_surroundings_change_nothing(project, scratch, monkeypatch, stock, german):
    """Also an installation in a closed folder, as root's home is, without pg_buffercache."""
    home = scratch / "closed höme"
    copy_build(stock.bindir, home / "pg")
    (home / "pg" / "lib" / "pg_buffercache.so").unlink()
    (home / ".psqlrc").write_text("\\q\n")
    home.chmod(0o500)
    temporary = scratch / ("ein Verzeichnis, größer " * 6).strip()
    temporary.mkdir()
    temporary.chmod(0o755)
    project.pytester.makeconftest(f"import os; os.umask(0o077); os.environ['HOME'] = {str(home)!r}")
    project.write("""
        def test_scan(counter_gate):
            counter_gate(Scan(megabytes=16))

        def test_clients(pgaio_server):
            assert pgaio_server.setting("work_mem") == "4MB"
            assert "done in" in pgaio_server.pgbench("--initialize")
            assert pgaio_server.sql("SELECT count(*) FROM pgbench_branches") == [(1,)]
    """)
    nowhere = str(scratch / "nowhere")
    variables = dict.fromkeys(("PGHOST", "PGDATA", "PGSERVICE", "PGDATABASE", "PGUSER"), nowhere)
    variables |= {"PGOPTIONS": "-c work_mem=9MB", "TMPDIR": str(temporary), "LOGGING_LEVEL": "odd"}
    variables |= {
        "LANG": "de_DE.UTF-8",
        "PGAIO_CACHE": str(scratch / "mein Cäche"),
    }
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        result = project.run(f"--pgaio-bindir={home}/pg/bin", "--update-baselines", fresh=True)
    home.chmod(0o700)
    result.assert_outcomes(passed=2)
    assert not list(temporary.iterdir())
