import itertools
import math
import random
import subprocess
import sys
from collections import Counter

import pytest

from pytest_pgaio import Sample
from pytest_pgaio.measure import collapse, counter_checks, machine, wording
from pytest_pgaio.measure.rounds import Budget, Limits, Trial, run_rounds


def rounds(costs, trials, seconds=math.inf, min_pairs=0):
    """Each sample takes one second on a fake clock."""
    taken = Counter()

    def sample(role):
        taken[role] += 1
        return next(costs[role])

    limits = Limits(seconds, min_pairs, 120)
    first = run_rounds(sample, trials, limits, rng=random.Random(18), clock=taken.total)
    return first, taken


def test_the_order_is_random_and_each_round_has_both_sides():
    sides = {"subject": itertools.repeat(1), "control": itertools.repeat(1)}
    first, taken = rounds(sides, [Trial("fixed", "control", 1.3)], min_pairs=100)
    assert taken == {"subject": 100, "control": 100}
    assert 35 < first.count("subject") < 65


def test_a_side_stops_once_its_check_is_decided():
    sides = {role: itertools.repeat(1) for role in ("subject", "control", "reference")}
    trials = [Trial("fixed", "control", 2), Trial("build", "reference", 1.03)]
    _, taken = rounds(sides, trials)
    assert [trial.test.outcome for trial in trials] == ["pass", "pass"]
    assert taken["control"] < taken["reference"] == taken["subject"]


@pytest.mark.parametrize(("centre", "pairs"), [(1.08, range(10, 14)), (1.12, range(60, 121))])
def test_the_budget_stops_a_green_gate_but_not_one_heading_over_its_bound(centre, pairs):
    trial = Trial("fixed", "control", 1.10)
    sides = {
        "subject": itertools.cycle([centre / 1.6, centre * 1.6]),
        "control": itertools.repeat(1),
    }
    first, _ = rounds(sides, [trial], seconds=1)
    assert trial.test.outcome == "inconclusive"
    assert len(first) in pairs


def test_a_ratio_without_a_bound_is_shown_after_a_few_rounds():
    trial = Trial("stored", "control", None)
    rounds({"subject": itertools.repeat(3), "control": itertools.repeat(1)}, [trial])
    check = trial.check()
    assert (check.outcome, check.ratio.pairs, check.ratio.value) == (None, 6, pytest.approx(3))


def test_gates_that_use_all_they_get_stay_within_the_run_budget():
    budget, grants = Budget(240, 30), []
    for _ in range(30):
        grants.append(budget.grant())
        budget.charge(1000, over_bound=True)
    assert min(grants) > 0
    assert sum(grants) == pytest.approx(240)


def test_what_a_green_gate_takes_past_its_grant_comes_out_of_the_others():
    budget = Budget(240, 3)
    budget.grant()
    budget.charge(200, over_bound=False)
    assert budget.grant() <= 40


def test_the_published_series_is_a_collapse_and_a_control_that_shares_it_blames_storage():
    fallen, level = [843, 866, 574, 13, 13], [840, 810, 860, 835, 850]
    assert collapse.blame(fallen, level) == "setting"
    assert collapse.blame(fallen, fallen) == "storage"
    assert collapse.blame(fallen, [13] * 5) == "storage"
    assert collapse.blame(level, fallen) is None


def test_noise_and_a_single_stall_are_no_collapse():
    rng = random.Random(18)
    noisy = [[800 * math.exp(rng.gauss(0, 0.25)) for _ in range(10)] for _ in range(1000)]
    assert not any(map(collapse.collapse, noisy))
    assert not collapse.collapse([843, 866, 0, 850, 840])


def counted(*reads):
    return [Sample(cost=1, metrics={"reads": n, "bytes read": 1028 * 2**17}) for n in reads]


def test_a_counter_change_is_put_in_words():
    checks = counter_checks.compare(counter_checks.steady(counted(1028) * 3), counted(16394) * 3)
    assert wording.counter_sentence(checks, "worse") == (
        "reads 1,028 -> 16,394; 128 kB -> 8.03 kB a read"
    )


@pytest.mark.parametrize(
    ("reads", "outcome"),
    [
        ((1050,) * 3, "same"),
        ((1051,) * 3, "worse"),
        ((900,) * 3, "better"),
        ((2e3, 3e3, 2e3), "unsteady"),
    ],
)
def test_only_counters_that_repeat_are_judged(reads, outcome):
    (check,) = counter_checks.compare({"reads": 1000}, counted(*reads))
    assert check.outcome == outcome


def test_another_programs_use_of_the_cpu_counts_as_noise():
    burn = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    noise = machine.watch_noise()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", burn], **pipes) as other:
        other.stdout.readline()
        assert noise()[machine.OTHERS] > 0
        other.communicate(b"\n")
