import shutil
from pathlib import Path

import pytest
from helpers import copy_build, patch_never_combine
from hypothesis import given
from hypothesis import strategies as st
from records import counted, counters, write

from pytest_pgaio.history.baselines import Baselines, read_baselines
from pytest_pgaio.history.update import update
from pytest_pgaio.record.build import BuildInfo
from pytest_pgaio.record.entry import Entry
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.run.reference import implied_reference
from pytest_pgaio.system.errors import PgaioError

RELEASED = Path(__file__).parents[1] / "data" / "baselines-format-1.json"
BUILD = BuildInfo(
    digest="a" * 16, version="18.6", origin="source", options=["-O2"], commit="b" * 40
)


@pytest.fixture
def green(recorded):
    for gate in recorded.gates:
        gate.verdict = "pass"
    return recorded


def store(path, run, families=None, prune=False):
    return "\n".join(update(path, run, families=families, prune=prune))


def test_record_reinstall_in_place_and_rerun(project, stock, scratch):
    prefix = scratch / "pg"
    copy_build(stock.bindir, prefix)
    project.write("""
        def test_counters(counter_gate):
            counter_gate(Scan(megabytes=16))

        def test_timed(gate):
            sleep = "CASE current_setting('io_combine_limit') WHEN '8kB' THEN 0.1 ELSE 0 END"
            gate(Query(f"SELECT count(*), pg_sleep({sleep}) FROM t", DATA, ["t"]), against=None)
    """)
    options = (f"--pgaio-bindir={prefix}/bin", "--io-method=sync")
    assert project.run(*options, "--update-baselines").ret == 0
    assert project.run(*options).ret == 0
    assert project.record.references == []

    patch_never_combine(prefix / "bin" / "postgres")
    result = project.run(*options)
    assert (result.ret, set(project.verdicts.values())) == (1, {"fail"})
    assert "kB -> 8 kB a read" in project.gate("counters").message
    sides = project.gate("timed").sides
    assert sides["reference"].build == read_baselines(project.baselines).builds[0].digest
    assert sides["subject"].build == project.record.subject.digest != sides["reference"].build
    assert "io_combine_limit 128kB -> 8kB" in " ".join(result.text.split())

    result = project.run(
        *options, "-k", "counters", "--pgaio-accept=counters=200:we read less at once"
    )
    assert result.ret == 0
    assert "because: we read less at once" in " ".join(result.text.split())


def test_stored_counters_judge_a_build_that_is_not_like_for_like(gates, never_combining):
    gates.run("-k", "counters", "--update-baselines")
    result = gates.run("-k", "counters", f"--pgaio-bindir={never_combining}")
    assert (result.ret, gates.record.references) == (1, [])
    assert "was not built like this one" in " ".join(result.text.split())


def test_a_stored_ratio_judges_only_its_own_testbed_and_times_only_on_request(project):
    source = """
        import dataclasses, os

        @dataclasses.dataclass(frozen=True)
        class Replayed(Workload):
            def run(self, server):
                return Sample(cost=float(os.environ[server.setting("io_method")]))

        os.environ.update(worker="{}", sync="{}")

        def test_ratio(gate):
            gate(Replayed())
    """
    quiet = "import pytest_pgaio.record.gate as gate; gate.NOISY = 2"
    project.pytester.makeconftest(quiet)
    project.write(source.format(1, 1))
    assert project.run("--update-baselines").ret == 0
    project.write(source.format(1.9, 1))
    assert "from the stored 1.00x" in project.run().text
    assert project.verdicts == {"ratio[worker-3]": "fail"}
    project.pytester.makeconftest(quiet.replace("2", "-1.0"))
    text = " ".join(project.run().text.split())
    assert "too busy to be held to its baseline" in text
    assert "more pairs" not in text
    assert project.verdicts == {"ratio[worker-3]": "inconclusive"}
    project.pytester.makeconftest(quiet)
    assert "no baseline for this" in project.run("--pgaio-testbed=other").text
    assert project.verdicts == {"ratio[worker-3]": "skipped"}
    project.write(source.format(3, 3.0))
    assert project.run().ret == 0
    assert "3.00x stored time" in project.run("--pgaio-absolute").text
    assert project.verdicts == {"ratio[worker-3]": "fail"}


def test_an_update_never_hides_a_broken_fixed_bound(gates):
    assert gates.run("-k", "slow or counters", "--update-baselines").ret == 1
    assert [entry.gate for entry in read_baselines(gates.baselines).gates] == ["counters[worker-3]"]


