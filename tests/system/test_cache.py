import json
import os
import subprocess
import sys

import pytest
from helpers import wait_until

from pytest_pgaio.builds.conda import provision
from pytest_pgaio.cli import main
from pytest_pgaio.history.baselines import remember
from pytest_pgaio.system import manifest
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.system.errors import PgaioError

PROVISION = (
    "from pytest_pgaio.builds.conda import provision; from pytest_pgaio.system.cache import Cache;"
    "print(provision(Cache(print)).info.digest)"
)


@pytest.fixture
def empty(scratch, monkeypatch, stock):
    monkeypatch.setenv("PGAIO_CACHE", str(scratch / "cache"))
    cache = Cache(print)
    yield cache
    cache.close()


def fill(cache, kind, name):
    return cache.get(kind, name, lambda entry: (entry / "file").write_bytes(bytes(2**20)))


def note_baselines(cache, path, encoding):
    """A baseline file that names the build aaaa..., beside a build bbbb... that it does not."""
    build = {"digest": "a" * 16, "version": "18.6", "origin": "source", "options": []}
    path.write_text(json.dumps({"format": 1, "builds": [build]}), encoding=encoding)
    remember(cache, path)
    return fill(cache, "builds", "a" * 16), fill(cache, "builds", "b" * 16)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_pruning_spares_what_is_in_use_or_named_by_baselines(empty, scratch, capsys, encoding):
    named, unused = note_baselines(empty, scratch / "baselines.json", encoding)
    remember(empty, scratch / "deleted.json")
    empty.close()
    in_use = fill(empty, "datasets", "in-use")
    assert main(["cache", "prune"]) == 0
    assert (named.exists(), in_use.exists(), unused.exists()) == (True, True, False)
    assert "named by baselines" in capsys.readouterr().out


@pytest.mark.parametrize("content", [b"<<<<<<< HEAD\n", b"", b"\xff", b'{"format": 99}'])
def test_baselines_that_cannot_be_read_spare_every_build(empty, scratch, capsys, content):
    builds = note_baselines(empty, scratch / "baselines.json", "utf-8")
    data = fill(empty, "datasets", "data")
    empty.close()
    (scratch / "baselines.json").write_bytes(content)
    assert main(["cache", "prune"]) == 0
    assert [path.exists() for path in (*builds, data)] == [True, True, False]
    assert "until this is repaired or removed" in capsys.readouterr().out


def test_the_limit_removes_the_least_recently_used_first(empty):
    old, new = fill(empty, "datasets", "z"), fill(empty, "datasets", "a")
    empty.close()
    os.utime(old, (0, 0))
    assert [entry.path for entry in empty.prune(2**20, ())] == [old]
    assert new.exists()


def overwrite(entry):
    os.utime(entry / "file", (0, 0))
    (entry / "file").write_bytes(b"x" * 2**20)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda entry: os.truncate(entry / "file", 8192), "file has 8,192 bytes instead of"),
        (lambda entry: (entry / "file").unlink(), "file: No such file"),
        (overwrite, "file was changed"),
        (lambda entry: os.truncate(entry / manifest.NAME, 9), "list of files"),
        (lambda entry: [path.unlink() for path in entry.iterdir()], "list of files"),
    ],
)
@pytest.mark.parametrize("kind", ["builds", "datasets", "tools"])
def test_a_damaged_entry_is_named_and_made_again(empty, capsys, kind, damage, cause):
    entry = fill(empty, kind, "entry")
    empty.close()
    damage(entry)
    assert main(["cache"]) == 0
    capsys.readouterr()
    assert (fill(empty, kind, "entry") / "file").read_bytes() == bytes(2**20)
    assert cause in capsys.readouterr().out


def test_a_damaged_build_is_listed_as_such_and_never_found(empty, capsys):
    entry = fill(empty, "builds", "entry")
    empty.close()
    (entry / "file").unlink()
    assert main(["cache"]) == 0
    assert "damaged: file" in capsys.readouterr().out
    assert empty.find("builds", "entry") is None


def test_an_entry_whose_files_have_new_times_is_kept(empty):
    restored = fill(empty, "builds", "restored")
    empty.close()
    os.utime(restored / "file", (0, 0))
    assert empty.find("builds", "restored") == restored


@pytest.mark.parametrize("folder", ["cache", "."])
def test_a_cache_that_others_can_write_to_is_refused(empty, scratch, folder):
    (scratch / folder).chmod(0o777)
    with pytest.raises(PgaioError, match="could plant a program"):
        Cache(print)


def test_without_a_network_a_warm_cache_works_and_a_cold_one_says_why(
    cache, stock, empty, scratch, monkeypatch
):
    monkeypatch.setenv("PGAIO_CONDA_CHANNEL", (scratch / "unreachable").as_uri())
    assert provision(cache).info == stock.info
    with pytest.raises(PgaioError, match=r"cannot fetch postgresql.*Check the network"):
        provision(empty)
    assert empty.entries() == []


def test_two_first_runs_at_once_get_over_an_interrupted_download(empty, stock):
    def start():
        return subprocess.Popen(
            [sys.executable, "-c", PROVISION], stdout=subprocess.PIPE, text=True
        )

    with start() as interrupted:
        wait_until(lambda: list(empty.root.glob("builds/*.partial/*")))
        interrupted.kill()
    outputs = [run.communicate()[0] for run in (start(), start())]
    assert all(output.endswith(f"{stock.info.digest}\n") for output in outputs)
    assert sum("fetching postgresql" in output for output in outputs) >= 1
    assert [entry.path.name for entry in empty.entries()] == [stock.info.cache_name]


def test_a_table_that_was_cut_short_in_the_cache_is_generated_again(project, cache):
    project.write("""
        CUT = Dataset("CREATE TABLE t AS SELECT generate_series(1, 200000)", name="cut")

        def test_cut(counter_gate):
            counter_gate(Query("SELECT count(*) FROM t", CUT))
    """)
    assert project.run("--update-baselines").ret == 0
    files = cache.root.glob("datasets/cut-*/data/base/*/*")
    os.truncate(max(files, key=lambda path: path.stat().st_size), 0)
    result = project.run()
    assert (result.ret, project.verdicts) == (0, {"cut[worker-3]": "pass"})
    assert "removing the damaged cache entry" in result.text


def test_a_kept_cluster_and_its_build_go_only_when_that_is_asked_for(empty):
    build, other = fill(empty, "builds", "needed"), fill(empty, "builds", "other")
    kept = empty.get("kept", "gate", lambda entry: (entry / "a.bin").symlink_to(build / "bin"))
    empty.close()
    assert [entry.path for entry in empty.prune(0, ())] == [other]
    assert {entry.path for entry in empty.prune(-1, (), kept=True)} == {build, kept}
