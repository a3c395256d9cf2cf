import csv
import math
import random

import pytest
from helpers import ROOT

from pytest_pgaio.verdict.precision import ERROR, Interval, interval, plain


def noisy(rng, deviation):
    """Heavy tails: now and then one side of a pair stalls."""
    return rng.gauss(0, deviation) * (5 if rng.random() < 0.1 else 1)


@pytest.mark.parametrize("deviation", [0.01, 0.15])
def test_an_interval_holds_its_ratio_even_for_one_who_stops_at_the_first_miss(deviation):
    rng = random.Random(18)
    misses = 0
    for _ in range(60):
        logs = [math.log(0.8) + noisy(rng, deviation) for _ in range(100)]
        looks = (interval(logs[:count]) for count in (10, 15, 25, 40, 65, 100))
        misses += any(not seen.low <= 0.8 <= seen.high for seen in looks)
    assert misses <= 60 * ERROR


def test_real_timings_of_identical_servers_show_no_difference():
    with (ROOT / "benchmarks" / "identical-servers.csv").open() as file:
        logs = [math.log(float(row["a"]) / float(row["b"])) for row in csv.DictReader(file)]
    findings = [interval(logs[start : start + 48]).finding(0.02) for start in range(0, 960, 48)]
    assert findings.count("faster") + findings.count("slower") <= 2


def test_the_interval_goes_on_narrowing_with_more_pairs():
    rng = random.Random(18)
    logs = [math.log(0.76) + rng.gauss(0, 0.1) for _ in range(400)]
    assert not interval(logs[:100]).settled(0.02)
    assert interval(logs).settled(0.02)
    assert interval(logs).ratio == pytest.approx(0.76, rel=0.015)


def test_a_smaller_error_widens_the_interval_and_few_pairs_give_none():
    rng = random.Random(18)
    logs = [rng.gauss(0, 0.1) for _ in range(50)]
    alone, in_table = interval(logs), interval(logs, ERROR / 20)
    assert in_table.low < alone.low < alone.high < in_table.high
    assert (interval(logs[:4]).low, interval(logs[:4]).high) == (0, math.inf)


def test_equal_pairs_settle():
    assert interval([0.0] * 20).finding(0.02) == "within"


@pytest.mark.parametrize(
    ("low", "high", "finding", "settled"),
    [
        (0.75, 0.77, "faster", True),
        (0.70, 0.80, "faster", False),
        (1.03, 1.06, "slower", True),
        (0.985, 1.015, "within", True),
        (1.006, 1.018, "within", True),
        (0.99, 1.025, "unsettled", False),
        (0, math.inf, "unsettled", False),
    ],
)
def test_what_an_interval_says(low, high, finding, settled):
    seen = Interval(1, low, high)
    assert (seen.finding(0.02), seen.settled(0.02)) == (finding, settled)


@pytest.mark.parametrize(
    ("ours", "theirs", "seconds", "stated"),
    [
        ([0.005, 0.006], [0.5, 0.5], 0.5, (0.01, 0.012)),
        ([0.005], [0.5], 0.5, None),
        ([1, 1], [4, 4], 4, None),
        ([2] * 5, [1] * 5, 2, (2, 2)),
        ([9, 9, 9, 1.5], [1] * 4, 1.5, None),
        ([0.01, 0.01], [0.001, 0.001], 0.01, None),
    ],
)
def test_few_rounds_are_stated_only_if_all_their_samples_lie_far_apart(
    ours, theirs, seconds, stated
):
    assert plain(ours, theirs, seconds) == (stated and pytest.approx(stated))
