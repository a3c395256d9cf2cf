"""Reading a tree's tests, and choosing among them. None of this needs a server."""

from collections import Counter

import pytest

from pytest_pgaio.patch.changes import Place
from pytest_pgaio.regress import choosing
from pytest_pgaio.regress.lines import Lines
from pytest_pgaio.regress.reach import may_reach, named_like
from pytest_pgaio.regress.relay import Reply, Request
from pytest_pgaio.regress.statement import Statement
from pytest_pgaio.regress.tree import changed_in, read_tests

MODULE = """
shared_module('toy', files('early.c'))
tests += {
  'name': 'toy',
  'regress': {
    'sql': ['late', 'early', 'window'],  # 'unlisted' is off
    'regress_args': ['--temp-config', files('toy.conf'), '--load-extension=hstore'],
  },
}
"""
A, B, C = (Place("src/backend/executor/nodeWindowAgg.c", "f", line) for line in (1, 2, 3))


@pytest.fixture(params=["\n", "\r\n"], ids=["LF", "CRLF"])
def tests(tmp_path, request):
    files = {
        "src/test/regress/parallel_schedule": "test: setup\n# test: off\ntest: window gone json\n",
        "contrib/toy/meson.build": MODULE,
        "contrib/toy/toy.conf": "shared_preload_libraries = 'toy' # why\n#off = 1\ntoy.size=2",
    }
    files |= {f"src/test/regress/sql/{name}.sql": "" for name in ("setup", "window", "json", "off")}
    files |= {f"contrib/toy/sql/{name}.sql": "" for name in ("early", "late", "window", "unlisted")}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, newline=request.param)
    return {test.cell: test for test in read_tests(tmp_path)}


def test_files_come_in_the_order_of_their_schedule_or_build_file(tests):
    assert [(cell, test.group) for cell, test in tests.items()] == [
        *[("setup", 0), ("window", 1), ("json", 1)],
        *[("late", 0), ("early", 1), ("toy/window", 2)],
    ]
    toy = tests["late"].suite
    assert dict(toy.settings) == {"shared_preload_libraries": "toy", "toy.size": "2"}
    assert toy.extensions == ("hstore",)


def test_the_tests_that_a_patch_changes_or_that_are_named_like_its_files_are_known(tests):
    files = ["src/test/regress/expected/json_1.out", "contrib/toy/sql/late.sql", "window.c"]
    assert changed_in(tests.values(), files) == {tests["json"], tests["late"]}
    for place in (A, Place("src/backend/optimizer/util/clauses.c", "find_window_functions")):
        assert list(named_like(tests.values(), {place: [("postgres", 1)]})) == [tests["window"]]


def test_a_module_s_tests_are_only_for_its_own_code(tests):
    core, toy = tests["setup"].suite, tests["late"].suite
    own, inlined = Place("contrib/toy/toy.c", "f", 1), Place("src/include/lib/tree.h", "f", 1)
    assert [may_reach(suite, own, [("toy.so", 1)]) for suite in (core, toy)] == [False, True]
    assert [may_reach(suite, A, [("postgres", 1)]) for suite in (core, toy)] == [True, False]
    assert may_reach(toy, inlined, [("toy.so", 1)])


def test_each_line_gets_a_file_before_any_gets_a_second(tests):
    hits = {cell: Counter({A: 9, B: 9}) for cell in ("setup", "window", "json", "late")}
    hits["early"] = Counter({C: 1})
    chosen = choosing.choose_files({tests[c]: own for c, own in hits.items()}, {tests["json"]})
    assert {test.cell: lines for test, lines in chosen.items()} == {
        "json": {A, B},
        "early": {C},
        "setup": set(),
    }


def statement(line, seconds=0.0, hits=(), *, writes=False, new=False):
    cpu = seconds / choosing.SLOWDOWN
    return Statement(
        Request("SELECT", line), line, dict(hits), Reply(b""), None, cpu, writes, new=new
    )


def test_statements_are_chosen_within_the_budget_with_those_that_must_run_before_them():
    statements = [
        statement(1, 50),  # Nothing needs it.
        statement(2, 0.1, {A: 1}),
        statement(3, 0.5, {A: 100}),
        statement(4, 0.1, {A: 1}, new=True),
        statement(5, 5, {A: 1}),
        statement(6, 4, writes=True),
        statement(7, 0.1, {B: 1}),
        statement(8, 50, writes=True),
        statement(9, 0.1, {C: 1}),
    ]

    def chosen(*lines):
        return [each.line for each in choosing.choose_statements(statements, lines, 2)]

    assert chosen(A) == [2, 3]
    assert chosen(A, B, C) == [2, 3, 7]


def test_a_statement_s_line_is_found_whatever_psql_made_of_it():
    lines = Lines(
        "-- SELECT 1;\nSELECT 1;\n\nSELECT a,\n\n  -- why\n  b FROM t; SELECT 1;\n"
        "\\d t\nCOPY t FROM :'file';\nSELECT 2 AS two \\gset\nSELECT 1;\n"
    )
    sent = ["SELECT 1;", "SELECT a,\n  -- why\n  b FROM t;", "SELECT 1;"]
    sent += [
        "SELECT c.oid FROM pg_catalog.pg_class c",
        "COPY t FROM '/data';",
        "SELECT 2 AS two ",
        "SELECT 1;",
    ]
    assert [lines.next(text) for text in sent] == [2, 4, 7, 8, 9, 10, 11]
