"""Starting a timed run in a lull between other programs' bursts.

Pairs that a burst hits say little, and a verdict takes about ten times as many of them. The wait
looks only at the machine before the run, so it favours neither side.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

POLL = 0.002
IDLE_POLLS = 5
"""A program that writes and flushes looks idle for a moment now and then."""
WAIT_PER_WORK = 1.5


def machine_is_busy() -> bool:
    """Whether other tasks hold half the cores, or any waits for a disk. Our server is idle now."""
    try:
        lines = Path("/proc/stat").read_text().splitlines()
    except OSError:
        return False
    tasks = dict(line.split() for line in lines if line.startswith("procs_"))
    others = int(tasks.get("procs_running", 1)) - 1
    return 2 * others >= (os.cpu_count() or 1) or int(tasks.get("procs_blocked", 0)) > 0


class Lulls:
    """Waiting is paid for with time worked, so a machine that never rests is measured anyway."""

    def __init__(
        self,
        busy: Callable[[], bool] = machine_is_busy,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.waited = 0.0
        self._busy, self._clock, self._sleep = busy, clock, sleep
        self._working_since = clock()
        self._credit = 0.0
        self._misses = 0

    def wait(self, patience: float) -> None:
        started = self._clock()
        earned = WAIT_PER_WORK * (started - self._working_since)
        self._credit = min(self._credit + earned, 5 * patience)
        if self._credit > 0 and self._busy():
            idle = 0
            while idle < IDLE_POLLS and self._clock() < started + patience:
                self._sleep(POLL)
                idle = 0 if self._busy() else idle + 1
            waited = self._clock() - started
            self.waited += waited
            # Each wait in a row that ends without a lull costs four times the one before.
            self._credit -= waited * (1 if idle == IDLE_POLLS else 4**self._misses)
            self._misses = 0 if idle == IDLE_POLLS else min(3, self._misses + 1)
        self._working_since = self._clock()
