"""PostgreSQL's tests as gates, on real builds that differ in a small module, and a small tree."""

import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import SUITE, arm, copy_build

from pytest_pgaio import Workload
from pytest_pgaio.patch.changes import Changes, Place
from pytest_pgaio.patch.coverage import Coverage
from pytest_pgaio.probes.callgrind.reader import LineCost
from pytest_pgaio.record.gate import Acceptance
from pytest_pgaio.regress.assignment import make_states
from pytest_pgaio.regress.player import Player
from pytest_pgaio.regress.tree import DATABASE, read_tests
from pytest_pgaio.run.regress import assignments
from pytest_pgaio.verdict.policy import Policy, decide

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SCHEDULE = "test: test_setup\ntest: earlier unrelated\ntest: slow fresh crash\n"
FILES = {
    "test_setup": r"""
\getenv libdir PG_LIBDIR
SELECT format('CREATE FUNCTION %I(int) RETURNS int LANGUAGE c AS %L', name, :'libdir' || '/toy')
  FROM unnest('{toy_slower,toy_grown,toy_other,toy_crash}'::text[]) name \gexec
""",
    "earlier": "CREATE TABLE sizes (n int);\nCOPY sizes FROM stdin;\n5000\n\\.\n",
    "unrelated": "SELECT 1;\n",
    "slow": r"""CREATE TEMP TABLE copy AS TABLE sizes;
SELECT max(n) AS size FROM copy \gset
SELECT 'a ; in a string', $$ and ; here $$, 1 / 0;
SELECT toy_slower(1);

SELECT toy_slower(:size)
  FROM copy;
""",
    "fresh": """CREATE TABLE t (n int);
SELECT toy_grown(1);
INSERT INTO t SELECT generate_series(1, toy_other(100));
SELECT toy_grown(count(*)::int) FROM t;
SELECT toy_grown(1) FROM t LIMIT 1;
SELECT toy_grown(2) FROM t HAVING count(*) >= 0;
SELECT toy_grown(3), random();
EXPLAIN (COSTS OFF) SELECT FROM t WHERE toy_other(1) = 1 AND toy_other(2) = n;
""",
    "crash": "SELECT 1;\nSELECT\n  toy_crash(1);\n",
}


@pytest.fixture(scope="module")
def builds(stock, open_folder):
    """The options that name both."""
    prefixes = [open_folder / name for name in ("toy-old", "toy-new")]
    for patched, prefix in enumerate(prefixes):
        copy_build(stock.bindir, prefix)
        (prefix / "include/xlocale.h").touch()  # Only conda-forge's old C library has it.
        module = prefix / Path(stock.paths["PKGLIBDIR"]).name / "toy.so"
        flags = [
            "-nostartfiles",
            f"-DPATCHED={patched}",
            f"-I{prefix}/include/server",
            f"-I{prefix}/include",
        ]
        source = Path(__file__).with_name("toy.c")
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", *flags, "-o", module, source], check=True)
    return f"--pgaio-reference={prefixes[0]}/bin", f"--pgaio-bindir={prefixes[1]}/bin"


@pytest.fixture
def tree(project):
    folder = project.path / "tree/src/test/regress"
    (folder / "sql").mkdir(parents=True)
    (folder / "parallel_schedule").write_text(SCHEDULE)
    for name, text in FILES.items():
        (folder / "sql" / f"{name}.sql").write_text(text)
    return "--pgaio-tests=tree"


def test_the_files_that_reach_changed_code_become_gates(project, builds, tree):
    result = project.run(*SUITE, *builds, tree, "--pgaio-exact", "-k", "regress")
    assert result.ret == 1
    assert project.verdicts == {
        "regress[slow-worker-3]": "fail",
        "regress[fresh-worker-3]": "pass",
        "regress[crash-worker-3]": "fail",
    }
    assert [part.function for part in project.record.patch.not_run] == ["toy_crash"]

    slow = project.gate("regress[slow")
    assert "instructions: toy_slower +" in slow.message
    assert "regress/sql/slow.sql:6, `SELECT toy_slower(5000) FROM copy;`: +" in slow.message
    assert [(each.line, each.outcome) for each in slow.statements] == [(6, "fail"), (4, "pass")]
    assert "--pgaio-accept='regress[slow-worker-3]=" in result.text
    ratio = slow.findings[0].times_worse
    for accepted, verdict in ((ratio * 1.01, "pass"), (ratio * 0.99, "fail")):
        policy = Policy(acceptance=Acceptance(ratio=accepted, reason="needed"))
        assert decide(slow, policy).verdict == verdict

    # The patched build would insert a hundred times as many rows. Line 6 gives the same answer.
    fresh = project.gate("regress[fresh")
    assert [(each.line, each.outcome) for each in fresh.statements] == [(2, "pass"), (6, "pass")]
    notes = "\n".join(fresh.notes)
    assert "3 new behaviour (as line 3), 1 depending on new behaviour" in notes
    assert "toy_grown costs" in notes

    crash = project.gate("regress[crash")
    assert (
        "did not survive src/test/regress/sql/crash.sql:2, `SELECT toy_crash(1);`" in crash.message
    )
    assert project.run(*shlex.split(crash.rerun)[1:]).ret == 1
    assert project.verdicts == {"regress[crash-worker-3]": "fail"}


def test_a_step_of_a_series_gets_the_state_before_a_test_file(hosts, project, tree):
    (slow,) = (test for test in read_tests(project.path / "tree") if test.name == "slow")
    side = replace(arm(hosts, Workload()), workload=slow, timed=False)
    make_states(hosts.local, side, Player(hosts.workspace), [slow])
    with hosts.local.disposable(side) as server:
        server.start()
        with server.connect(dbname=DATABASE) as session:
            assert session.execute("TABLE sizes").fetchall() == [(5000,)]


def test_no_test_is_played_once_the_gates_have_run_all_changed_code():
    place = Place("toy.c", "toy_slower")
    coverage = Coverage(
        Changes("functions", frozenset([place]), addresses={place: (("toy.so", 1),)})
    )
    without_servers = SimpleNamespace(hosts=SimpleNamespace(local=None))
    arguments = (without_servers, None, None, coverage)
    assert assignments(*arguments, [], [], print)[1]
    coverage.add({place: LineCost(1)})
    assert assignments(*arguments, ["a file"], [], print) == ({}, [])


def test_a_missing_tree_is_said_once_and_a_wrong_one_is_refused(project, builds):
    accept = "--pgaio-accept=regress[join-worker-3]=1.2:from the configuration"
    result = project.run(*SUITE, *builds, accept, "-k", "regress")
    assert (result.ret, project.verdicts) == (10, {})
    assert result.text.count("name one with --pgaio-tests") == 1

    result = project.run(*SUITE, *builds, "--pgaio-tests=.")
    assert result.ret == 4
    assert "has no src/test/regress/sql" in result.text
