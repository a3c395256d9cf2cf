import os
import pty
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pytest
from helpers import SUITE

from pytest_pgaio import Dataset, Query, Sample, Scan, Workload
from pytest_pgaio.builds.keep import keep
from pytest_pgaio.cli import main
from pytest_pgaio.run.answers import Answers
from pytest_pgaio.servers import disk_format
from pytest_pgaio.servers.host import Variant
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError

TOY_GATE = """
    import dataclasses

    @dataclasses.dataclass(frozen=True)
    class Relations(Workload):
        def run(self, server):
            server.sql("CREATE TEMPORARY TABLE one_more ()" if {grow} else "SELECT")
            (count,) = server.sql("SELECT count(*) FROM pg_class")[0]
            return Sample(cost=1, metrics=dict(relations=count))

    def test_relations(toy_gate):
        toy_gate(Relations())
"""


def variant(hosts, workload, name="subject", method="sync"):
    return Variant(name, name, hosts.subject, Setup.named(method), workload, "gate")


def test_a_new_kind_is_one_file_and_is_sampled_judged_stored_and_reported(project, capsys):
    shutil.copy(Path(__file__).parents[1] / "toy_kind.py", project.path / "conftest.py")
    project.write(TOY_GATE.format(grow=False))
    assert project.run("--update-baselines").ret == 0
    assert project.run().ret == 0
    before = project.gate("relations").sides["subject"].samples[0].metrics["relations"]

    project.write(TOY_GATE.format(grow=True))
    result = project.run("--pgaio-html=report.html")
    gate = project.gate("relations")
    assert (result.ret, gate.kind, gate.message) == (1, "toy", f"{before + 1:g} relations")
    assert gate.message in result.text
    assert gate.message in (project.path / "report.html").read_text()
    capsys.readouterr()
    assert main(["report", "run.json"]) == 0
    assert gate.message in capsys.readouterr().out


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
