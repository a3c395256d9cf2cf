"""Every case that can be drawn runs, with the scan that it names."""

import re
import subprocess
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.patch.changes import Place
from pytest_pgaio.search import sql
from pytest_pgaio.search.case import BY_KEYS, CHOICES, UNTIDY_ORDERS, Case
from pytest_pgaio.search.counting import variants
from pytest_pgaio.search.drawing import Drawing

SYNC = [("sync", False)]
NODES = {
    "seq": "Seq Scan",
    "index": "Index Scan",
    "bitmap": "Bitmap Heap Scan",
    "index-only": "Index Only Scan",
    "tid": "Tid Range Scan",
    "sample": "Sample Scan",
}
ANY_CASE = st.builds(Case, **{name: st.sampled_from(one) for name, one in CHOICES.items()})


@given(ANY_CASE)
def test_a_valid_case_stays_as_it_is_and_can_only_get_simpler(drawn):
    case = drawn.valid()
    assert case.valid() == case
    for name in CHOICES:
        assert all(simpler.complexity < case.complexity for simpler in case.simpler(name))


def test_a_seed_repeats_its_cases(tmp_path):
    first, again, other = (Drawing(seed, tmp_path).batch(6, SYNC) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("lead", ["loss", "changed code"])
def test_drawing_steers_towards_what_promises_most(tmp_path, lead):
    drawing = Drawing(1, tmp_path)
    for case in drawing.batch(6, SYNC):
        drawing.learn(case, 0, [])
    promising = Case("cursor", "tid", backward=True, rows_a_page=13)
    drawing.learn(promising, *((5, []) if lead == "loss" else (0, ["a line"])))
    cases = [case for _ in range(5) for case in drawing.batch(6, SYNC)]
    assert sum((case.statement, case.scan) == ("cursor", "tid") for case in cases) >= 4


def test_drawing_aims_at_changed_code_that_has_not_run(tmp_path):
    changed = [Place("src/backend/access/gin/ginvacuum.c", "ginbulkdelete", 1)]
    cases = Drawing(1, tmp_path, changed).batch(8, SYNC)
    assert sum((case.statement, case.index) == ("vacuum", "gin") for case in cases) >= 2


def test_a_change_to_reading_is_tried_on_hits_and_misses_at_each_combine_limit(tmp_path):
    changed = [Place("src/backend/storage/aio/read_stream.c", "read_stream_look_ahead", 1)]
    drawing = Drawing(1, tmp_path, changed)
    cases = [case for _ in range(5) for case in drawing.batch(8, SYNC)]
    mixed = [c for c in cases if c.scans and c.scan in ("seq", "bitmap") and c.hits[1] > 1]
    assert len(mixed) >= 12
    assert {case.combine for case in mixed} == set(CHOICES["combine"])


@pytest.fixture
def server(hosts, stock):
    with hosts.local.serving(variants(Case(), sql.counted(Case()), stock, stock)[0]) as server:
        yield server


def test_cases_run_with_the_plan_that_they_name(server, tmp_path):
    cases = [Case(statement).valid() for statement in CHOICES["statement"]]
    cases += Drawing(1, tmp_path).batch(60, SYNC)
    for case in cases:
        steps = sql.counted(case)
        server.sql("RESET ALL")
        steps.reset(server)
        plan = steps.plan(server)
        if case.scans:
            assert NODES[case.scan] in plan, f"{case}\n{plan}"
        if case.scans and case.scan in ("index", "bitmap", "index-only"):
            assert f"_{case.index}" in plan, f"{case}\n{plan}"
        assert ("Gather" in plan) == (case.statement == "parallel"), f"{case}\n{plan}"
        assert ("Merge Join" in plan) == (case.statement == "merge join"), f"{case}\n{plan}"
        rows = steps.execute(server)
        may_be_empty = case.percent <= 10 or case.nulls or (case.untidy and case.index == "hash")
        assert rows[0][0] not in (0, "UPDATE 0", "DELETE 0") or may_be_empty, str(case)


def test_joins_groups_and_sorts_meet_nulls_duplicates_and_several_keys(server):
    def run(case):
        steps = sql.counted(case.valid())
        server.sql("RESET ALL")
        steps.reset(server)
        plan = server.sql(f"EXPLAIN ANALYZE {steps.explain}")
        return steps.execute(server)[0][0], "\n".join(line for (line,) in plan)

    for join in CHOICES["join"]:
        rows, plan = run(Case("hash join", join=join, nulls=95, keys=3))
        assert rows
        assert re.search(r"Hash Cond: .* AND .* AND ", plan), plan
    joins = [Case("hash join", **each) for each in ({"nulls": 50}, {}, {"order": "duplicate"})]
    assert [run(case)[0] for case in joins] == [200, 400, 3200]
    for statement in BY_KEYS:
        spilled = [
            bool(re.search(r"Batches: (?!1 )|external", run(Case(statement, spills=spills))[1]))
            for spills in (False, True)
        ]
        assert spilled == [False, True], statement
    for statement, order in product(("select", "merge join"), UNTIDY_ORDERS):
        rows, plan = run(Case(statement, "index", backward=True, order=order, nulls=50, keys=2))
        assert (rows > 0, "Sort" in plan, "Index Scan Backward" in plan) == (True, False, True)


def test_a_search_starts_with_a_hash_join_on_keys_with_nulls_and_stays_mostly_tidy(tmp_path):
    drawing = Drawing(1, tmp_path)
    cases = [case for _ in range(10) for case in drawing.batch(8, SYNC)]
    assert any(c.statement == "hash join" and c.nulls and c.keys > 1 for c in cases[:8])
    assert 10 < sum(case.untidy for case in cases) < len(cases) / 2


def test_a_script_needs_nothing_but_psql(server, stock):
    case = Case("select", "bitmap", "gin", percent=50, hits=(1, 2))
    address = server.address
    command = [stock.bindir / "psql", "-XAtq", "-vON_ERROR_STOP=1", "-h", address["host"]]
    for each in (replace(case, statement="copy").valid(), case):
        shown = subprocess.check_output(
            [*command, "-U", address["user"]], input=sql.script(each, 1), text=True
        )
    assert "Time: " in shown
    assert "\n200|" in shown
    assert int(shown.splitlines()[-1].split("|")[0]) >= 100  # Every other page is a read.
