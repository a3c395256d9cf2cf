"""`pgaio history`, on records with chosen figures. benchmarks/history.py uses real commits."""

import csv
import random
import shlex
import shutil
import statistics

import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from records import (
    COMPARISON,
    COUNTED,
    COUNTERS,
    DAY_ONE,
    TIMED,
    accepting,
    commit,
    counted,
    counters,
    errored,
    short,
    timed,
    write,
    write_format_1,
)

from pytest_pgaio.cli import main
from pytest_pgaio.history.study import study
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.report import history_chart
from pytest_pgaio.verdict.levels import noisy_levels


@pytest.fixture
def history(tmp_path, capsys):
    def run(*arguments):
        code = main(["history", str(tmp_path), *map(str, arguments)])
        output = capsys.readouterr()
        return code, output.out + output.err

    return run


def step_and_slips(folder, accept=None):
    """A step of 3% at commit 5 and five slips of 0.6% from commit 11, under 0.05% of noise."""
    rng = random.Random(0)
    for n in range(20):
        grown = {"step": 3 if n >= 5 else 0, "slip": 0.6 * min(max(n - 10, 0), 5)}
        gate = counted(noise=rng.uniform(0, 0.1), **grown)
        write(folder, n, accepting(gate) if n == accept else gate, counters())


def test_a_step_and_a_drift_are_each_named_with_their_commits_and_function(tmp_path, history):
    step_and_slips(tmp_path)
    code, text = history()
    _, step, drift, last = text.split("\n\n")
    assert code == 1
    assert step.startswith(f"step at commit {short(5)}\n  {COUNTED}: +3.0% instructions")
    assert "step +30,000" in step
    assert f"pgaio bisect . --good {short(4)} --bad {short(5)} --gate '{COUNTED}'" in step
    assert drift.startswith(f"drift in {short(10)}..{short(15)} (5 commits)")
    assert "slip +30,000" in drift
    assert all(f"{short(n)} (+0." in drift for n in range(11, 16))
    assert last == f"FAIL: 1 step and 1 drift past the bound, in {COUNTED}\n"


@pytest.mark.parametrize(
    ("percents", "shapes"),
    [
        ([0, 3], ["step"]),
        ([0, 1.9], []),
        ([0, 0, 0, 0, 2.1], ["step"]),
        ([0, 0.6, 1.2, 1.8], []),
        ([0, 0.6, 1.2, 1.8, 2.4], ["drift"]),
        ([n / 100 for n in range(250)], ["drift"]),
        ([10, 10, 0, 1.1, 2.2, 2.2], ["drift"]),
        ([0, 1.2, 6, 7.2], ["step", "drift"]),
        ([0, 1.5, 0, 1.5, 0, 1.5], []),
        ([0, 1.5, 3, 1], []),
        ([0, 5, 5, 0], ["recovered"]),
        ([0, 5, 0, 5], ["step", "recovered"]),
        ([0, 5, 3, 3], ["step"]),
        ([9, 6, 3, 0], []),
    ],
)
def test_what_stands_past_the_bound_is_reported(tmp_path, history, percents, shapes):
    for number, percent in enumerate(percents):
        write(tmp_path, number, counted(grown=percent))
    code, text = history()
    assert [part.split()[0] for part in text.split("\n\n")[1:-1]] == shapes
    assert code == int(bool({"step", "drift"} & set(shapes)))


def test_a_drift_does_not_blame_the_function_of_a_step_within_it(tmp_path, history):
    for number, (slip, step) in enumerate([(0, 0), (1.2, 0), (1.2, 9), (2.4, 9)]):
        write(tmp_path, number, counted(slipping=slip, stepping=step))
    drift = history()[1].split("\n\n")[2]
    assert ("slipping +24,000" in drift, "stepping" in drift) == (True, False)


