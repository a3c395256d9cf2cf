import pytest
from helpers import SUITE

from pytest_pgaio.cli import main
from pytest_pgaio.history.baselines import read_baselines
from pytest_pgaio.record.merge import merge
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.run.plan import assign_shards
from pytest_pgaio.system.errors import PgaioError
from pytest_pgaio.verdict.policy import conclude


def test_shards_of_the_full_matrix_are_disjoint_and_complete(project):
    def collected(*options):
        result = project.run(
            *SUITE, "--io-method=all", "--pgaio-profile=full", "--co", "-q", *options
        )
        return [line for line in result.outlines if "::" in line]

    shards = [name for n in (1, 2, 3) for name in collected(f"--pgaio-shard={n}/3")]
    assert sorted(shards) == sorted(collected())
    assert len(shards) > 500


def test_shards_are_balanced_by_time():
    shards = assign_shards({"long": 6, "a": 2, "b": 2, "c": 1, "d": 1}, 2)
    assert [name for name, shard in shards.items() if shard == 1] == ["long"]


def test_three_shards_merge_into_one_verdict_and_one_update(gates):
    options = ("-k", "not slow", "--update-baselines", "--pgaio-size=selectivity=1,2")
    paths = [gates.path / f"{n}.json" for n in (1, 2, 3)]
    for n, path in enumerate(paths, 1):
        assert gates.run(*options, f"--pgaio-shard={n}/3", f"--pgaio-json={path}").ret == 0
    assert not gates.baselines.exists()
    assert main(["merge", *map(str, paths), "--json=run.json", "--update-baselines"]) == 0
    names = ["counters[worker-3]", "fast[worker-3]", "free[worker-3]"]
    assert list(gates.verdicts) == names
    assert [entry.gate for entry in read_baselines(gates.baselines).gates] == names
    assert gates.gate("fast").checks[0].alpha == 0.01 / 2

    assert gates.record.options == {"--pgaio-size": {"selectivity": [1, 2]}}

    records = [(path, read_record(path)) for path in paths]
    with pytest.raises(PgaioError, match="shard 3 of 3 is missing"):
        merge(records[:2])
    with pytest.raises(PgaioError, match="shard 1 is doubled"):
        merge([*records, records[0]])
    for flag in ("--pgaio-set", "--pgaio-size"):
        other = records[2][1].model_copy(update={"options": {flag: {"name": "1"}}})
        with pytest.raises(PgaioError, match=f"the shards differ in {flag}"):
            merge([*records[:2], (paths[2], other)])
    records[1][1].gates[0].verdict = "fail"
    assert conclude(merge(records)).code == 1
    records[2][1].subject.digest = "f" * 16
    with pytest.raises(PgaioError, match="from another build"):
        merge(records)
