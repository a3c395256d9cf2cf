"""Whole searches on real builds. The first batch of cases is counted however short the time."""

from dataclasses import replace

import pytest

from pytest_pgaio.builds.keep import keep
from pytest_pgaio.cli import main
from pytest_pgaio.patch.changes import Changes
from pytest_pgaio.patch.coverage import Coverage
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.search.case import CHOICES, Case
from pytest_pgaio.search.counting import CaseCounting, Observation
from pytest_pgaio.search.drawing import Drawing
from pytest_pgaio.search.experiment import SearchExperiment
from pytest_pgaio.search.result import result_of
from pytest_pgaio.system.errors import PgaioError


def test_a_loss_is_found_timed_and_saved_as_a_gate_that_fails(project, never_combining, capsys):
    builds = [f"--build={project.bindir}", f"--build={never_combining}"]
    options = ["--io-method=sync", "--seed=1", "--time-limit=1", "--save=found", "--json=s.json"]
    assert main(["search", *builds, *options, "-o", "s.html"]) == 1
    worst = read_record(project.path / "s.json").search.found[0]
    assert (worst.kind, worst.time.pairs > 0) == ("loss", True)
    assert "reads" in [change.measure for change in worst.changes]
    assert worst.script == (project.path / "found" / "loss_1.sql").read_text()
    assert "FAIL: " in capsys.readouterr().out
    assert "loss_1.sql" in (project.path / "s.html").read_text()

    builds = [f"--pgaio-bindir={never_combining}", f"--pgaio-reference={project.bindir}"]
    project.run("found/test_loss_1.py", "--io-method=sync", *builds)
    assert project.verdicts == {"loss_1[sync]": "fail", "loss_1_counters[sync]": "fail"}


def test_a_crash_is_a_finding_and_the_search_goes_on(counter, cache, stock, broken_tid_scans):
    builds = keep(cache, broken_tid_scans), stock
    counting = CaseCounting(counter, builds, Coverage(Changes("lines")))
    crashed, next_one = (result_of(c, counting.count([c])) for c in (Case(scan="tid"), Case()))
    assert (crashed.kind, "signal 4" in crashed.detail) == ("crash", True)
    assert (next_one.kind, next_one.error) == (None, "")


@pytest.mark.parametrize("builds", [[], ["18"], ["17", "18", "18"]])
def test_a_search_takes_two_builds(builds, capsys):
    assert main(["search", *(f"--build={build}" for build in builds)]) == 4
    assert "two builds" in capsys.readouterr().err


def observed(extra=0, answer="", plan=""):
    parts = {"instructions": {"scan": 10**6, "slow": extra}}
    counts = Counts(totals={"instructions": 10**6 + extra}, parts=parts)
    return Observation(counts, answer, plan, {}, frozenset())


@pytest.mark.parametrize(
    ("ours", "kind"),
    [
        ([observed(10**5)] * 3, "loss"),
        ([observed(10**5), observed(), observed()], None),
        ([observed(10**4)] * 3, None),
        ([observed(10**5, plan="other")] * 3, "plan"),
        ([observed(answer="other", plan="other")] * 3, "rows"),
        ([observed(answer="other"), observed(), observed()], "rows"),
        ([PgaioError("died"), observed(), observed()], "crash"),
        ([PgaioError("died")] * 3, "crash"),
    ],
)
def test_a_loss_must_repeat_and_a_fault_need_not(ours, kind):
    assert result_of(Case(), [(run, observed()) for run in ours]).kind == kind


def searched(counting, folder):
    search = SearchExperiment(None, [], counting, Drawing(1, folder), ["sync"], 1)
    search.variants = {"subject": None}
    search.share_used = lambda: min(0.75, search.cases / 100)
    while search.standing():
        search.step()
    return search


@pytest.mark.parametrize("fault", [PgaioError("died"), observed(answer="other")])
def test_a_fault_that_comes_once_fails_the_search_and_says_so(tmp_path, fault):
    faults = [fault]

    class Made:
        def count(self, cases, again=False):
            return [(faults.pop() if faults else observed(), observed()) for _ in cases]

    (finding,) = searched(Made(), tmp_path).evidence().findings
    assert (finding.outcome, "in 1 of 4 runs" in finding.text) == ("fail", True)


def test_findings_with_one_cause_become_the_simplest_case_that_shows_it(tmp_path):
    class Made:
        """A build that is slower only in backward scans of an index."""

        def count(self, cases, again=False):
            slow = [case.backward and case.scan == "index" for case in cases]
            return [(observed(10**5 * each), observed()) for each in slow]

    (finding,) = searched(Made(), tmp_path).findings
    simplest = Case(**{name: choices[0] for name, choices in CHOICES.items()})
    assert finding.case == replace(simplest, scan="index", index="btree", backward=True)
    assert "+10.0% instructions: slow" in finding.text
