"""Judging and blaming counts. No server runs here."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.gate import Evidence
from pytest_pgaio.record.measures import MEASURES
from pytest_pgaio.report.verdict import verdict_line
from pytest_pgaio.verdict.blame import part_changes
from pytest_pgaio.verdict.counts import combined, compare, counted, findings, notes, with_bound
from pytest_pgaio.verdict.policy import Policy, decide
from pytest_pgaio.verdict.wording import change_sentence


def totals(instructions=100_000, system_calls=1000, toolchain="gcc"):
    return [Counts(toolchain=toolchain, instructions=instructions, system_calls=system_calls)]


def runs(name, *values):
    return [Counts(totals={name: value}) for value in values]


def profile(*calls, **functions):
    """Each call is "caller callee times instructions"."""
    rows = [call.rsplit(" ", 2) for call in calls]
    return Counts(
        toolchain="gcc",
        instructions=sum(functions.values()),
        functions=functions,
        calls={call: int(times) for call, times, _ in rows},
        within={"instructions": {call: int(cost) for call, _, cost in rows}},
    )


def said(old, new):
    return change_sentence(compare([old], [new])[0])


def outcomes(changes):
    return {change.measure: change.outcome for change in changes}


@pytest.mark.parametrize(
    ("new", "bound", "instructions", "system_calls"),
    [
        (totals(102_000, 1050), None, "pass", "pass"),
        (totals(102_001, 1000), None, "fail", "pass"),
        (totals(50_000, 1051), None, "pass", "fail"),
        (totals(109_000, 1090), 1.10, "pass", "pass"),
        (totals(100_600, 1040), 1.005, "fail", "pass"),
        (totals(101_000) + totals(103_000), None, "inconclusive", "pass"),
        (totals(103_000) + totals(112_000), None, "fail", "pass"),
        (totals(200_000, 2000, "clang"), None, None, None),
    ],
)
def test_counts_are_held_to_their_bounds_within_one_toolchain(
    new, bound, instructions, system_calls
):
    expected = {"instructions": instructions, "system calls": system_calls}
    assert outcomes(compare(totals(), new, with_bound(bound))) == expected


@pytest.mark.parametrize(("after", "outcome"), [(11, "pass"), (12, "fail")])
def test_a_few_more_system_calls_are_no_change(after, outcome):
    changes = compare(runs("system calls", 3), runs("system calls", after))
    assert changes[0].outcome == outcome


@pytest.mark.parametrize(
    ("reference", "subject", "outcome", "gain"),
    [
        ([1000], [1050] * 3, "pass", False),
        ([1000], [1051] * 3, "fail", False),
        ([1000], [900] * 3, "pass", True),
        ([1000, 880], [900] * 3, "pass", False),
        ([1000], [2000, 3000, 2000], "fail", False),
        ([1000, 1100], [1080] * 3, "inconclusive", False),
        ([1000] * 7, [1000] * 6 + [16_000], "inconclusive", False),
        ([1000] * 7, [1000] * 5 + [16_000] * 2, "fail", False),
        ([1000] * 6 + [16_000], [1000] * 5 + [16_000] * 2, "inconclusive", False),
    ],
)
def test_a_count_fails_if_it_is_always_worse_or_often_far_worse(reference, subject, outcome, gain):
    (change,) = compare(runs("reads", *reference), runs("reads", *subject))
    assert (change.outcome, change.gain) == (outcome, gain)


MB = 2**20


def judged(name, reference, subject, bound=None):
    changes = compare(runs(name, *reference), runs(name, *subject), with_bound(bound))
    evidence = Evidence(findings=findings("build", changes))
    return decide(evidence, Policy()).verdict, evidence.findings[0]


@pytest.mark.parametrize(
    ("name", "reference", "subject", "bound", "stands"),
    [
        ("peak memory", [8 * MB] * 7, [8 * MB] + [80 * MB] * 6, None, True),
        ("peak memory", [8 * MB] * 6 + [80 * MB], [8 * MB] + [80 * MB] * 6, None, True),
        ("look-ahead half-way", [271] * 7, [271] + [31] * 6, None, True),
        ("look-ahead half-way", [271] * 4 + [31] * 3, [271] * 3 + [31] * 4, None, False),
        ("instructions", [100_000, 100_150], [102_050] * 2, None, True),
        ("instructions", [100_000] * 3, [100_000, 101_000, 101_000], 1.005, True),
    ],
)
def test_what_is_typically_over_its_bound_never_passes(name, reference, subject, bound, stands):
    verdict, finding = judged(name, reference, subject, bound)
    assert (verdict, finding.over_bound) == ("inconclusive", stands)


@pytest.mark.parametrize(
    ("name", "good", "bad", "text"),
    [
        ("reads", 1000, 1100, "reads 1,000 -> 1,100"),
        ("look-ahead half-way", 271, 31, "look-ahead half-way 271 -> 31"),
    ],
)
def test_the_verdict_names_what_is_over_its_bound_in_some_runs(recorded, name, good, bad, text):
    old, new = (
        [Counts(totals={"extends": 9, name: value}) for value in values]
        for values in ([good] * 7, [good] * 4 + [bad] * 3)
    )
    gate = recorded.gates[0]
    gate.findings = findings("build", compare(old, new))
    gate.verdict = decide(gate, Policy()).verdict
    assert gate.verdict == "pass"
    assert f"some runs: {gate.name} ({text} in 3 runs of 7)" in verdict_line(recorded)


def test_fewer_instructions_are_a_change_and_get_no_praise(recorded):
    gate = recorded.gates[0]
    gate.verdict, gate.counted = "pass", counted(totals(90_000), totals(), "reference")
    assert notes(gate.counted.changes) == ["changed: -10.0% instructions"]
    assert "; counts changed in 1 gate" in verdict_line(recorded)


def test_a_count_that_is_only_often_worse_says_how_often():
    (change,) = compare(runs("reads", *[1028] * 7), runs("reads", *[1028, 16_394, 16_394] * 2))
    assert change_sentence(change) == "reads 1,028 -> 16,394 in 4 runs of 6"


@pytest.mark.parametrize(("dirty", "note"), [(2000, "changed: "), (16_000, "no gain, since")])
def test_writes_that_were_only_put_off_are_no_gain(dirty, note):
    old = Counts(totals={"writes": 644, "buffers left dirty": 2000})
    new = Counts(totals={"writes": 12, "buffers left dirty": dirty})
    (found,) = notes(compare([old], [new]))
    assert found.startswith(note)
    assert found.endswith("writes 644 -> 12")


def test_only_what_repeated_is_kept():
    first = Counts(totals={"instructions": 100_000, "reads": 50})
    second = Counts(totals={"instructions": 100_300, "reads": 50})
    assert combined([first, second]).steady().totals == {"reads": 50}


JUDGED = [row for row in MEASURES.values() if row.exact and row.judged]
VALUES = st.lists(st.integers(0, 10**6), min_size=1, max_size=7)


@given(st.sampled_from(JUDGED), VALUES, VALUES, st.integers(0, 10**6))
def test_worse_counts_never_turn_a_failure_into_a_pass(row, reference, subject, step):
    def verdict(values):
        changes = compare(runs(row.name, *reference), runs(row.name, *values))
        return decide(Evidence(findings=findings("build", changes)), Policy()).verdict

    worse = [value + step if row.more_is_worse else max(0, value - step) for value in subject]
    assert verdict(subject) != "fail" or verdict(worse) == "fail"


@given(st.sampled_from(JUDGED), VALUES, VALUES)
def test_a_pass_means_that_the_typical_run_is_within_its_bound(row, reference, subject):
    (change,) = compare(runs(row.name, *reference), runs(row.name, *subject))
    assert change.outcome != "pass" or not row.is_worse(change.before, change.after)


@pytest.mark.parametrize(("scan", "named"), [(1004, 0), (1006, 1), (996, 0), (994, 1)])
def test_changes_either_way_are_reported_from_half_a_percent(scan, named):
    assert len(compare([profile(scan=1000)], [profile(scan=scan)])[0].movers) == named


ONCE = profile("scan look 800 5000", "look hash 800 4000", scan=95_000, look=1000, hash=4000)
TWICE = profile("scan look 1600 10000", "look hash 1600 8000", scan=95_000, look=2000, hash=8000)


def test_blame_leads_to_where_the_extra_calls_begin():
    assert said(ONCE, TWICE) == (
        "+5.0% instructions: hash +4,000, called from look (800 -> 1,600 calls) under scan"
    )
    assert said(TWICE, ONCE).startswith("-4.8% instructions: hash -4,000, called")


def test_only_the_first_measure_that_fails_comes_with_its_callers():
    first = compare([ONCE], [TWICE])[0]
    second = first.model_copy(update={"measure": "atomic operations"})
    assert [finding.text for finding in findings("build", [first, second])] == [
        said(ONCE, TWICE),
        "atomic operations 100,000 -> 105,000: hash +4,000",
    ]


def test_trimmed_counts_blame_the_same_function_and_invent_no_figure():
    assert "hash +4,000, called from look (800 -> 1,600" in said(ONCE.trimmed(2), TWICE)
    new = profile("scan more 7 9000", scan=95_000, look=1000, hash=4000, more=9000)
    assert said(ONCE.trimmed(2), new).endswith("more +8,000, called from scan (7 calls)")


@pytest.mark.parametrize(
    "moved",
    [
        profile("top slow 1 400", top=9100, slow=400),
        profile("top new 1 9000", "new b2 1 5000", top=100, new=4000, b2=5000, slow=400),
        profile(
            "top a 1 9000", "a b 1 5000", "b c 1 4000", top=100, a=4000, b=1000, c=4000, slow=400
        ),
    ],
    ids=["inlined twice over", "renamed", "split"],
)
def test_work_that_only_moves_is_not_blamed(moved):
    old = profile("top a 1 9000", "a b 1 5000", top=100, a=4000, b=5000, slow=100)
    changes = part_changes(old, moved, "instructions")
    assert {name: change for name, change in changes.items() if change} == {"slow": 300}
