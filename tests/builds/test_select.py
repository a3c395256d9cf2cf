"""Which build a word means, what it is called, and what tells two builds apart."""

from contextlib import closing
from pathlib import Path

import pytest
from helpers import copy_build

from pytest_pgaio.builds.build import files_digest, programs_digest
from pytest_pgaio.builds.keep import is_same, keep
from pytest_pgaio.builds.select import choose_builds, short_name
from pytest_pgaio.record.build import BuildInfo
from pytest_pgaio.record.upgrade import upgrade_baselines
from pytest_pgaio.system.cache import Cache


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["~/patched/install/bin", "/usr/lib/postgresql/18/bin"], ["patched", "18"]),
        (["/a/old/pgsql/bin", "/a/new/pgsql/bin"], ["old", "new"]),
        (["/a/pg/bin", "/a/pg/../pg/bin"], ["pg", "pg"]),
        (["/index-prefetching-v21/bin", "/usr/bin"], ["index-p..ing-v21", "installed"]),
    ],
)
def test_an_installation_is_named_by_the_folder_that_tells_it_apart(paths, names):
    assert [short_name(Path(path), [*map(Path, paths)]) for path in paths] == names


def test_one_build_given_twice_gets_two_names(cache, stock):
    names = [choice.name for choice in choose_builds(cache, ["18", "18"], None)]
    assert names == [stock.info.version, f"{stock.info.version} #2"]


def test_share_is_in_the_digest_and_builds_named_without_it_are_found(stock, scratch, monkeypatch):
    prefix = scratch / "pg"
    copy_build(stock.bindir, prefix)
    monkeypatch.setenv("PGAIO_CACHE", str(scratch / "cache"))
    with closing(Cache(print)) as cache:
        first = keep(cache, prefix / "bin")
        build = first.info.model_dump() | {"digest": programs_digest(prefix / "bin")}
        (upgraded,) = upgrade_baselines({"format": 2, "builds": [build]})["builds"]
        stored = BuildInfo(**upgraded)
        assert is_same(cache, stored, first.info)

        (prefix / "share" / "extension" / "new.control").write_text("")
        second = keep(cache, prefix / "bin")
        assert second.info.digest != first.info.digest
        assert files_digest(second.bindir) != files_digest(first.bindir)
        assert not is_same(cache, first.info, second.info)
