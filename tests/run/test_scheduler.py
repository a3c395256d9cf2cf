import itertools
import math
import threading
from collections import Counter

import pytest
from simulation import BUILD, Gate, Machine, noisy

from pytest_pgaio import Scan
from pytest_pgaio.record.entry import Entry, Timing
from pytest_pgaio.record.gate import STEAL, Estimate
from pytest_pgaio.run.scheduler import GREEN_PAIRS, TURN, Scheduler, Standing, side_by_side
from pytest_pgaio.verdict.policy import Policy, decide


def steady(**costs):
    return Machine(lambda variant: costs.get(variant.name, 1))


def schedule(machine, gates, seconds=math.inf):
    return Scheduler(seconds, len(gates), machine.clock).run(gates)


def test_the_order_is_random_and_each_round_has_both_sides():
    evidence = Gate(steady(), min_pairs=100).advance(1000).experiment.evidence()
    for side in evidence.sides.values():
        assert [sample.round for sample in side.samples] == list(range(1, 101))
    assert 35 < evidence.first.count("subject") < 65


def test_a_side_stops_once_its_check_is_decided():
    machine = steady()
    gate = Gate(machine, at_most=2, reference=BUILD, build_bound=1.03).advance(1000)
    assert [check.outcome for check in gate.experiment.evidence().checks] == ["pass", "pass"]
    taken = Counter(variant.name for variant in machine.sampled)
    assert taken["control"] < taken["reference"] == taken["subject"]


def test_a_gate_that_is_set_aside_ends_as_if_it_had_not_been():
    whole = Gate(noisy({"g": 1.0}, 0.1, 18)).advance(1000)
    paused, other = Gate(noisy({"g": 1.0}, 0.1, 18)), Gate(steady(), min_pairs=120)
    while paused.advance(1).standing:
        other.advance(2)
    assert paused.experiment.evidence() == whole.experiment.evidence()


def test_a_ratio_without_a_bound_is_shown_after_a_few_rounds():
    (check,) = Gate(steady(subject=3), at_most=None).advance(1000).experiment.evidence().checks
    assert (check.outcome, check.ratio.pairs, check.ratio.value) == (None, 6, pytest.approx(3))


@pytest.mark.parametrize(
    ("testbed", "prefaulted", "ratio", "verdict"),
    [
        ("here", True, 1.2, "pass"),
        ("here", True, 1.8, "fail"),
        ("here", False, 1.2, "pass"),
        ("here", False, 1.8, "skipped"),
        ("here", False, 2.2, "inconclusive"),
        ("there", True, 1.8, "skipped"),
        ("there", True, 2.2, "inconclusive"),
    ],
)
def test_only_a_like_ratio_can_fail_a_gate_but_any_can_stop_it_from_going_unnoticed(
    testbed, prefaulted, ratio, verdict
):
    one = Estimate(value=1, low=0.95, high=1.05, pairs=20)
    timing = Timing(cost=one, ratio=one, prefaulted=prefaulted)
    entry = Entry(gate="g", parameters={}, build="a" * 16, testbeds={testbed: timing})
    gate = Gate(steady(subject=ratio), at_most=None, stored=entry).advance(1000)
    assert decide(gate.experiment.evidence(), Policy()).verdict == verdict


@pytest.mark.parametrize(("goes_async", "verdict"), [(None, "fail"), (True, "inconclusive")])
def test_only_a_bound_that_needs_a_spare_core_is_doubted_on_a_busy_machine(goes_async, verdict):
    gate = Gate(steady(subject=1.2), workload=Scan(goes_async=goes_async)).advance(1000)
    evidence = gate.experiment.evidence().model_copy(update={"noise": {STEAL: 0.5}})
    assert decide(evidence, Policy()).verdict == verdict


def test_a_regression_in_the_last_gate_is_the_first_thing_decided():
    factors = {f"g{n}": 1.0 for n in range(29)} | {"slow": 1.3}
    machine = noisy(factors, 0.03, 18)
    gates = [Gate(machine, name, alpha=0.01 / 30) for name in factors]
    first = next(schedule(machine, gates))
    assert (first.name, first.outcome) == ("slow", "fail")
    assert min(gate.experiment.rounds for gate in gates) == 1


@pytest.mark.parametrize(("centre", "pairs"), [(1.08, range(10, 14)), (1.12, [120])])
def test_the_budget_stops_a_green_gate_but_not_one_that_stands_over_its_bound(centre, pairs):
    swings = itertools.cycle([centre, centre * 1.6, centre / 1.6])
    machine = Machine(lambda variant: next(swings) if variant.name == "subject" else 1)
    (gate,) = schedule(machine, [Gate(machine)], seconds=1)
    assert gate.outcome == "inconclusive"
    assert gate.experiment.rounds in pairs


def test_a_hopeless_gate_does_not_take_the_time_that_settles_the_others():
    factors = {"hopeless": 1.09} | {f"g{n}": 1.0 for n in range(5)}
    machine = noisy(factors, 0.05, 18)
    gates = [Gate(machine, name) for name in factors]
    list(schedule(machine, gates, seconds=260))
    assert [gate.outcome for gate in gates[1:]] == ["pass"] * 5


def test_gates_that_come_one_at_a_time_share_the_budget_too():
    machine = Machine(lambda variant: 1.099 if variant.name == "subject" else 1)
    scheduler = Scheduler(1200, 10, machine.clock)
    gates = [gate for n in range(10) for gate in scheduler.run([Gate(machine, max_pairs=999)])]
    rounds = [gate.experiment.rounds for gate in gates]
    assert min(rounds) >= GREEN_PAIRS
    assert max(rounds) <= 2 * 60 + TURN  # Twice an even share.
    assert machine.clock() == pytest.approx(1200, abs=10 * 2 * TURN)


def test_the_error_bounds_hold_under_the_schedule():
    """Every gate is at its bound, the worst case for both errors. benchmarks/ has more runs."""
    outcomes = Counter()
    for seed in range(40):
        factors = {f"g{n}": 1.10 for n in range(5)}
        machine = noisy(factors, 0.1, seed)
        gates = [Gate(machine, name, alpha=0.05, max_pairs=45) for name in factors]
        outcomes.update(gate.outcome for gate in schedule(machine, gates, seconds=300))
    assert outcomes["fail"] <= 0.05 * 200
    assert outcomes["pass"] <= 0.05 * 200


def test_exact_tasks_run_at_the_same_time_and_each_is_reported_as_it_ends(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1})

    class Task:
        standing = Standing()

        def __init__(self):
            self.may_end = threading.Event()

        def advance(self, rounds):
            assert self.may_end.wait(60)
            self.standing = None

    slow, quick = Task(), Task()
    quick.may_end.set()
    order = side_by_side([slow, quick])
    assert next(order) is quick
    slow.may_end.set()
    assert list(order) == [slow]
