import math
import random
import subprocess
import sys

import pytest

from pytest_pgaio import Sample
from pytest_pgaio.kinds.counters import checks as counter_checks
from pytest_pgaio.servers import machine
from pytest_pgaio.verdict import collapse, wording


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
        ((1e3, 3e3, 2e3), "unsteady"),
        ((500, 900, 700), "unsteady"),
        ((2e3, 3e3, 2e3), "worse"),
    ],
)
def test_a_counter_that_does_not_repeat_is_judged_only_if_every_run_is_worse(reads, outcome):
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
