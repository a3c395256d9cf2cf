"""Grids whose ratios are made up, so that the right report is known."""

import re

import pytest

from pytest_pgaio.record.comparison import CellInfo, Comparison, NamedBuild, VariantInfo
from pytest_pgaio.record.counts import Change, Culprit
from pytest_pgaio.record.gate import Check, Estimate, GateRecord, Side
from pytest_pgaio.record.sample import Sample
from pytest_pgaio.report.render import render

P99 = "latency p99, ms"


def check(build, ratio, **fields):
    estimate = Estimate(value=ratio, low=ratio - 0.015, high=ratio + 0.015, pairs=20)
    unjudged = {"kind": "build", "bound": None, "outcome": None, "alpha": 0.01}
    return Check(variant=build, against="old", ratio=estimate, **unjudged, **fields)


def cell(name, ratio, builds):
    sides = {
        build: Side(label=build, setup="sync", samples=[Sample(cost=cost, metrics={P99: 5})])
        for build, cost in zip(builds, (0.001, 0.001 * ratio, 0.001), strict=False)
    }
    change = Change(measure="instructions", before=1000, after=1000 * ratio, outcome="pass")
    change.reported, change.movers = ratio < 0.9, [Culprit(function="checksum", change=-9)]
    checks = [check(build, ratio, changes=[change]) for build in builds[1:]]
    checks += [check(build, 1.5, measure=P99) for build in builds[1:]]
    known = {"id": name, "name": name, "kind": "comparison", "verdict": "pass", "unit": "tps"}
    return GateRecord(**known, sides=sides, checks=checks)


@pytest.fixture
def grid(recorded):
    def make(axes, ratios, builds=("old", "new")):
        cells = [
            CellInfo(workload="q.sql", values=dict(zip(axes, at, strict=True))) for at in ratios
        ]
        named = {f"q.sql, {info.place}": info for info in cells}
        comparison = Comparison(
            precision=0.02,
            error=0.05,
            time_limit=60,
            builds=[NamedBuild(name=build, info=recorded.subject) for build in builds],
            contenders={build: VariantInfo(build=build, setup="sync") for build in builds},
            cells=named,
        )
        gates = [cell(*each, builds) for each in zip(named, ratios.values(), strict=True)]
        return recorded.model_copy(update={"gates": gates, "comparison": comparison})

    return make


RATIOS = {("1", "1"): 1.2, ("1", "16"): 1, ("1000", "1"): 0.8, ("1000", "16"): 0.5}


def test_a_grid_is_one_table_under_its_worst_and_best_cells(grid):
    lines = render(grid(("width", "clients"), RATIOS), "text").splitlines()
    assert lines[:3] == [
        "new against old in 4 cells: 2 faster, 1 within 2%, 1 slower",
        "Worst: 20% slower (18 to 22%) at width=1, clients=1",
        "Best: 50% faster (48 to 52%) at width=1000, clients=16",
    ]
    rows = [re.split(r" {2,}", line) for line in lines]
    start = rows.index(["width", "clients", "old", "new", "against old"])
    assert rows[start + 4] == ["1000", "16", "1,000 tps", "2,000 tps", "50% faster (48 to 52%)"]
    assert ["width", "clients", "old", "new", "latency p99"] in rows
    assert ["1", "16", "5 ms", "5 ms", "50% slower (48 to 52%)"] in rows
    exact = "in 2 cells, most at width=1000, clients=16: -50.0% instructions: checksum -9"
    assert exact in " ".join(" ".join(lines).split())
    assert max(map(len, lines)) <= 72


def test_axes_with_long_names_still_give_a_line_for_each_cell(grid):
    text = render(grid(("effective_io_concurrency", "io_combine_limit"), RATIOS), "text")
    assert "\neffective_io_concurrency, io_combine_limit\n" in text
    assert re.search(r"\n1000, 16 +1,000 tps  2,000 tps  50% faster \(48 to 52%\)\n", text)


def test_three_builds_get_a_row_each(grid):
    text = render(grid(("width", "clients"), RATIOS, ("old", "new", "newer")), "text")
    assert re.search(r"\n1000 +16 +old +1,000 tps\n +new +2,000 tps +50% faster.*\n +newer ", text)
    assert max(map(len, text.splitlines())) <= 72


@pytest.mark.parametrize("ratios", [RATIOS, {("1", "1"): 1.2}])
def test_the_instructions_of_three_builds_are_shown_though_they_hardly_differ(grid, ratios):
    record = grid(("width", "clients"), ratios, ("old", "new", "newer"))
    for side, count in zip(record.gates[0].sides.values(), (2e6, 2.002e6, 3.8e8), strict=True):
        side.counts["instructions"] = count
    text = " ".join(render(record, "text").split())
    assert "Instructions, old | new | newer:" in text
    assert "2.000M | 2.002M (+0.1%) | 380.0M (190x)" in text


@pytest.mark.parametrize("ratios", [RATIOS, {("1000", "16"): 0.5}])
def test_other_plans_come_first_and_the_statement_that_changed_is_named(grid, ratios):
    record = grid(("width", "clients"), ratios)
    gate = record.gates[-1]
    gate.parameters = {"workload": "SqlFile"}
    for side, scan, seconds in zip(gate.sides.values(), ("Seq", "Index"), (3, 1), strict=True):
        side.plans = {"TABLE t": f"{scan} Scan on t"}
        phases = {"1. TABLE u": 1, "2. TABLE t": seconds}
        side.samples = [Sample(cost=1 + seconds, phases=phases, round=n) for n in range(1, 21)]
    text = " ".join(render(record, "text").split())
    plans = "The plans differ for: TABLE t old: Seq Scan on t new: Index Scan on t"
    assert text.index(plans) < text.index(" tps")
    assert (
        "- 1. TABLE u: 1 s | 1 s (25% | 50%) - 2. TABLE t: 3 s | 1 s (75% | 50%); 3.0x fa" in text
    )


def test_two_axes_get_a_heat_map_and_one_gets_lines(grid):
    (heat_map,) = re.findall(r"(?s)<svg.*?</svg>", render(grid(("w", "c"), RATIOS), "html"))
    assert re.findall(r">([-+]\d+%)<", heat_map) == ["+20%", "+0%", "-20%", "-50%"]
    page = render(grid(("w",), {("<b>$1$",): 1.2, ("2",): 0.5}), "html")
    (lines,) = re.findall(r"(?s)<svg.*?</svg>", page)
    assert "change in time (%)" in lines
    assert "&lt;b&gt;$1$" in lines
    assert "<b>$1$" not in page
