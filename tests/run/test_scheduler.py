import itertools
import math
import threading
from collections import Counter

import pytest
from simulation import BUILD, Gate, Machine, noisy

from pytest_pgaio import Sample, Scan, Tpcb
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


def test_a_ratio_without_a_bound_gets_no_more_than_a_first_look():
    (check,) = Gate(steady(subject=3), at_most=None).advance(1000).experiment.evidence().checks
    assert (check.outcome, check.ratio.pairs, check.ratio.value) == (None, 1, pytest.approx(3))


@pytest.mark.parametrize(
    ("testbed", "ratio", "verdict"),
    [
        ("here", 1.2, "pass"),
        ("here", 1.8, "fail"),
        ("there", 1.8, "skipped"),
        ("there", 2.2, "inconclusive"),
    ],
)
def test_only_a_like_ratio_can_fail_a_gate_but_any_can_stop_it_from_going_unnoticed(
    testbed, ratio, verdict
):
    one = Estimate(value=1, low=0.95, high=1.05, pairs=20)
    timing = Timing(cost=one, ratio=one)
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


@pytest.mark.parametrize(("centre", "pairs"), [(1.08, range(10, 14)), (1.12, range(60, 121))])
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
    rounds = []
    for to_come in range(10, 0, -1):
        even_share = scheduler.left / to_come / 2
        (gate,) = scheduler.run([Gate(machine, max_pairs=999)])
        rounds.append(gate.experiment.rounds)
        assert GREEN_PAIRS <= rounds[-1] <= 2 * even_share + TURN
    # The first gates stop early, since their share cannot settle them, and later ones then can be.
    assert rounds[0] < GREEN_PAIRS + TURN < max(rounds)
    assert machine.clock() <= 1200


def against_reference(machine, name="g", **terms):
    return Gate(machine, name, at_most=None, reference=BUILD, **terms)


def test_unchanged_counts_let_a_gate_pass_by_the_wider_bound_and_it_says_so():
    def check(**terms):
        gate = against_reference(noisy({"g": 1.0}, 0.1, 18), **terms).advance(1000)
        return gate.experiment.evidence().checks[0]

    wide, full = check(counts_unchanged=True), check()
    assert (wide.outcome, wide.cleared, full.outcome, full.cleared) == ("pass", 1.25, "pass", None)
    assert wide.ratio.pairs < full.ratio.pairs
    assert check(counts_unchanged=True, build_bound=1.05).cleared is None


def test_what_looks_over_its_bound_still_fails_at_it_though_its_counts_are_unchanged():
    gate = against_reference(steady(subject=1.15), counts_unchanged=True).advance(1000)
    assert gate.outcome == "fail"


def test_the_wider_bound_is_cleared_falsely_no_more_often_than_any_other():
    machines = (noisy({"g": 1.25}, 0.2, seed) for seed in range(100))
    gates = [against_reference(m, counts_unchanged=True, max_pairs=20) for m in machines]
    assert [gate.advance(20).outcome for gate in gates].count("pass") <= 5


def test_a_gate_stops_once_the_pairs_that_are_left_cannot_settle_it():
    swings = itertools.cycle([1.095, 1.095 * 1.3, 1.095 / 1.3])
    gate = Gate(Machine(lambda v: next(swings) if v.name == "subject" else 1)).advance(1000)
    assert gate.outcome == "inconclusive"
    assert gate.experiment.rounds < 65


def test_a_gate_that_runs_changed_code_gets_the_budget_first():
    machine = steady(subject=1.09)
    gates = [Gate(machine, "other"), Gate(machine, "changed", runs_changed_code=True)]
    assert next(schedule(machine, gates)).name == "changed"


@pytest.mark.parametrize(
    ("clients", "stall", "verdict"), [(8, 9, "fail"), (8, 1.4, "pass"), (1, 9, "pass")]
)
def test_many_clients_are_also_held_to_the_references_p99(clients, stall, verdict):
    def sample(variant):
        return Sample(
            cost=1, metrics={"latency p99, ms": stall if variant.name == "subject" else 1}
        )

    gate = against_reference(Machine(sample), workload=Tpcb(clients)).advance(1000)
    decision = decide(gate.experiment.evidence(), Policy())
    assert decision.verdict == verdict
    assert verdict == "pass" or decision.reasons[0].text.startswith("latency p99 9.00x reference")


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


def test_exact_tasks_run_at_the_same_time_and_each_is_reported_as_it_ends():
    class Task:
        standing = Standing()

        def __init__(self):
            self.may_end = threading.Event()

        def advance(self, rounds):
            assert self.may_end.wait(60)
            self.standing = None

    slow, quick = Task(), Task()
    quick.may_end.set()
    order = side_by_side([slow, quick], lambda: None, slow.may_end.set)
    assert next(order) is quick
    slow.may_end.set()
    assert list(order) == [slow]