def test_the_gates_latest_bound_holds_and_bisection_gets_the_runs_options(tmp_path, history):
    write(tmp_path, 0, counted())
    write(tmp_path, 1, counted(grown=8, bound=1.1))
    assert history()[0] == 0
    options = {"--pgaio-size": {"a": 16, "b": [1, 2.5]}, "--pgaio-set": {"work_mem": "4 MB"}}
    write(tmp_path, 1, counted(grown=8, bound=1.05), options=options)
    args = shlex.split(history()[1].split("pgaio bisect")[1].splitlines()[0])[-1]
    given = ["--pgaio-size=a=16", "--pgaio-size=b=1,2.5", "--pgaio-set=work_mem=4 MB"]
    assert shlex.split(args.removeprefix("--args=")) == given


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (counters(), counters(reads=120), "reads 100 -> 120"),
        (counters(), counters(bytes_a_read=8192), "128 kB -> 8 kB"),
        (counters(), counters(worker_share=0), "worker share 1.00 -> 0.00"),
        (counted(), counted(system_calls=120), "system calls 100 -> 120: lseek +20"),
        (counted(system_calls=0), counted(system_calls=20), "system calls 0 -> 20"),
    ],
)
def test_each_count_fails_in_its_own_direction(tmp_path, history, before, after, said):
    write(tmp_path, 0, before)
    write(tmp_path, 1, after)
    code, text = history("-o", tmp_path / "page.html")
    assert (code, said in text) == (1, True)
    write(tmp_path, 0, after)
    write(tmp_path, 1, before)
    assert history()[0] == 0


def test_a_run_accepts_its_own_step_for_good_and_nothing_else(tmp_path, history):
    step_and_slips(tmp_path, accept=5)
    code, text = history()
    assert f"accepted step at commit {short(5)}" in text
    assert "because: it saves a lock" in text
    assert (code, text.splitlines()[-1][:14]) == (1, "FAIL: 1 drift ")
    for number in range(11, 20):
        write(tmp_path, number, counted(step=3))
    assert history()[0] == 0
    step_and_slips(tmp_path, accept=7)
    assert "FAIL: 1 step and 1 drift" in history()[1]


def test_the_printed_lines_accept_a_step_and_a_drift(tmp_path, history):
    step_and_slips(tmp_path)
    lines = [line.rpartition(" ")[2] for line in history()[1].splitlines() if "--accepted" in line]
    accepted = tmp_path / "accepted.txt"
    accepted.write_text(lines[0])
    assert history("--accepted", accepted)[0] == 4
    lines = [line.replace("REASON", "it is meant") for line in lines]
    accepted.write_text("\r\n".join(["# Ours", *lines, "", "* @ 1234567 = pruned"]), "utf-8-sig")
    code, text = history("--accepted", accepted)
    assert code == 0
    assert "line 5 accepts nothing: no record is of 1234567" in text
    write(tmp_path, 20, counted(step=3, slip=3, later=3))
    assert f"\nstep at commit {short(20)}" in history("--accepted", accepted)[1]


@pytest.mark.parametrize("line", ["*=why", f"*@{short(1)}=", f"*@{short(1)}..{short(0)}=why"])
def test_a_bad_line_of_acceptances_is_named(tmp_path, history, line):
    step_and_slips(tmp_path)
    (tmp_path / "accepted.txt").write_text(f"\n{line}\n")
    code, text = history("--accepted", tmp_path / "accepted.txt")
    assert (code, "accepted.txt, line 2" in text) == (4, True)


@pytest.mark.parametrize(
    ("gate", "fields", "what"),
    [
        (counted(grown=9, toolchain="gcc 14"), {}, "toolchain"),
        (counted(grown=9), {"testbed": "another VM"}, "testbed"),
        (counted(grown=9), {"subject": {"options": ["-O0"]}}, "build options"),
        (counted(grown=9) | {"parameters": {"megabytes": 9}}, {}, "workload"),
    ],
)
def test_other_conditions_start_a_new_series(tmp_path, history, gate, fields, what):
    for number in range(3):
        write(tmp_path, number, counted())
        write(tmp_path, number + 3, gate, **fields)
    code, text = history()
    assert (code, f"a new series starts at {short(3)}, with another {what}" in text) == (0, True)


def test_testbeds_that_take_turns_each_keep_their_series_and_share_an_acceptance(tmp_path, history):
    for n in range(8):
        write(tmp_path, n, counted(grown=3 if n >= 4 else 0), testbed=f"VM {n % 2}")
    assert f"step in {short(3)}..{short(5)} (2 commits)" in history()[1]
    write(tmp_path, 4, accepting(counted(grown=3), 1.05), testbed="VM 0")
    assert history()[0] == 0


@pytest.mark.parametrize("known", ["depth", "commit_time", "started"])
def test_records_go_by_ancestry_else_by_the_commits_time_else_by_their_own(
    tmp_path, history, known
):
    for n in range(6):
        places = {"depth": None, "commit_time": None, "started": 20 - n}
        places[known] = n + 1
        if known == "depth":
            places["commit_time"] = 20 - n
        started = DAY_ONE.replace(day=places.pop("started")).isoformat()
        write(tmp_path, n, counted(grown=3 if n >= 2 else 0), subject=places, started=started)
    assert f"--good {short(1)} --bad {short(2)}" in history()[1]


