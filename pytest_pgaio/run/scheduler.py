"""Which task gets the next rounds.

The order may depend on everything seen so far. Each check's error bounds hold whenever it stops and
however long it pauses, so they hold under any such order.
"""

import math
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

TURN = 3
"""Rounds that a gate takes before the next is chosen. Its first turn is a single round."""
GREEN_PAIRS = 10
"""Taken however late the run is."""
FAIR_PAIRS = 20
"""Until here the most suspect gate goes first; from here, the one nearest a verdict."""
RED_PAIRS = 60
"""Until here a gate that stands over its bound goes before all others."""
ALARM = 1.0
"""A suspicion that cannot wait for the other gates' first rounds: one pair 8% over its bound."""


@dataclass(frozen=True)
class Standing:
    """Where an undecided experiment stands."""

    rounds: int = 0
    suspicion: float = 0
    """Above 0, it stands over a bound."""
    rounds_to_go: float = math.inf
    fewest_rounds: float = 0
    """What it still needs even if it is lucky."""
    owed: bool = False
    """It needs more rounds whatever the budget. An even task gets them only in overtime."""
    preferred: bool = False
    """It runs changed code, so it gets the budget first."""
    even: bool = False
    """It seeks no verdict. Such tasks share the time evenly, and stop when that is up."""


class Resumable(Protocol):
    @property
    def standing(self) -> Standing | None:
        """None once it needs no more rounds."""

    def advance(self, rounds: int) -> None:
        """Take up to this many rounds."""


T = TypeVar("T", bound=Resumable)


class Scheduler:
    """Shares a run's time among its timed tasks."""

    def __init__(
        self,
        seconds: float,
        gates: int,
        clock: Callable[[], float] = time.monotonic,
        *,
        overtime: bool = False,
    ) -> None:
        self.left = seconds
        self.used = 0.0
        self._gates = gates
        self._clock = clock
        self._overtime = overtime

    @property
    def remaining(self) -> float:
        """The seconds that a green run may still take."""
        return self.left

    @property
    def has_gates(self) -> bool:
        """Whether some have yet to be given to it."""
        return self._gates > 0

    def run(
        self, tasks: Sequence[T], watch: Callable[[], None] = lambda: None
    ) -> Generator[T, None, None]:
        """Yields each task as soon as it is decided, and the rest when their time is up."""
        reserve = self._reserve(len(tasks))
        self._gates -= len(tasks)
        spent = dict.fromkeys(tasks, 0.0)
        while True:
            for task in [task for task in spent if task.standing is None]:
                del spent[task]
                yield task
            standings = {task: standing for task in spent if (standing := task.standing)}
            left = self.left - reserve
            standings = {t: s for t, s in standings.items() if self._goes_on(s, spent[t], left)}
            if not standings:
                break
            task = min(standings, key=lambda task: _priority(standings[task], spent[task]))
            watch()
            started = self._clock()
            standing = standings[task]
            task.advance(TURN if standing.rounds and not standing.even else 1)
            seconds = self._clock() - started
            if not standing.rounds and task.standing and task.standing.even:
                continue  # The first round copies the data, which is no sampling.
            spent[task] += seconds
            self.used += seconds
            # What a suspect takes past its share is not held against the gates to come.
            floor = min(reserve, self.left) if standing.suspicion > 0 else 0
            self.left = max(floor, self.left - seconds)
        yield from spent

    def _reserve(self, tasks: int) -> float:
        """What is kept for gates that are still to come. Most need less than an even share."""
        if tasks >= self._gates or self.left == math.inf:
            return 0
        return self.left * (1 - min(2 * tasks, (self._gates + tasks) / 2) / self._gates)

    def _goes_on(self, standing: Standing, seconds: float, left: float) -> bool:
        """`seconds` is what it has taken, and `left` is what all tasks may still take."""
        if standing.even:
            return left > 0 or (standing.owed and self._overtime)
        if standing.owed or standing.rounds < GREEN_PAIRS or standing.suspicion > 0:
            return True
        return left > 0 and standing.fewest_rounds * seconds / standing.rounds <= left


def _priority(standing: Standing, seconds: float) -> tuple[int, bool, float]:
    """The lowest goes first."""
    waits = not standing.preferred
    if standing.suspicion > ALARM and standing.rounds < RED_PAIRS:
        return 0, False, -standing.suspicion
    if not standing.rounds:
        return 1, waits, 0
    if standing.even:
        return 3, waits, seconds
    if standing.rounds < (RED_PAIRS if standing.suspicion > 0 else FAIR_PAIRS):
        return 2, waits and standing.suspicion <= 0, -standing.suspicion
    return 3, waits, standing.rounds_to_go * seconds / standing.rounds


def side_by_side(
    tasks: Sequence[T], tick: Callable[[], None], stop: Callable[[], None]
) -> Generator[T, None, None]:
    """Yields each exact task as it ends, and calls `tick` meanwhile.

    All are under way at once, and wait for the counter to give them a core. If they are abandoned,
    `stop` must end that wait.
    """
    abandoned = False

    def finish(task: T) -> T:
        with suppress(CancelledError):
            while task.standing and not abandoned:
                task.advance(1)
        return task

    with ThreadPoolExecutor(len(tasks) or 1) as pool:
        pending = [pool.submit(finish, task) for task in tasks]
        try:
            while pending:
                wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
                tick()
                for future in [future for future in pending if future.done()]:
                    pending.remove(future)
                    yield future.result()
        finally:
            abandoned = True
            while wait(pending, timeout=0.05).not_done:
                stop()
