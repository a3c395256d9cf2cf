import math
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers import wait_until

from pytest_pgaio import Scan
from pytest_pgaio.measure.lab import Arm
from pytest_pgaio.measure.lull import Lulls, machine_is_busy
from pytest_pgaio.measure.record import Side
from pytest_pgaio.server.settings import Setup


class Machine:
    """A fake clock, and other programs that are busy when `busy(now)` says so."""

    def __init__(self, busy):
        self.now = 0
        self.busy = lambda: busy(self.now)
        self.lulls = Lulls(self.busy, lambda: self.now, self.sleep)

    def sleep(self, seconds):
        self.now += seconds

    def disturbed_starts(self, samples, patience=3):
        disturbed = 0
        for _ in range(samples):
            self.sleep(0.3)
            self.lulls.wait(patience)
            disturbed += self.busy()
        return disturbed


def test_samples_start_between_bursts():
    assert Machine(lambda now: now % 2 > 1).disturbed_starts(200) == 0


@pytest.mark.parametrize(("busy", "patience"), [(False, 3), (True, 0)])
def test_nothing_waits_on_a_quiet_machine_or_without_patience(busy, patience):
    machine = Machine(lambda now: busy)
    machine.disturbed_starts(50, patience)
    assert machine.lulls.waited == 0


def test_a_machine_that_never_rests_is_soon_measured_as_it_is():
    machine = Machine(lambda now: True)
    machine.disturbed_starts(1000)
    assert 0 < machine.lulls.waited < 0.07 * machine.now


def test_rare_lulls_do_not_multiply_the_length_of_a_run():
    machine = Machine(lambda now: now % 2.9 > 0.1)
    machine.disturbed_starts(1000)
    assert machine.lulls.waited < 0.62 * machine.now


def test_waiting_resumes_once_a_steady_load_turns_bursty():
    machine = Machine(lambda now: now < 300 or now % 2 > 1)
    machine.disturbed_starts(1600)
    assert machine.disturbed_starts(100) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc/stat")
def test_programs_on_half_the_cores_make_the_machine_busy():
    with ExitStack() as stack:
        for _ in range(math.ceil(os.cpu_count() / 2)):
            burner = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(burner.kill)
        assert wait_until(lambda: all(machine_is_busy() for _ in range(100)))


def test_a_timed_sample_waits_and_a_counted_one_does_not(lab):
    machine = Machine(lambda now: now < 2)
    lab.lulls = machine.lulls
    machine.sleep(1)
    arm = Arm(lab.subject, Setup("sync"), Scan(megabytes=16), Side(label="", setup=""))
    lab.sample(arm, timed=False)
    assert lab.lulls.waited == 0
    lab.sample(arm)
    assert lab.lulls.waited == pytest.approx(1, abs=0.02)