def test_records_of_the_first_release_count_with_their_acceptances(tmp_path, history):
    write_format_1(tmp_path, 0)
    write_format_1(tmp_path, 1, reads=2)
    code, text = history()
    assert (code, f"step in {short(0)}..{short(1)}\n  {COUNTERS}: reads" in text) == (1, True)
    assert shlex.split(text.split("pgaio bisect")[1].splitlines()[0])[-1].endswith("profile=smoke")
    write_format_1(tmp_path, 1, reads=2, notes=["accepted: reads 1 -> 2, because: so be it"])
    assert history()[0] == 0


def test_a_series_goes_on_from_the_first_format_into_todays(tmp_path, history):
    old = read_record(write_format_1(tmp_path, 0))
    old.gates[0].counted.subject.totals["reads"] *= 2
    write(tmp_path, 1, old.gates[0].model_dump(), testbed=old.machine.testbed)
    assert f"step in {short(0)}..{short(1)}" in history()[1]


def test_a_ratio_that_steps_fails_and_times_or_a_busy_machine_never_do(tmp_path, history):
    rng = random.Random(0)

    def record(**later):
        for n in range(20):
            figures = {"ratio": 1.0} | (later if n >= 12 else {})
            figures["ratio"] *= rng.lognormvariate(0, 0.05)
            write(tmp_path, n, timed(**figures))
        return history()

    code, text = record(ratio=1.5)
    assert (code, f"step at commit {short(12)}\n  {TIMED}: time against sync" in text) == (1, True)
    assert record(seconds=0.3)[0] == 0
    assert record(ratio=1.5, noise={"CPU steal": 0.4})[0] == 0


def test_a_ratio_that_climbs_slowly_is_a_drift(tmp_path, history):
    rng = random.Random(0)
    for n in range(60):
        write(tmp_path, n, timed(1.008**n * rng.lognormvariate(0, 0.04)))
    assert "FAIL: 1 drift" in history()[1]


def test_ratios_of_identical_servers_keep_within_the_bound_and_a_real_step_does_not():
    with (ROOT / "benchmarks" / "identical-servers.csv").open() as file:
        pairs = [float(row["a"]) / float(row["b"]) for row in csv.DictReader(file)]
    rng = random.Random(0)

    def spread(factor):
        starts = [rng.randrange(len(pairs) - 7) for _ in range(20)]
        ratios = [statistics.median(pairs[start : start + 7]) for start in starts]
        ratios[10:] = [factor * ratio for ratio in ratios[10:]]
        levels = noisy_levels(ratios, [0.1] * 20)
        values = [statistics.median(ratios[level.start : level.stop]) for level in levels]
        return values[-1] / min(values)

    assert sum(spread(1) > 1.25 for _ in range(500)) == 0
    assert sum(spread(1.4) > 1.25 for _ in range(100)) >= 95


@pytest.mark.parametrize(
    ("gates", "fields", "code", "said"),
    [
        ([], {}, 0, f"not checked: {COUNTERS} (vanished by {short(2)})"),
        ([counters() | {"observed": None}], {}, 0, f"{COUNTERS} (nothing to judge at {short(2)})"),
        ([errored(counters())], {}, 1, f"FAIL: {COUNTERS} could not be measured at {short(2)}"),
        ([counters()], {"finished": False}, 2, f"UNDECIDED: the run at {short(2)} did not finish"),
    ],
)
def test_the_last_line_says_what_the_newest_record_lacks(
    tmp_path, history, gates, fields, code, said
):
    for number in range(2):
        write(tmp_path, number, counted(), counters())
    write(tmp_path, 2, counted(), *gates, **fields)
    seen, text = history()
    assert (seen, said in text.splitlines()[-1]) == (code, True), text
    write(tmp_path, 3, counted(), counters())
    assert history()[0] == 0


def test_a_second_run_of_the_newest_commit_puts_an_error_right(tmp_path, history):
    write(tmp_path, 0, counters())
    write(tmp_path, 1, errored(counters()), finished=False).rename(tmp_path / "first.json")
    assert f"{COUNTERS}: it crashed" in history()[1]
    write(tmp_path, 1, counters(), started=DAY_ONE.replace(day=9).isoformat())
    assert history()[0] == 0


