"""How often exact gates count, and what they make of it, on recorded counts."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import pytest
from simulation import BUILD, OTHER_BUILD, Machine, gate_case, run_gate

from pytest_pgaio import CODE_PATHS, Scan
from pytest_pgaio.patch.changes import Changes, Place
from pytest_pgaio.patch.coverage import Coverage
from pytest_pgaio.probes.base import CountResult, Mode
from pytest_pgaio.probes.callgrind.reader import LineCost
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.run.series import step_changes
from pytest_pgaio.run.unchanged import counts_unchanged
from pytest_pgaio.system.errors import Unavailable

PATH = CODE_PATHS["seq-wide-hot"]


class Recorded:
    """Stands in for the counter, and notes what would be cached."""

    def __init__(self, toolchains=("gcc", "gcc"), measure="instructions", more=None, **sides):
        self.sides, self.cached, self.measure, self.more = sides, {}, measure, more or {}
        self.toolchains = dict(zip(("subject", "reference"), toolchains, strict=True))

    def submit(self, variant, mode, number):
        if not self.sides:
            raise Unavailable("there is no valgrind")
        totals = {self.measure: self.sides[variant.name][number]}
        counts = Counts(toolchain=self.toolchains[variant.name], totals=totals)
        (future := Future()).set_result(CountResult(counts, **self.more))
        return future

    def remember(self, variant, mode, result):
        self.cached[variant.name] = True

    def forget(self, variant, mode):
        self.cached[variant.name] = False

    def gate(self, reference=OTHER_BUILD):
        host = Machine(None)
        logs = SimpleNamespace(keep_callgrind_files=lambda *_: None)
        host.resources = SimpleNamespace(logs=logs)
        return run_gate(host, BUILD, PATH, kind="instructions", reference=reference, counter=self)


@pytest.fixture
def counter_gate():
    def run(name, subject, reference=None, *, stored=None, **more):
        counter = Recorded(("", ""), name, more, subject=subject, reference=reference)
        sides = {"reference": reference and BUILD, "stored": stored}
        return run_gate(Machine(None), BUILD, Scan(), counter=counter, **sides)

    return run


@pytest.mark.parametrize(
    ("reference", "subject", "verdict", "rounds", "cached"),
    [
        ([1000], [1002], "pass", 1, [True, True]),
        ([1000] * 2, [1068] * 2, "fail", 2, [True, True]),
        ([1000] * 2, [900] * 2, "pass", 2, [True, True]),
        ([1000] * 3, [1034, 1000, 1000], "inconclusive", 3, [False, True]),
        ([966, 1000, 1000], [1000] * 3, "inconclusive", 3, [True, False]),
        ([1039, 1000], [1000] * 2, "pass", 2, [True, False]),
    ],
)
def test_a_change_is_counted_again_and_what_differs_from_itself_is_not_cached(
    reference, subject, verdict, rounds, cached
):
    counting = Recorded(subject=subject, reference=reference)
    gate = counting.gate()
    assert (gate.verdict, len(gate.first)) == (verdict, rounds)
    assert [counting.cached[side] for side in ("subject", "reference")] == cached
    assert any("changed: " in note for note in gate.notes) == (subject[0] == 900)


@pytest.mark.parametrize(("on_new_servers", "verdict"), [(289, "pass"), (641, "fail")])
def test_what_differs_on_a_shared_server_is_judged_only_on_new_ones(on_new_servers, verdict):
    class Littering(Recorded):
        def submit(self, variant, mode, number):
            self.more = {"shared": mode == Mode.SHARED}
            self.sides["subject"] = [641 if mode == Mode.SHARED else on_new_servers] * 7
            return super().submit(variant, mode, number)

    counter = Littering(("", ""), "buffers taken", reference=[289] * 7)
    gate = run_gate(Machine(None), BUILD, Scan(), counter=counter, reference=BUILD)
    assert (gate.verdict, gate.counted.subject.ranges) == (verdict, {})


def test_a_single_count_with_nothing_to_agree_with_is_not_cached():
    counting = Recorded(subject=[1000])
    assert (counting.gate(None).verdict, counting.cached) == ("skipped", {})


def test_instructions_that_were_not_compared_with_the_reference_are_missed():
    across = Recorded(("gcc; -O3", "gcc; -O2"), subject=[1068], reference=[1000]).gate()
    assert across.verdict == "skipped"
    assert "from -O2 while these are from -O3" in across.blocking_gaps[0]
    assert "--pgaio-without=instructions" in across.blocking_gaps[0]
    assert Recorded().gate().blocking_gaps == [
        "not compared with the reference: there is no valgrind"
    ]
    assert Recorded().gate(None).blocking_gaps == []


def test_a_probe_that_could_not_be_taken_is_missed_only_beside_a_reference(counter_gate):
    gaps = ["look-ahead needs contrib"]
    assert counter_gate("reads", [9] * 4, [9], gaps=gaps).blocking_gaps == gaps
    alone = counter_gate("reads", [9] * 4, stored={"reads": 9}, gaps=gaps)
    assert (alone.gaps, alone.blocking_gaps) == (gaps, [])


@pytest.mark.parametrize(
    ("name", "reference", "subject", "verdict", "runs"),
    [
        ("look-ahead at the first row", [3] * 7, [32] * 7, "fail", 7),
        ("look-ahead at the first row", [3], [5] * 4, "pass", 4),
        ("look-ahead half-way", [271] * 7, [31, 63, 31, 31, 271] * 2, "inconclusive", 7),
        ("look-ahead half-way", [271, 271, 31] * 3, [31, 63, 31, 31] * 2, "inconclusive", 7),
        ("look-ahead half-way", [31, 271], [271] * 4, "pass", 4),
        ("worker share", [1, 0.8, 0.9] * 3, [0, 0.1, 0.3] * 3, "fail", 7),
        ("reads", [100] * 4, [200] * 4, "fail", 4),
        ("reads", [100, 150, 120, 210] * 2, [200, 220, 230, 200] * 2, "inconclusive", 7),
        # Two backends of three do not combine their reads, and the first run is lucky.
        ("reads", [1028] * 7, [1028, 16_394, 16_394] * 3, "fail", 8),
        ("writes", [0], [0] * 4, "inconclusive", 4),
    ],
)
def test_a_counter_is_sampled_until_it_can_be_believed(
    counter_gate, name, reference, subject, verdict, runs
):
    gate = counter_gate(name, subject, reference)
    assert (gate.verdict, len(gate.first)) == (verdict, runs)
    assert not any(change.gain for change in gate.counted.changes)


@pytest.mark.parametrize(
    ("settings", "share", "verdict"),
    [
        ({"io_workers": "3"}, 0.7, "fail"),
        ({"io_min_workers": "2"}, 0.7, "pass"),
        ({"io_min_workers": "2"}, 0.05, "fail"),
    ],
)
def test_a_stored_share_is_held_loosely_only_where_the_queue_can_be_busy(
    counter_gate, settings, share, verdict
):
    stored = {"worker share": 1}
    gate = counter_gate("worker share", [share] * 7, stored=stored, settings=settings)
    assert gate.verdict == verdict


def test_a_timed_gate_knows_whether_the_counts_of_its_code_are_unchanged():
    timed = gate_case(Machine(None), BUILD, Scan(), kind="timed", reference=OTHER_BUILD)
    same = Recorded(subject=[1000], reference=[1000]).gate()
    moved = Recorded(subject=[1010] * 2, reference=[1000] * 2).gate()
    paths = [CODE_PATHS[name] for name in Scan().code_paths()]
    cases = [replace(timed, plan=replace(timed.plan, workload=path)) for path in paths]
    assert counts_unchanged(timed, [(case, same) for case in cases])
    assert not counts_unchanged(timed, [(case, same) for case in cases[1:]])
    assert not counts_unchanged(timed, [*((case, same) for case in cases), (cases[0], moved)])
    at_times = same.model_copy(deep=True)
    at_times.counted.changes[0].outcome = "inconclusive"
    assert not counts_unchanged(timed, [*((case, same) for case in cases), (cases[0], at_times)])
    assert not counts_unchanged(replace(timed, reference=None), [(case, same) for case in cases])


def test_a_step_of_a_series_is_blamed_only_for_gates_that_ran_its_code():
    gate = Recorded(subject=[1010] * 2, reference=[1000] * 2).gate()
    coverage = Coverage(Changes("lines", frozenset([place := Place("gistget.c", "gistgetbatch")])))
    assert not step_changes(gate, gate, coverage)
    coverage.add({place: LineCost(1)}, gate.name)
    assert [change.after for change in step_changes(gate, gate, coverage)] == [1010]
