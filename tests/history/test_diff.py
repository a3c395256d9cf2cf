"""`pgaio diff`, on records with chosen figures."""

import pytest
from records import FORMAT_1, counted, counters, timed, write, write_format_1

from pytest_pgaio.cli import main

BUSY = {"CPU steal": 0.4}
UNSTEADY = counters() | {"steady_counters": {}}
UNSTEADY["sides"] = {
    "subject": {
        "label": "worker-3",
        "setup": "worker-3",
        "samples": [{"cost": 1, "metrics": {"reads": reads}} for reads in (300, 400, 500)],
    }
}


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old, new, **fields):
        paths = write(tmp_path, 0, *old), write(tmp_path, 1, *new, **fields)
        return main(["diff", *map(str, paths)]), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (counted(), counted(grown=3), 1, "+3.0% instructions: grown +30,000"),
        (counted(), counted(grown=1), 0, "+1.0% instructions: grown +10,000"),
        (counted(grown=9), counted(), 0, "-8.3% instructions"),
        (counted(), counted(grown=3, bound=1.05), 0, "+3.0%"),
        (counted(), counted(system_calls=120), 1, "100 -> 120 system calls: lseek +20"),
        (counted(), counted(grown=9, toolchain="gcc 14"), 10, "the toolchain changed"),
        (counters(), counters(reads=120), 1, "reads 100 -> 120"),
        (counters(), counters(reads=50), 0, "reads 100 -> 50"),
        (counters(), UNSTEADY, 1, "reads 100 -> 300"),
        (counters(), counters(reads=900) | {"parameters": {"mb": 9}}, 10, "the workload changed"),
        (counters(), counters() | {"verdict": "error", "message": "it crashed"}, 1, "it crashed"),
        (counters(), counted(), 10, "the new record has no figures"),
        (timed(), timed(seconds=0.5), 0, "time 100 ms -> 500 ms (not judged)"),
        (timed(), timed(1.5), 1, "time against sync 1.00x -> 1.50x"),
        (timed(), timed(1.5, width=1.3), 10, "inconclusive and over the bound"),
        (timed(), timed(1.5, noise=BUSY), 10, "the machine was busy"),
        (timed(noise=BUSY), timed(1.5), 10, "the machine was busy"),
    ],
)
def test_it_exits_as_a_run_would(diff, old, new, code, said):
    seen, text = diff([old], [new])
    assert (seen, said in text) == (code, True), text


def test_on_another_testbed_counts_are_judged_and_ratios_only_shown(diff):
    code, text = diff([counters(), timed()], [counters(), timed(2)], testbed="another VM")
    assert code == 0
    assert "1.00x -> 2.00x" in text
    assert "the testbed changed" in text.splitlines()[-1]
    assert diff([counted()], [counted(grown=3)], testbed="another VM")[0] == 1


def test_a_ratio_that_was_timed_with_page_faults_is_not_held_against_one_without(diff):
    assert diff([counters(), timed()], [counters(), timed(2)], tool="0.1.0")[0] == 0


def test_the_new_runs_acceptance_holds(diff):
    options = {"--pgaio-accept": {"instructions": "it saves a lock"}}
    code, text = diff([counted()], [counted(grown=3)], options=options)
    assert (code, "accepted, because: it saves a lock" in text) == (0, True)


def test_an_unfinished_run_is_not_green(diff):
    assert diff([counters()], [counters()], finished=False)[0] == 2


def test_records_of_the_first_release_are_compared(tmp_path):
    assert main(["diff", str(FORMAT_1), str(FORMAT_1)]) == 0
    assert main(["diff", str(FORMAT_1), str(write_format_1(tmp_path, 1, reads=2))]) == 1
