import os
from contextlib import ExitStack

import pytest

from pytest_pgaio import Scan
from pytest_pgaio.disks import cgroup, delayed
from pytest_pgaio.disks.cgroup import Cgroup, io_max, own_cgroup
from pytest_pgaio.disks.throttled import Throttled
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.storage import DiskSpec, Storage
from pytest_pgaio.options.table import parse_options
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.errors import PgaioError

FLOOR = 1.2
"""Seconds for 16 MB at 10 MB/s, less the budget that the kernel grants ahead, 0.1 s at a time."""


@pytest.fixture
def cgroups(hosts):
    """A throttled disk, as yet without limits on its rate."""
    try:
        return hosts.resources.disks.get(DiskSpec(storage=Storage("unlimited"), memory_mb=256))
    except PgaioError as error:
        pytest.skip(str(error))


def test_a_limit_acts_on_the_server_and_is_removed_afterwards(project, cgroups):
    before = set(own_cgroup("io").glob("pgaio-*")) | set(own_cgroup("memory").glob("pgaio-*"))
    project.write('def test_cold(counter_gate): counter_gate(Scan(megabytes=16, cache="cold"))')
    project.run("--pgaio-storage=mbps=10", "--pgaio-memory=200")
    assert min(sample.cost for sample in project.gate("cold").sides["subject"].samples) > FLOOR
    assert "storage mbps=10, memory 200 MB" in project.record.machine.testbed
    assert (
        set(own_cgroup("io").glob("pgaio-*")) | set(own_cgroup("memory").glob("pgaio-*")) == before
    )


@pytest.mark.parametrize("direction", ["read", "write"])
def test_a_limit_that_does_not_act_is_caught(cgroups, monkeypatch, direction):
    write = cgroup._write

    def all_but_one_direction(path, text):
        if f".{direction}_" not in path.name:
            write(path, text.replace(f"{direction[0]}iops=5", ""))

    monkeypatch.setattr(cgroup, "_write", all_but_one_direction)
    with pytest.raises(PgaioError, match=rf"did not take effect: \d+ {direction}s"):
        cgroups.prove(Storage("slow", iops=5))


def test_each_cluster_has_its_own_cap_and_swap_counts(hosts, cgroups):
    clusters = [hosts.local.clusters.copy(hosts.subject, disk=cgroups) for _ in range(2)]
    folders = {cgroups._cgroup(cluster / "data").folders["memory"] for cluster in clusters}
    assert len(folders) == 2
    caps = dict.fromkeys(["max", "limit_in_bytes", "memsw.limit_in_bytes"], 256 * 2**20)
    for name, cap in (caps | {"swap.max": 0}).items():
        for file in (file for folder in folders for file in folder.glob(f"memory.{name}")):
            assert int(file.read_text()) == cap


def test_limits_act_on_a_delayed_disk(cache, stock, cgroups):
    if need := delayed.needs():
        pytest.skip(need)
    with ExitStack() as stack:
        hosts = Hosts(parse_options({"storage": "mbps=10", "latency": "1ms"}), cache, stock, stack)
        assert isinstance(hosts.resources.disk, Throttled)
        assert hosts.resources.disk.delay.added >= 0.001
        scan = Variant("it", "it", stock, Setup("worker", 3), Scan(megabytes=16, cache="cold"))
        assert hosts.local.sample([scan])[0].sample.cost > FLOOR


def test_without_a_cgroup_nothing_runs_under_a_throttled_name(gates):
    result = gates.run("--pgaio-storage=gp3", "--pgaio-cgroup=.")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "delegated cgroup" in result.text
    assert not (gates.path / "run.json").exists()


def test_version_2_limits_cover_both_directions():
    assert io_max("8:0", 120, None) == "8:0 riops=120 wiops=120 rbps=max wbps=max"


@pytest.fixture
def version_2(tmp_path, monkeypatch):
    """The files of a root, a slice and our own cgroup, as systemd leaves them."""
    (run := tmp_path / "pgaio-run-x").mkdir()

    def make(*, others, given):
        own = tmp_path / "root" / "slice" / "own"
        own.mkdir(parents=True)
        for folder, controllers, handed_down, pids in (
            (own.parent.parent, "io memory", given, "2"),
            (own.parent, given, given, ""),
            (own, given, "", f"{os.getpid()} {others}"),
        ):
            (folder / "cgroup.controllers").write_text(controllers)
            (folder / "cgroup.subtree_control").write_text(handed_down)
            (folder / "cgroup.procs").write_text(pids)
        for folder in (own, own.parent):
            (folder / "cgroup.type").touch()
        monkeypatch.setattr(cgroup, "own_cgroup", lambda _: own)
        return run, own

    return make


@pytest.mark.parametrize(
    ("others", "given", "parent", "enabled"),
    [
        ("", "io memory", "own", "io memory"),
        ("1", "io memory", "slice", ""),
        ("1", "memory", "root", "io"),
    ],
)
def test_version_2_uses_the_nearest_cgroup_that_may_have_limited_children(
    version_2, monkeypatch, others, given, parent, enabled
):
    written = []
    monkeypatch.setattr(cgroup, "_write", lambda path, text: written.append(path.parent.name))
    run, _ = version_2(others=others, given=given)
    (folder,) = set(Cgroup.for_run(run, ["io", "memory"], None).folders.values())
    assert folder.parent.name == parent
    assert (run / "cgroups").read_text() == f"{folder}\t{enabled}\n"
    # Our processes must have stood aside before the controllers are handed down.
    assert written[-2:] == [parent, run.name]
    assert ("runner" in written) == (parent == "own")


def test_a_given_cgroup_that_holds_other_programs_is_refused(version_2):
    run, own = version_2(others="1", given="io memory")
    with pytest.raises(PgaioError, match=r"holds other programs; .*systemd-run"):
        Cgroup.for_run(run, ["io"], own)


def test_a_collapse_is_blamed_on_the_setting_only_if_the_control_holds(project, cgroups):
    project.write("""
        holding = SustainedTpcb(2, scale=1, duration=6, label="holding")
        spent = SustainedTpcb(2, scale=1, duration=6, credit_ends="iops=20")

        def test_setting(gate):
            gate.sustained(spent, against=holding)

        def test_storage(gate):
            gate.sustained(spent, against="sync")
    """)
    project.run()
    assert project.verdicts == {"setting[worker-3]": "fail", "storage[worker-3]": "inconclusive"}
    assert "blame the storage" in project.gate("storage").message
