"""A row that is added to the table of measures needs no edit in what reads records."""

import pytest
from records import COMPARISON, accepting, counters, write

from pytest_pgaio.cli import main
from pytest_pgaio.history.baselines import read_baselines
from pytest_pgaio.history.update import update
from pytest_pgaio.record.measures import MEASURES, Measure
from pytest_pgaio.record.run import read_record
from pytest_pgaio.report.render import render


@pytest.fixture(autouse=True)
def row(monkeypatch):
    monkeypatch.setitem(MEASURES, "hits", Measure("hits", "Fewer hits", 0.2, more_is_worse=False))


@pytest.mark.parametrize("command", ["diff", "history"])
@pytest.mark.parametrize(
    ("new", "code"),
    [
        (counters(hits=85), 0),
        (counters(hits=50), 1),
        (accepting(counters(hits=50), 2.1), 0),
        (accepting(counters(hits=50), 1.9), 1),
    ],
)
def test_it_is_judged_and_accepted(tmp_path, capsys, command, new, code):
    files = write(tmp_path, 0, counters(hits=100)), write(tmp_path, 1, new)
    assert main([command, *map(str, files)]) == code
    assert not code or "hits 100 -> 50" in capsys.readouterr().out


def test_it_is_stored(tmp_path):
    for hits in (100, 50):
        run = read_record(write(tmp_path, 0, counters(hits=hits)))
        said = update(tmp_path / "b.json", run, families=None, prune=False)
    assert said[0].startswith("WORSE")
    assert read_baselines(tmp_path / "b.json").gates[0].counters["hits"] == 50


def test_a_comparison_shows_it():
    run = read_record(COMPARISON)
    for side, hits in zip(run.gates[0].sides.values(), (4321, 1234), strict=True):
        side.counts["hits"] = hits
    page = render(run, "html")
    assert ("4,321" in page, "1,234" in page) == (True, True)
