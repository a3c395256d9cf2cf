import pytest

from pytest_pgaio.errors import PgaioError
from pytest_pgaio.options.storage import CLASSES
from pytest_pgaio.server.cgroup import io_max, own_cgroup


@pytest.fixture
def cgroups(lab):
    try:
        lab.cgroup.limit_storage(CLASSES["gp2-spent"])
        lab.cgroup.limit_memory(256)
    except PgaioError as error:
        pytest.skip(str(error))


def test_a_limit_acts_on_the_server_and_is_removed_afterwards(project, cgroups):
    before = set(own_cgroup("io").glob("pgaio-*")) | set(own_cgroup("memory").glob("pgaio-*"))
    project.write('def test_cold(counter_gate): counter_gate(Scan(megabytes=16, cache="cold"))')
    project.run("--pgaio-storage=mbps=20", "--pgaio-memory=200")
    # The limit is a floor on the time, whatever the noise: 16 MB at 20 MB/s, less one slice.
    assert min(sample.cost for sample in project.gate("cold").sides["subject"].samples) > 0.6
    assert "storage mbps=20, memory 200 MB" in project.record.machine.testbed
    assert (
        set(own_cgroup("io").glob("pgaio-*")) | set(own_cgroup("memory").glob("pgaio-*")) == before
    )


def test_a_limit_that_does_not_act_is_caught(lab, cgroups):
    lab.cgroup.limit_storage(None)
    with pytest.raises(PgaioError, match="did not take effect"):
        lab.cgroup.prove(CLASSES["gp2-spent"])


def test_without_a_cgroup_nothing_runs_under_a_throttled_name(gates):
    result = gates.run("--pgaio-storage=gp3", "--pgaio-cgroup=.")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "delegated cgroup" in result.text
    assert not (gates.path / "run.json").exists()


def test_version_2_limits_cover_both_directions():
    assert io_max("8:0", 120, None) == "8:0 riops=120 wiops=120 rbps=max wbps=max"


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
