"""Makes a server's processes take turns, so that their counts do not depend on the scheduler.

Whether a read is done when its backend asks, and which I/O worker wakes for it, is a race, and
each outcome runs other code. Here one process runs until it sleeps, and then the next.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

POLL, LONGEST_POLL = 0.0002, 0.005
LONGEST_TURN = 20
"""Seconds. A process may be spinning until one that we hold has done something."""
ASLEEP, STOPPED, GONE = "S", "T", "Z"


@contextmanager
def taking_turns(postmasters: Collection[int], aside: Collection[int]) -> Iterator[None]:
    """The postmasters and their children, new ones too, except those `aside`."""
    ended, abandoned = threading.Event(), threading.Event()
    ours: dict[int, bool] = {}

    def hold_new() -> list[int]:
        living = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        for pid in ours.keys() - living:
            del ours[pid]
        for pid in living - ours.keys():
            ours[pid] = pid not in aside and (pid in postmasters or _parent(pid) in postmasters)
            if ours[pid]:
                _hold(pid)
        return [pid for pid in ours if ours[pid]]

    def rotate() -> None:
        last_round, served = False, set[int]()
        while not last_round:
            # Wake-ups may be pending at the end, and those processes must not run together either.
            last_round = ended.is_set()
            # A postmaster goes last, so that a child that it forks is held at once.
            # That child then goes first, since the leader of a parallel build spins until it has.
            for pid in sorted(hold_new(), key=lambda pid: (pid in postmasters, pid in served, pid)):
                _send(pid, signal.SIGCONT)
                await_state(pid, ASLEEP, abandoned, LONGEST_TURN)
                _hold(pid)
                served.add(pid)
            time.sleep(POLL)

    thread = threading.Thread(target=rotate, daemon=True)
    try:
        hold_new()
        thread.start()
        yield
        ended.set()
        thread.join()
    finally:
        ended.set()
        abandoned.set()
        if thread.is_alive():
            thread.join()
        for pid in [pid for pid in ours if ours[pid]]:
            _send(pid, signal.SIGCONT)


def await_state(
    pid: int, wanted: str, unless: threading.Event | None = None, seconds: float = math.inf
) -> None:
    """Or its end. The longer that takes, the less often it looks."""
    pause, end = POLL, time.monotonic() + seconds
    while state(pid) not in (wanted, GONE) and time.monotonic() < end:
        if unless and unless.is_set():
            return
        time.sleep(pause)
        pause = min(1.25 * pause, LONGEST_POLL)


def state(pid: int) -> str:
    """The kernel's letter for what a process does. psutil takes several times as long to say."""
    return _status(pid)[0].replace("X", GONE)


def _parent(pid: int) -> int:
    return int(_status(pid)[1])


def _status(pid: int) -> list[str]:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(512).rpartition(b") ")[2].decode().split()[:2] or [GONE, "0"]
    return [GONE, "0"]


def _hold(pid: int) -> None:
    _send(pid, signal.SIGSTOP)
    await_state(pid, STOPPED)


def _send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
