"""The delayed disk. A delay is a floor on time whatever the noise, so tests assert only floors."""

import os
import random
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest
from helpers import SUITE, wait_until

from pytest_pgaio import Scan
from pytest_pgaio.disks import delayed
from pytest_pgaio.disks.plain import block_device
from pytest_pgaio.disks.stack import Disks
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.storage import DiskSpec
from pytest_pgaio.options.table import Options, parse_options
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system import pagecache, reaper, undo
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.system.workspace import Workspace

LATENCY = 0.01


@pytest.fixture(scope="module")
def slow_lab(cache, stock):
    if need := delayed.needs():
        pytest.skip(need)
    with ExitStack() as stack:
        yield Hosts(Options(latency=LATENCY), cache, stock, stack)


@pytest.fixture
def disk(slow_lab):
    return slow_lab.resources.disk


@pytest.mark.parametrize(
    ("given", "testbed"),
    [
        ({"latency": "1ms"}, "latency 1ms"),
        ({"latency": " 0.001 S"}, "latency 1ms"),
        ({"latency": "500\N{MICRO SIGN}s"}, "latency 0.5ms"),
        ({"latency": "0"}, ""),
        ({"storage": "gp3"}, "storage gp3"),
        ({"storage": "ebs-gp3"}, "storage ebs-gp3, latency 1ms"),
        ({"storage": "ebs-io2", "latency": "2ms"}, "storage ebs-io2, latency 2ms"),
        ({"storage": "ebs-io2", "latency": "0ms"}, "storage ebs-io2"),
    ],
)
def test_the_testbed_names_the_latency(given, testbed):
    assert str(parse_options(given).disk) == testbed


@pytest.mark.parametrize("text", ["1", "", "-1ms", "1,5ms", "1min", "nan", "0x", "1s", "5us"])
def test_a_bad_latency_is_refused(text):
    with pytest.raises(PgaioError, match=r"--pgaio-latency: .*expected"):
        parse_options({"latency": text})


def test_reads_are_delayed_with_many_in_flight(disk):
    assert disk.delay.added >= LATENCY
    assert disk.delay.reads_at_depth_1 < 1 / LATENCY
    assert disk.delay.reads_at_depth_16 > 4 * disk.delay.reads_at_depth_1
    assert disk.delay.read_ahead_kb == 128


def test_a_delay_that_does_not_act_is_caught(disk):
    with pytest.raises(PgaioError, match=r"take only .* longer"):
        disk.prove(latency=LATENCY, usual=10)


def test_what_is_written_is_read_back_and_its_space_is_returned(disk):
    data, file = random.Random(18).randbytes(2**23 + 17), disk.path / "file"
    file.write_bytes(data)
    pagecache.drop([file])
    assert file.read_bytes() == data
    image = disk.path.with_name("image")
    used = image.stat().st_blocks * 512
    file.unlink()
    wait_until(lambda: image.stat().st_blocks * 512 < used - 2**22)


@pytest.mark.parametrize("direct", ["", "data"], ids=["buffered", "direct"])
@pytest.mark.parametrize("method", ["sync", "worker", "io_uring"])
def test_every_method_waits_for_each_read(slow_lab, method, direct):
    if cause := slow_lab.local.unavailable(slow_lab.subject, method):
        pytest.skip(cause)
    settings = {"debug_io_direct": direct, "effective_io_concurrency": "0"}
    scan = Scan("bitmap", 0.07, megabytes=16, cache="cold", settings=settings)
    variant = Variant("it", "it", slow_lab.subject, Setup.named(method), scan)
    ((sample, *_),) = slow_lab.local.sample([variant])
    assert sample.metrics["reads"] >= 8
    assert sample.cost > 0.7 * sample.metrics["reads"] * LATENCY


KILLED = """
import os, subprocess, sys, time
from pathlib import Path
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.disks.stack import Disks
from pytest_pgaio.options.storage import DiskSpec
from pytest_pgaio.system.workspace import Workspace

folder, program, moment = sys.argv[1:]

class Fatal(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if any(str(word).endswith(program) for word in command):
            if moment == "after":
                self.communicate()
            os.kill(os.getpid(), 9)

workspace = Workspace(Path(folder))
subprocess.Popen = Fatal
disk = Disks(workspace, Cache(lambda line: None)).get(DiskSpec(0.01))
(disk.path / "dirty").write_bytes(bytes(2**20))
print("made", flush=True)
time.sleep(60)
"""


def programs(folder):
    listed = psutil.process_iter(["cmdline"])
    return [p for p in listed if any(f"{folder}/" in word for word in p.info["cmdline"] or ())]


