import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from helpers import arm, wait_until

from pytest_pgaio import Scan, Setup
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.servers.launch import Launch
from pytest_pgaio.servers.local import LocalServer
from pytest_pgaio.system import reaper, workspace
from pytest_pgaio.system.errors import PgaioError, Unavailable
from pytest_pgaio.system.workspace import Workspace, machine_lock

BUSY = """
def test_counters(counter_gate):
    counter_gate(Scan(megabytes=16))

def test_busy(gate):
    gate(Tpcb(scale=1, duration=60), at_most=1.3)
"""


def running(folder, name):
    return [process for process in reaper.processes_in(folder) if process.name() == name]


def start_busy(project, folder):
    """Returns pytest and the processes that it has started, once pgbench is under way."""
    project.write(BUSY)
    run = project.start(
        f"--pgaio-datadir={folder}",
        "--update-baselines",
        start_new_session=True,
        # A shell's background job, as in CI, starts with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: any(log.stat().st_size for log in folder.glob("*/tmp*/log.*")))
    return run, reaper.processes_in(folder)


def segments(processes):
    """The System V shared memory that these processes made."""
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    return [row for row in rows if row[4] in {str(process.pid) for process in processes}]


@pytest.mark.parametrize(
    "how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_nothing_outlives_an_interrupted_run(project, scratch, how):
    run, processes = start_busy(project, scratch)
    assert {"postgres", "pgbench"} <= {process.name() for process in processes}
    assert segments(processes)
    assert not [m for p in processes for m in p.memory_maps() if m.path.startswith("/dev/shm")]
    (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
    wait_until(lambda: not any(map(reaper.is_alive, processes)), seconds=10)
    run.communicate()
    wait_until(lambda: not list(scratch.iterdir()))
    assert run.returncode != 0
    assert not segments(processes)
    assert (project.verdicts, project.record.finished) == ({"counters[worker-3]": "pass"}, False)
    assert not project.baselines.exists()


def test_the_next_run_clears_up_a_dead_one_and_nothing_else(project, scratch):
    live = Workspace(scratch)
    foreign = scratch / "pgaio-run-not-ours"
    foreign.mkdir()
    run, processes = start_busy(project, scratch)
    (dead,) = set(scratch.iterdir()) - {live.path, foreign}
    with subprocess.Popen(["cat"], cwd=dead, stdin=subprocess.PIPE) as visitor:
        children = psutil.Process(run.pid).children()
        watcher = [child for child in children if reaper.__name__ in child.cmdline()]
        for process in (*watcher, psutil.Process(run.pid), *running(dead, "postgres")):
            process.kill()
        run.communicate()
        assert dead.exists()
        Workspace(scratch).close()
        assert set(scratch.iterdir()) == {live.path, foreign}
        assert not any(map(reaper.is_alive, processes))
        assert visitor.poll() is None
    live.close()
    assert not segments(processes)


def test_a_fault_is_an_error_with_its_cause_and_other_gates_go_on(project):
    project.write("""
        import dataclasses, os, signal

        @dataclasses.dataclass(frozen=True)
        class Sabotage(Workload):
            victim: str
            signal: int

            def run(self, server):
                pid = server.postmaster.pid if self.victim == "postmaster" else server.sql(
                    "SELECT pid FROM pg_stat_activity WHERE backend_type = %s", [self.victim])[0][0]
                os.kill(pid, self.signal)
                server.sql("SELECT pg_sleep(0.5)")
                return Sample(cost=1)

        def test_server(gate):
            gate(Sabotage("postmaster", signal.SIGKILL), against="worker-1")

        def test_worker(gate):
            gate(Sabotage("io worker", signal.SIGKILL), against="worker-1")

        def test_frozen(gate):
            gate(Sabotage("client backend", signal.SIGSTOP), against="worker-1")

        def test_hung(gate):
            gate(Query("SELECT pg_sleep(1000) FROM t", DATA, ["t"]))

        def test_unrelated(gate):
            gate(slow_under("sync"), at_most=1.3)
    """)
    assert project.run("--pgaio-timeout=4", "--update-baselines").ret == 1
    causes = {
        "server": "the postmaster died",
        "worker": "signal 9",
        "frozen": "within 4 s",
        "hung": "within 4 s",
    }
    for name, cause in causes.items():
        gate = project.gate(name)
        assert (gate.verdict, gate.sides) == ("error", {})
        assert cause in gate.message
        assert "server log:" in gate.message
    assert project.gate("unrelated").verdict == "pass"
    assert not project.baselines.exists()


def test_a_full_disk_is_named(project, scratch):
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "tmpfs", scratch]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        project.write("def test_load(gate): gate(PgbenchLoad(scale=10), at_most=1.3)")
        assert project.run(f"--pgaio-datadir={scratch}").ret == 1
        assert "No space left on device" in project.gate("load").message
        assert not list(scratch.iterdir())
    finally:
        subprocess.run(["umount", scratch], check=True)


def test_a_second_run_waits_for_the_first_and_says_so(gates):
    with machine_lock(print):
        run = gates.start("-k", "counters", "--update-baselines")
        waiting = next(line for line in run.stdout if "waiting for another run" in line)
        assert re.search(rf"process {os.getpid()}, started \d+:\d\d:\d\d ago as `.*py", waiting)
        assert not (gates.path / "run.json").exists()
    run.communicate()
    assert run.returncode == 0


def test_the_other_runs_command_is_shown_without_its_values(monkeypatch, tmp_path):
    monkeypatch.setenv("PGAIO_LOCK", str(lock := tmp_path / "lock"))
    lock.touch()
    (tmp_path / "hold.py").write_text(
        "import fcntl; fcntl.flock(f := open('lock'), 2); print(); input()"
    )
    command = [sys.executable, "-u", "hold.py", "--s=a=password=secret", "postgres://a:secret@b"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    said = []
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as other:
        other.stdout.readline()
        with machine_lock(lambda line: (said.append(line), other.communicate(b"\n"))):
            assert said[0].endswith("hold.py --s=... postgres://...`")
    assert f"process {other.pid}," in said[0]


def test_a_lock_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PGAIO_LOCK", str(tmp_path / "absent" / "lock"))
    with pytest.raises(PgaioError, match=r"absent/lock: No such file.*PGAIO_LOCK"):
        ExitStack().enter_context(machine_lock(print))


def test_a_killed_server_whose_files_have_gone_leaves_no_shared_memory(hosts):
    """As on a delayed disk, which ends when the run does."""
    folder = hosts.local.clusters.copy(hosts.subject)
    server = LocalServer(
        hosts.workspace, folder, Launch(hosts.subject, Setup("sync"), hosts.subject)
    )
    server.start()
    assert segments([server.postmaster])
    server.freeze()
    (server.data / "postmaster.pid").unlink()
    reaper.end_processes(folder)
    server.disconnect()
    assert not segments([server.postmaster])


def test_overlayfs_is_avoided_and_otherwise_named(scratch, cache, stock, monkeypatch):
    for name in ("lower", "upper", "work", "merged"):
        (scratch / name).mkdir(mode=0o755)
    layers = f"lowerdir={scratch}/lower,upperdir={scratch}/upper,workdir={scratch}/work"
    mount = ["mount", "-t", "overlay", "-o", layers, "overlay", merged := scratch / "merged"]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount an overlay")
    try:
        monkeypatch.setattr(tempfile, "tempdir", str(merged))
        with closing(Workspace()) as chosen:
            assert workspace.filesystem(chosen.path) != "overlay"
        with ExitStack() as stack:
            hosts = Hosts(Options(datadir=merged), cache, stock, stack)
            with pytest.raises(Unavailable, match="on overlay, where io_uring never reads inline"):
                hosts.sample(arm(hosts, Scan(goes_async=False)))
    finally:
        subprocess.run(["umount", merged], check=True)


def test_a_stop_waits_for_no_deleting_and_the_files_still_go(scratch, monkeypatch):
    space = Workspace(scratch)
    cluster = space.new_folder("cluster")
    monkeypatch.setattr(workspace, "stopping", lambda: True)
    monkeypatch.setattr("shutil.rmtree", lambda *_, **__: pytest.fail("the run itself deleted"))
    workspace.discard(cluster)
    space.close()
    monkeypatch.undo()
    wait_until(lambda: not list(scratch.iterdir()))
