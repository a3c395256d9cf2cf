"""`pgaio diff`, on records with chosen figures."""

import pytest
from records import (
    COMPARISON,
    COUNTED,
    FORMAT_1,
    accepting,
    counted,
    counters,
    errored,
    timed,
    write,
    write_format_1,
)

from pytest_pgaio.cli import main
from pytest_pgaio.record.run_record import read_record

BUSY = {"CPU steal": 0.4}
UNSTEADY = counters(reads=400)
UNSTEADY["observed"]["subject"]["ranges"] = {"reads": [300, 500]}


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
        (counted(), counted(system_calls=120), 1, "system calls 100 -> 120: lseek +20"),
        (counted(), counted(grown=9, toolchain="gcc 14"), 10, "the toolchain changed"),
        (counters(), counters(reads=120), 1, "reads 100 -> 120"),
        (counters(), counters(reads=50), 0, "reads 100 -> 50"),
        (counters(), UNSTEADY, 1, "reads 100 -> 400"),
        (counters(), counters(reads=900) | {"parameters": {"mb": 9}}, 10, "the workload changed"),
        (counters(), errored(counters()), 1, "it crashed"),
        (counters(), counted(), 10, "it has vanished from the new record"),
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


def test_a_ratio_that_was_timed_with_page_faults_is_not_held_against_one_without(tmp_path, capsys):
    run = read_record(FORMAT_1)
    for gate in run.gates:
        gate.testbed = ""
    run.write(tmp_path / "today.json")
    main(["diff", str(FORMAT_1), str(tmp_path / "today.json")])
    assert "tpcb[2-worker-3]: the testbed changed" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (counted(), accepting(counted(grown=3), 1.04), 0),
        (counted(), accepting(counted(grown=227), 1.04), 1),
        (accepting(counted(), 1.04), accepting(counted(grown=3), 1.04), 0),
        (counted(), accepting(counted(grown=227)), 0),
        (accepting(counted()), accepting(counted(grown=3)), 1),
        (accepting(counted(), reason="another"), accepting(counted(grown=3)), 0),
        (accepting(counted(), 1.04), counted(grown=3), 1),
        (timed(), accepting(timed(1.5), 1.6), 0),
        (timed(), accepting(timed(1.5), 1.4), 1),
    ],
)
def test_an_acceptance_holds_up_to_its_ratio_and_one_without_holds_once(diff, old, new, code):
    seen, text = diff([old], [new])
    assert seen == code
    assert ("because: it saves a lock" in text) == (code == 0)
    assert (f"accepted: {new['name']}" in text.splitlines()[-1]) == (code == 0)


def test_a_failure_prints_the_line_that_accepts_it(diff):
    assert (
        f"--pgaio-accept='{COUNTED}=instructions 1.04:REASON'"
        in diff([counted()], [counted(grown=3)])[1]
    )


NO_VALGRIND = errored(counted()) | {
    "verdict": "skipped",
    "fault": {"kind": "skipped", "text": "there is no valgrind"},
}
NO_CONTRIB = counters() | {"gaps": ["look-ahead needs contrib"]}


@pytest.mark.parametrize(
    ("old", "new", "fields", "code"),
    [
        (counted(), counted(grown=200, toolchain="gcc 14"), {}, 10),
        (counted(), counted(grown=200), {"subject": {"options": ["-O3"]}}, 10),
        (counted(), NO_VALGRIND, {}, 10),
        (NO_VALGRIND, counted(), {}, 10),
        (counters(buffers_taken=32), NO_CONTRIB, {}, 10),
        (counted(), NO_VALGRIND, {"unavailable": {"sync": "a sysctl forbids it"}}, 0),
    ],
)
def test_counts_that_could_have_been_compared_and_were_not_are_not_green(
    diff, old, new, fields, code
):
    other = counters() | {"id": "other", "name": "other"}
    assert diff([old, other], [new, other], **fields)[0] == code


def test_a_gate_that_has_vanished_is_named_in_the_last_line(diff):
    code, text = diff([counted(), counters()], [counters()])
    assert (code, f"not checked: {COUNTED}: it has vanished" in text.splitlines()[-1]) == (0, True)


def test_comparisons_are_compared_variant_by_variant_whatever_their_builds_are_called(
    tmp_path, capsys
):
    assert main(["diff", str(COMPARISON), str(COMPARISON)]) == 0
    new = tmp_path / "new.json"
    read_record(COMPARISON).write(new)
    new.write_text(new.read_text().replace("never-combining", "v2"))
    run = read_record(new)
    run.gates[0].noise = {}
    run.gates[0].sides["v2"].counts["instructions"] *= 1.5
    run.write(new)
    assert main(["diff", str(COMPARISON), str(new)]) == 1
    assert "+50.0% instructions" in capsys.readouterr().out
    assert main(["diff", str(FORMAT_1), str(new)]) == 4
    assert "give two records of one kind" in capsys.readouterr().err


def test_an_unfinished_run_is_not_green(diff):
    code, text = diff([counters()], [counters()], finished=False)
    assert (code, "did not finish" in text.splitlines()[-1]) == (2, True)
    assert "did not finish" in diff([counters()], [counters(reads=200)], finished=False)[1]


def test_records_of_the_first_release_are_compared(tmp_path):
    assert main(["diff", str(FORMAT_1), str(FORMAT_1)]) == 0
    assert main(["diff", str(FORMAT_1), str(write_format_1(tmp_path, 1, reads=2))]) == 1