def remains(folder):
    loops = []
    for file in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError):
            loops.append(file.read_text().strip())
    # A loop device names a file that is no longer mounted by its path within that mount.
    ours = [name for name in loops if name == "/" or name.startswith(f"{folder}/")]
    return [*undo.mounts_in(folder), *ours, *programs(folder), *folder.iterdir()]


@pytest.mark.parametrize(
    "stage",
    [
        "mkfs.ext4 during",
        "slow_file.py during",
        "slow_file.py after",
        "/mount during",
        "/mount after",
        "losetup after",
    ],
)
def test_nothing_is_left_after_sigkill_while_the_disk_is_made(disk, scratch, stage):
    done = subprocess.run([sys.executable, "-c", KILLED, scratch, *stage.split()])
    assert done.returncode == -signal.SIGKILL
    wait_until(lambda: not remains(scratch))
    assert os.path.ismount(disk.path), "another run's disk was touched"


@pytest.mark.parametrize("victims", ["run", "run and watcher", "everything"])
def test_nothing_is_left_after_sigkill_while_the_disk_is_in_use(disk, scratch, victims):
    command = [sys.executable, "-c", KILLED, scratch, "never", "after"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"made\n"
        assert len(undo.mounts_in(scratch)) == 2
        for process in programs(scratch):
            is_watcher = reaper.__name__ in process.info["cmdline"]
            if victims == "everything" or (is_watcher and victims == "run and watcher"):
                process.kill()
        run.kill()
    if victims != "run":
        Workspace(scratch).close()  # The next run.
    wait_until(lambda: not remains(scratch))
    assert block_device(disk.path).name.startswith("loop")


def test_a_disk_that_fails_halfway_is_undone_and_says_why(disk, cache, scratch, monkeypatch):
    program = undo.program
    monkeypatch.setattr(undo, "program", lambda n: program("false" if n == "losetup" else n))
    with closing(Workspace(scratch)) as workspace:
        with pytest.raises(PgaioError, match="with 1ms of latency: false exited with code 1"):
            Disks(workspace, cache).get(DiskSpec(0.001))
        assert not undo.mounts_in(scratch)
        assert not list(workspace.path.glob("disk-*"))


def test_the_loop_device_gets_its_read_ahead_back(disk, cache, scratch, monkeypatch):
    monkeypatch.setattr(delayed, "READ_AHEAD_SECTORS", 72)
    with closing(Workspace(scratch)) as workspace:
        made = Disks(workspace, cache).get(DiskSpec(LATENCY))
        assert made.delay.read_ahead_kb == 36
        setting = block_device(made.path) / "queue" / "read_ahead_kb"
    assert int(setting.read_text()) != 36


def test_each_missing_right_program_and_device_is_named(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.delenv("PGAIO_SUDO", raising=False)
    monkeypatch.setattr(delayed, "PROGRAMS", {"no-mkfs": "e2fsprogs"})
    monkeypatch.setattr(delayed, "DEVICES", {"/dev/no-fuse": "fuse"})
    for step in ("run as root, or set PGAIO_SUDO=1", "install e2fsprogs", "modprobe -a fuse"):
        assert step in delayed.needs()
    monkeypatch.setenv("PGAIO_SUDO", "1")
    assert "root" not in delayed.needs()


def test_a_latency_gate_runs_on_a_proven_disk_of_its_own(disk, project):
    gates = ["--pgaio-gate=latency[bitmap-sync]", "--io-method=sync"]
    # The speed-up itself is the benchmark's to check.
    result = project.run(*SUITE, *gates, "--pgaio-bound=latency=0.9")
    assert project.verdicts == {"latency[bitmap-sync]": "pass"}, result.text
    (delay,) = project.record.delays
    assert (delay.asked, project.record.latency) == (0.001, 0)
    assert "latency" not in project.record.machine.testbed
    assert f"disk with 1ms of latency: {delay}" in result.text


def test_without_a_disk_the_gates_are_left_out_with_one_line_and_the_option_is_refused(project):
    project.pytester.makeconftest(
        "from pytest_pgaio.disks import delayed\ndelayed.DEVICES = {'/dev/no-fuse': 'fuse'}"
    )
    project.write("""
        @pytest.mark.pgaio(latency=True)
        def test_latency(gate):
            gate(Scan(megabytes=16, disk_latency="1ms"))

        def test_counters(counter_gate):
            counter_gate(Scan(megabytes=16))
    """)
    assert project.run("--update-baselines").ret == 0
    assert project.verdicts == {"counters[worker-3]": "pass"}
    assert "modprobe -a fuse" in project.record.left_out["the latency gates"]

    assert project.run("-k", "latency").ret == 10
    assert "modprobe -a fuse" in project.gate("latency").message

    refused = project.run("--pgaio-latency=1ms")
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    assert "modprobe -a fuse" in refused.text
