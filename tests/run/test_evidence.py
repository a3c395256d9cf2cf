import math
import random
import subprocess
import sys

from pytest_pgaio.hosts import machine
from pytest_pgaio.hosts.machine import Usage
from pytest_pgaio.verdict import collapse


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


def test_another_programs_use_of_the_cpu_counts_as_noise():
    burn = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    noise = machine.watch_noise()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", burn], **pipes) as other:
        other.stdout.readline()
        assert noise()[machine.OTHERS] > 0
        other.communicate(b"\n")


def test_what_a_program_used_earlier_is_no_noise_when_it_ends():
    shell, make, compiler, new = 10, 11, 12, 13
    before = {shell: Usage(1, 5), make: Usage(shell, 100), compiler: Usage(make, 20)}
    assert machine.cpu_between(before, {shell: Usage(1, 126)}) == 1
    assert machine.cpu_between(before, before | {new: Usage(shell, 2)}) == 2
    assert machine.cpu_between(before, {new: Usage(1, 2)}) == 2
