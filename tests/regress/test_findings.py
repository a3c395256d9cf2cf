"""What the gate of a test file says of its counts."""

from pathlib import Path

import pytest

from pytest_pgaio.patch.changes import Changes
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.regress.assignment import Assignment
from pytest_pgaio.regress.reach import run_by_row
from pytest_pgaio.regress.relay import Reply, Request
from pytest_pgaio.regress.statement import Statement
from pytest_pgaio.regress.tree import SqlTest, Suite
from pytest_pgaio.run.statement_evidence import Outcomes
from pytest_pgaio.verdict.statements import Tally, measures, measures_if_traced

TEST = SqlTest(root=Path(), suite=Suite("suite", (("a",),)), group=0, name="a", cell="a")
QUERY = Statement(Request("SELECT *\nFROM t;", 0), 7, {}, Reply(b""))


def evidence(times, added=(), plans=("Seq Scan on t", "Seq Scan on t")):
    tally = Tally(measures(None))
    counts = [Counts(totals={"instructions": int(10**6 * factor)}) for factor in (1, times)]
    for pairs in (tally.totals, tally.totals, tally.graphs, tally.totals, tally.graphs):
        pairs.add(*counts)
    assignment = Assignment(None, added=frozenset(added))
    found = Outcomes(TEST, assignment, measures(None), [QUERY], [QUERY], {QUERY: tally})
    found.plans = [{QUERY: plan} for plan in plans]
    found.widen(measures(None, meant=True))
    return found.evidence(Changes("lines"), {QUERY: {}})


@pytest.mark.parametrize(
    ("times", "added", "outcome"), [(1.3, [6], "fail"), (1.3, [8], "pass"), (2.5, [8], "fail")]
)
def test_a_statement_that_the_patch_wrote_has_a_wider_bound(times, added, outcome):
    found = evidence(times, added)
    assert [finding.outcome for finding in found.findings] == [outcome]
    assert any("+30.0%" in note and "patch wrote it" in note for note in found.notes) == (
        outcome == "pass"
    )


def test_a_statement_whose_instructions_fell_is_said_to_have_fallen_by_those():
    tally = Tally(measures(None))
    sides = [(10**6, 700), (7 * 10**5, 13_000)]
    counts = [Counts(totals={"instructions": i, "atomic operations": a}) for i, a in sides]
    for _ in range(2):
        tally.totals.add(*counts)
    found = Outcomes(TEST, Assignment(None), measures(None), [QUERY], [QUERY], {QUERY: tally})
    notes = found.evidence(Changes("lines"), {}).notes
    assert notes == ["changed: -30.0% instructions in suite/sql/a.sql:7, `SELECT * FROM t;`"]


@pytest.mark.parametrize(("times", "outcome"), [(1.3, "pass"), (2.5, "fail")])
def test_a_changed_plan_has_a_wider_bound_and_is_shown_with_the_old_one(times, outcome):
    found = evidence(times, plans=("Sort\n  ->  Seq Scan on t", "Index Scan on t"))
    assert [finding.outcome for finding in found.findings] == [outcome]
    both = "from `Index Scan on t` to `Sort -> Seq Scan on t`"
    assert f"the plan of suite/sql/a.sql:7 changed {both}" in found.notes


@pytest.mark.parametrize(
    ("file", "before", "after", "outcome"),
    [
        ("utils/adt/bytea.c", (5000, 95_000), (10_000, 95_000), "fail"),
        ("optimizer/path/joinpath.c", (5000, 95_000), (10_000, 95_000), "pass"),
        ("utils/adt/bytea.c", (50_000, 50_000), (55_000, 50_000), "pass"),
        ("utils/adt/bytea.c", (500, 99_500), (1000, 104_000), "pass"),
        ("utils/adt/bytea.c", (1000, 99_000), (2500, 99_000), "pass"),
    ],
    ids=["doubled", "planning", "a small toll", "grown elsewhere", "within 2%"],
)
def test_a_query_is_held_to_2_percent_where_changed_code_of_each_row_explains_it(
    file, before, after, outcome
):
    counts = [
        Counts(
            totals={"instructions": changed + rest},
            parts={"instructions": {"changed": changed, "rest": rest}},
            within={"instructions": {}},
        )
        for changed, rest in (before, after)
    ]
    changes = Changes("lines", functions={"changed": f"src/backend/{file}"})
    (tally := Tally(measures(None))).totals.add(*counts)
    found = Outcomes(TEST, Assignment(None), measures(None), [QUERY], [QUERY], {QUERY: tally})
    found.narrow(measures_if_traced(None))
    for _ in range(2):
        tally.totals.add(*counts)
        tally.graphs.add(*counts)
        found.trace(run_by_row(changes))
    (finding,) = found.evidence(changes, {QUERY: {}}).findings
    assert finding.outcome == outcome
    assert ("changed costs 2.0 times what it did" in finding.text) == (outcome == "fail")
