import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_pgaio import judge

NOISES = {
    "gaussian": lambda rng: rng.gauss(0, 0.1),
    "cauchy": lambda rng: max(-50, min(50, 0.05 * math.tan(math.pi * (rng.random() - 0.5)))),
    "stalls": lambda rng: rng.gauss(0, 0.05) + (rng.expovariate(1) if rng.random() < 0.15 else 0),
}
costs = st.floats(1e-9, 1e9)
some_pairs = st.lists(st.tuples(costs, costs), max_size=30)


def simulate(noise, factor, runs, alpha, pairs=60):
    rng = random.Random(18)
    draw = NOISES[noise]

    def stream():
        return ((factor * math.exp(draw(rng)), math.exp(draw(rng))) for _ in range(pairs))

    return [judge(stream(), bound=1.10, alpha=alpha) for _ in range(runs)]


def share(results, outcome):
    return sum(result.outcome == outcome for result in results) / len(results)


@pytest.mark.parametrize("noise", NOISES)
def test_errors_stay_within_their_bounds_at_the_bound_itself(noise):
    results = simulate(noise, 1.10, 400, alpha=0.02, pairs=100)
    assert share(results, "fail") <= 0.02
    assert share(results, "pass") <= 0.06  # 5%, and the simulation's own error.


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("factor", "outcome"), [(0.95, "pass"), (1.5, "fail")])
def test_clear_cases_are_decided_and_the_interval_covers_the_truth(noise, factor, outcome):
    results = simulate(noise, factor, 300, alpha=0.002)
    assert share(results, outcome) >= 0.9
    assert share(results, outcome) + share(results, "inconclusive") >= 0.995
    assert sum(r.low <= factor <= r.high for r in results) / len(results) >= 0.9


def test_bursts_that_hit_a_fifth_of_the_samples_still_leave_a_verdict():
    rng = random.Random(18)

    def cost():
        return math.exp(rng.gauss(0, 0.03)) * (rng.uniform(2, 8) if rng.random() < 0.2 else 1)

    results = [judge((cost(), cost()) for _ in range(120)) for _ in range(200)]
    assert share(results, "pass") >= 0.95


def test_it_reads_only_the_pairs_that_it_needs():
    counter = itertools.count()
    result = judge((2.0, 1.0) for _ in counter)
    assert (result.outcome, result.pairs) == ("fail", next(counter))
    assert result.ratio == pytest.approx(2)


def test_no_pairs_is_inconclusive():
    result = judge([])
    assert (result.outcome, result.pairs, result.low, result.high) == (
        "inconclusive",
        0,
        0,
        math.inf,
    )


def test_one_huge_stall_does_not_fail_a_gate():
    assert judge([(1000, 1), *[(1, 1)] * 40]).outcome == "pass"


@given(some_pairs)
def test_the_interval_agrees_with_the_outcome(pairs):
    result = judge(pairs)
    assert not pairs or result.low <= result.ratio <= result.high
    assert result.outcome != "fail" or result.low > 1.10
    assert result.outcome != "pass" or result.high <= 1.10 + 1e-6


@given(some_pairs, st.sampled_from([2.0**-10, 2.0**10]))
def test_the_unit_of_cost_does_not_matter(pairs, scale):
    scaled = judge((a * scale, b * scale) for a, b in pairs)
    assert (scaled.outcome, scaled.pairs) == (judge(pairs).outcome, judge(pairs).pairs)


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
def test_impossible_input_is_refused(bad):
    with pytest.raises(ValueError, match="pair 2"):
        judge([(1, 1), (bad, 1)])
    with pytest.raises(ValueError, match="bound"):
        judge([], bound=bad)
    with pytest.raises(ValueError, match="alpha"):
        judge([], alpha=bad)