@pytest.mark.parametrize(
    ("percents", "ratio", "statuses"),
    [
        ([0, 3, 3], 1.04, ["accepted"]),
        ([0, 227, 227], 1.04, ["standing"]),
        ([0, 3, 6], 1.04, ["accepted", "standing"]),
        ([0, 3, 227], None, ["accepted", "standing"]),
        ([0, 1, 5], 1.05, ["accepted"]),
        ([0, 1, 2, 3, 4, 5], None, ["standing"]),
    ],
)
def test_an_acceptance_in_every_record_excuses_one_change_up_to_its_ratio(
    tmp_path, percents, ratio, statuses
):
    files = [write(tmp_path, n, accepting(counted(grown=p), ratio)) for n, p in enumerate(percents)]
    assert [shift.status for shift in study(files).shifts] == statuses


def test_each_new_acceptance_excuses_its_own_change(tmp_path, history):
    for n in range(3):
        write(tmp_path, n, accepting(counted(grown=3 * n), 1.04, f"reason {n}"))
    code, text = history()
    assert (code, text.endswith(f"; accepted: {COUNTED}\n")) == (0, True)


PERCENTS = st.lists(st.integers(0, 120).map(lambda tenths: tenths / 10), min_size=2, max_size=7)


@settings(max_examples=40)
@given(PERCENTS, st.randoms())
def test_the_verdict_follows_the_counts_in_any_order_of_files(tmp_path_factory, percents, rng):
    folder = tmp_path_factory.mktemp("records")
    files = [write(folder, n, counted(grown=percent)) for n, percent in enumerate(percents)]
    rng.shuffle(files)
    found = study(files)
    assert [run.identity for run in found.runs] == list(map(commit, range(len(files))))
    growth = (100 + percents[-1]) / (100 + min(percents))
    # Counts within 0.2% are one level, which leaves that much room on each side of the bound.
    if abs(growth - 1.02) > 0.005:
        assert found.exit_code == (growth > 1.02)


@settings(max_examples=25)
@given(PERCENTS, st.none() | st.floats(1.01, 1.2))
def test_one_acceptance_never_excuses_two_steps_or_more_than_its_ratio(
    tmp_path_factory, percents, ratio
):
    folder = tmp_path_factory.mktemp("records")
    files = [write(folder, n, accepting(counted(grown=p), ratio)) for n, p in enumerate(percents)]
    accepted = [shift for shift in study(files).shifts if shift.status == "accepted"]
    assert len(accepted) <= 1
    assert all(shift.after / shift.before <= (ratio or 2) for shift in accepted)


def test_a_record_of_a_comparison_is_refused(tmp_path, history):
    shutil.copy(COMPARISON, tmp_path)
    code, text = history()
    assert (code, "is from `pgaio compare`" in text) == (4, True)


def test_one_record_is_too_little(tmp_path, history):
    path = write(tmp_path, 0, counted(), timed())
    code, text = history(path, "-o", tmp_path / "page.html")
    assert (code, text.splitlines()[-1][:9]) == (10, "UNDECIDED")


@pytest.mark.parametrize(
    ("text", "said"),
    [('{"format": 2', "not valid JSON"), ('{"format": 99}', "upgrade"), ("[]", "format")],
)
def test_a_damaged_record_is_named(tmp_path, history, text, said):
    for number in range(200):  # Enough to be read by several processes.
        write(tmp_path, number, counted())
    (tmp_path / "bad.json").write_text(text)
    code, output = history()
    assert (code, "bad.json" in output, said in output) == (4, True, True)


def test_an_empty_folder_and_a_page_over_a_record_are_refused(tmp_path, history):
    assert "holds no .json file" in history()[1]
    path = write(tmp_path, 0, counted())
    assert history("-o", path)[0] == 4
    assert commit(0) in path.read_text()


def test_the_page_has_a_chart_for_each_gate_and_keeps_names_as_text(tmp_path, history):
    name = "<script>alert(1)</script>"
    for n in range(4):
        write(tmp_path, n, counted(**{name: 3 * (n // 2)}), counters() | {"name": name}, timed())
    history("-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 3
    assert f"step at commit {short(2)}" in page
    assert ("<script" in page, "&lt;script" in page, "default-src 'none'" in page) == (0, 1, 1)


def test_of_many_gates_those_that_moved_most_are_drawn_and_the_others_listed(
    tmp_path, history, monkeypatch
):
    monkeypatch.setattr(history_chart, "MOST_CHARTS", 1)
    for n in range(2):
        write(tmp_path, n, counted(grown=0.5 * n), counters(reads=100 + 4 * n))
    history("-o", tmp_path / "page.html")
    charts, _, table = (tmp_path / "page.html").read_text().partition("gates that moved less")
    assert (charts.count("<svg"), COUNTERS in charts) == (1, True)
    assert "instructions: 1,000,000 -&gt; 1,005,000" in table
