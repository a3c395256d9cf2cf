import os
import pty
import subprocess
import sys
from dataclasses import dataclass, replace

import psutil
import pytest
from helpers import SUITE

from pytest_pgaio import Dataset, Query, Sample, Scan, Workload
from pytest_pgaio.builds.keep import keep
from pytest_pgaio.hosts import disk_format
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError


def variant(hosts, workload, name="subject", method="sync"):
    return Variant(name, name, hosts.subject, Setup.named(method), workload, "gate")


def test_no_timed_sample_is_the_first_to_touch_its_shared_buffers(hosts):
    @dataclass(frozen=True)
    class Watched(Scan):
        def run(self, server):
            backend = psutil.Process(server.session.info.backend_pid)
            before = backend.memory_info().shared
            sample = super().run(server)
            sample.metrics["newly mapped"] = backend.memory_info().shared - before
            return sample

    scan = variant(hosts, Watched(megabytes=16))
    assert hosts.sample(replace(scan, timed=False)).metrics["newly mapped"] > 15 * 2**20
    for _ in ("all buffers", "those that it took"):
        assert hosts.sample(scan).metrics["newly mapped"] < 3 * 2**20


def test_the_servers_of_a_round_start_together_and_only_one_runs_at_a_time(hosts):
    servers, awake = [], []

    @dataclass(frozen=True)
    class Looking(Workload):
        def run(self, server):
            awake.append([s.postmaster.status() != psutil.STATUS_STOPPED for s in servers])
            servers.append(server)
            return Sample(cost=1)

    hosts.local.sample([variant(hosts, Looking(), name) for name in "abc"])
    assert awake == [[], [False], [False, False]]
    assert len({server.data for server in servers}) == 3


def test_answers_are_compared_across_settings_within_a_gate_only(hosts):
    data = Dataset("CREATE TABLE t AS SELECT i FROM generate_series(1, 20000) i", megabytes=1)
    answers = Answers()
    scan = Query("SELECT count(*), current_setting('work_mem') FROM t", data, ["t"])
    right = hosts.sample(variant(hosts, scan)).answer
    answers.check(hosts.local, variant(hosts, scan), right)
    other = variant(hosts, replace(scan, settings={"work_mem": "1MB"}), "control")
    wrong = hosts.sample(other).answer
    answers.check(hosts.local, replace(other, gate="another"), wrong)
    with pytest.raises(PgaioError, match=r"wrong answer: control .* than subject"):
        answers.check(hosts.local, other, wrong)


def test_builds_share_clusters_only_if_they_write_the_same_files(hosts, never_combining, scratch):
    clusters = hosts.local.clusters
    assert clusters.format_of(keep(hosts.cache, never_combining)) == clusters.format_of(
        hosts.subject
    )

    data = clusters.copy(hosts.subject) / "data"
    before = disk_format.digest(hosts.subject, data)
    for path in (min(data.glob("pg_wal/0*")), data / "base" / "5" / "1259"):
        with path.open("r+b") as file:
            file.write(b"\xff")
        assert before != (before := disk_format.digest(hosts.subject, data))


def test_a_terminal_gets_a_bar_and_a_log_gets_none(project):
    options = (*SUITE, "--pgaio-gate=scan[seq-cached-*", "--pgaio-size=scan_mb=16")
    arguments = project.arguments(*options, "--pgaio-bound=*=0.01", "--pgaio-max-pairs=4")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", *arguments]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "160"}
    with subprocess.Popen(command, stdout=theirs, env=terminal), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012  (how a terminal ends)
            while True:
                shown += screen.read(4096)
    assert b"\x1b[2K" in shown
    assert b"s left, suspect: scan[seq-cached-worker-3]" in shown
    assert "\x1b" not in project.run(*arguments).text