def test_an_update_touches_only_the_gates_that_ran(tmp_path, green):
    path = tmp_path / "baselines.json"
    store(path, green)
    before, inode = read_baselines(path), path.stat().st_ino
    assert "left alone" in store(path, green)
    assert path.stat().st_ino == inode

    changed = next(gate for gate in green.gates if gate.kind == "counter")
    green.gates = [changed]
    changed.counted.subject.totals["reads"] = 77
    assert "-> reads 77" in store(path, green)
    after = read_baselines(path)
    assert [entry.gate for entry in after.gates if entry not in before.gates] == [changed.name]
    assert len(after.gates) == len(before.gates)


def test_stale_entries_are_listed_and_removed_only_on_request(tmp_path, green):
    path = tmp_path / "baselines.json"
    store(path, green)
    count, green.gates = len(read_baselines(path).gates), green.gates[:1]
    families = {green.gates[0].gate_id.family}
    assert "stale" in store(path, green, families)
    assert len(read_baselines(path).gates) == count
    store(path, green, families, prune=True)
    assert {entry.gate.partition("[")[0] for entry in read_baselines(path).gates} == families


@pytest.mark.parametrize("fault", ["error", "interrupt"])
def test_a_run_that_errored_or_was_interrupted_stores_nothing(tmp_path, green, fault):
    green.finished = fault != "interrupt"
    green.gates[0].verdict = "error" if fault == "error" else "pass"
    assert "was not changed" in store(tmp_path / "baselines.json", green)
    assert not list(tmp_path.iterdir())


def test_a_link_in_place_of_the_file_is_not_written_through(tmp_path, green):
    victim = Path(shutil.copy(RELEASED, tmp_path / "victim"))
    (tmp_path / "baselines.json").symlink_to(victim)
    green.gates[0].name = "new[sync]"
    store(tmp_path / "baselines.json", green)
    assert victim.read_bytes() == RELEASED.read_bytes()


def test_a_missing_copy_is_named_with_the_command_that_restores_it(cache):
    subject = BUILD.model_copy(update={"digest": "c" * 16})
    build, gap, lost = implied_reference(cache, BUILD, subject)
    assert (build, lost) == (None, True)
    assert "not being checked" in gap
    assert f"--pgaio-reference={BUILD.commit}" in gap


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "b.json").write_text(RELEASED.read_text(), encoding=encoding, newline="\r\n")
    assert read_baselines(tmp_path / "b.json") == read_baselines(RELEASED)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[]", '"format"'),
        (
            lambda text: text.replace('  "gates"', '<<<<<<< HEAD\n  "gates"'),
            "conflict markers at line",
        ),
        (lambda text: text.replace('"format": 1', '"format": 99'), "upgrade pytest-pgaio"),
        (lambda text: text.replace('"value": ', '"value": -'), "greater than 0"),
        (lambda text: text.replace('"digest": "', '"digest": "../../'), "builds.0.digest"),
        (lambda text: text.replace('"version": "', '"version": "; rm '), "builds.0.version"),
        (lambda text: text.replace('"format": 1', '"format": 1, "gates": []'), "twice"),
        (lambda text: "[" * 100_000, "nested deeper"),
        (lambda text: text + " " * 2**24, "larger than the limit"),
    ],
)
def test_a_damaged_file_is_named_with_its_cause(tmp_path, damage, cause):
    (tmp_path / "b.json").write_text(damage(RELEASED.read_text()))
    with pytest.raises(PgaioError, match=f"b.json.*{cause}"):
        read_baselines(tmp_path / "b.json")


@given(st.text(), st.dictionaries(st.text(), st.text() | st.integers()), st.floats(0, 1e12))
def test_what_is_written_is_read_back(tmp_path_factory, name, parameters, reads):
    entry = Entry(gate=name, parameters=parameters, build=BUILD.digest, counters={"reads": reads})
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    Baselines(builds=[BUILD], gates=[entry]).write(path)
    assert read_baselines(path) == Baselines(builds=[BUILD], gates=[entry])


def test_counts_stay_until_they_move_and_are_kept_by_toolchain(tmp_path):
    def stored(gate):
        said = store(tmp_path / "b.json", read_record(write(tmp_path, 0, gate)))
        return said, read_baselines(tmp_path / "b.json").gates[0]

    _, first = stored(counted())
    assert stored(counted(grown=0.05))[1] == first
    assert stored(counted(grown=1))[0].startswith("changed ")
    assert stored(counted(grown=9))[0].startswith("WORSE ")
    said, entry = stored(counted(grown=50, toolchain="gcc 14"))
    assert said.startswith("changed ")
    assert [counts.toolchain for counts in entry.counts] == ["gcc 12", "gcc 14"]


def test_a_count_that_did_not_repeat_is_not_stored(tmp_path):
    gate = counters()
    gate["observed"]["subject"]["ranges"] = {"reads": [100, 900]}
    store(tmp_path / "b.json", read_record(write(tmp_path, 0, gate)))
    assert read_baselines(tmp_path / "b.json").gates[0].counters.keys() == {
        "bytes a read",
        "worker share",
    }
