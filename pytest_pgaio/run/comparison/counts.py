"""Each variant's exact counts, to stand beside its time. A difference is counted again."""

import os
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

from ...probes.base import CountResult, Mode
from ...probes.counter import Counter
from ...probes.warm import SLOWDOWN
from ...record.counts import Change, Counts
from ...system.errors import Unavailable
from ...system.process import Say
from ...verdict import counts as judge
from ...verdict.recount import Repeats, counts_needed
from ..task import FAULTS
from .grid import Pair
from .precision import length
from .task import COUNTED_SECONDS, CellTask

CONNECTION_SECONDS = 0.014
"""To start a backend."""
REPEATS = Repeats(2, 4)
NO_TIME = "that needs a longer --time-limit"


class CellCounts:
    """What one kind of server has given for a cell so far."""

    def __init__(self, task: CellTask, mode: Mode) -> None:
        assert task.experiment
        assert task.fitted.counted
        self.mode = mode
        self.experiment = task.experiment
        self.variants = task.cell.variants(task.fitted.counted)
        self.runs: dict[str, list[Counts]] = {variant.name: [] for variant in self.variants}

    def wants_more(self) -> bool:
        changes = [change for pair in self.experiment.changes for change in self._compare(pair)]
        sides = list(self.runs.values())
        return len(sides[0]) < counts_needed(changes, sides, REPEATS)

    def store(self) -> None:
        for name, runs in self.runs.items():
            self.experiment.sides[name].counts |= judge.combined(runs).totals
        for pair, stored in self.experiment.changes.items():
            for change in self._compare(pair):
                if change.reported and not self._is_plain(pair, change):
                    change.outcome, change.movers = "inconclusive", []
                    change.reported = change.gain = False
                if change.measure not in (known.measure for known in stored):
                    stored.append(change)

    def _compare(self, pair: Pair) -> list[Change]:
        return judge.compare(self.runs[pair[1]], self.runs[pair[0]])

    def _is_plain(self, pair: Pair, change: Change) -> bool:
        """Whether the difference is well beyond what either side differs from itself by."""
        sides = [judge.combined(self.runs[name]) for name in pair]
        ranges = (side.ranges.get(change.measure, (0, 0)) for side in sides)
        return abs(change.after - change.before) > 2 * sum(high - low for low, high in ranges)


def count_cells(
    counter: Counter, tasks: Sequence[CellTask], say: Say, seconds: float, *, instructions: bool
) -> None:
    """What cannot be counted within `seconds` is left out with a note."""
    measured = [task for task in tasks if task.experiment and task.fitted.counted]
    if instructions and measured:
        with suppress(Unavailable):
            counter.valgrind()  # Fetching it is no part of the time.
    end = time.monotonic() + seconds
    failure = "I/O was not counted"
    quick = _quick_enough(measured, end, failure, slowdown=1)
    _count(counter, [CellCounts(task, Mode.ORDINARY) for task in quick], end, failure)
    failure = "instructions were not counted"
    if instructions and (quick := _quick_enough(measured, end, failure, SLOWDOWN)):
        say("counting instructions; --no-instructions skips this")
        # A cell that writes cannot share a server, so it is counted just as it was timed.
        cells = [CellCounts(t, Mode.AS_TIMED if t.writes else Mode.CALLGRIND) for t in quick]
        _count(counter, cells, end, failure)


def _count(counter: Counter, cells: Sequence[CellCounts], end: float, failure: str) -> None:
    """An earlier cell's next count goes before a later one's first, so that some get done."""
    counter.ranks |= {cell.variants[0].gate: rank for rank, cell in enumerate(cells)}
    waiting: deque[tuple[CellCounts, list[Future[CountResult]]]] = deque()

    def submit(cell: CellCounts) -> list[Future[CountResult]]:
        return [counter.submit_anew(each, cell.mode) for each in cell.variants]

    for cell in cells:
        try:
            waiting.append((cell, submit(cell)))
        except FAULTS as error:
            cell.experiment.notes.append(f"{failure}: {error}")
    while waiting:
        cell, futures = waiting.popleft()
        try:
            for runs, future in zip(cell.runs.values(), futures, strict=True):
                runs.append(future.result(max(0, end - time.monotonic())).counts)
            if cell.wants_more():
                waiting.appendleft((cell, submit(cell)))
            else:
                cell.store()
        except FAULTS as error:
            cause = NO_TIME if isinstance(error, TimeoutError) else error
            cell.experiment.notes.append(f"{failure}: {cause}")
    counter.stop()


def _quick_enough(
    tasks: Sequence[CellTask], end: float, failure: str, slowdown: float
) -> list[CellTask]:
    """Those that are expected to fit, with the quickest cell of each workload first."""
    needs = {task: _seconds_to_count(task, slowdown) for task in tasks}
    by_need = sorted(tasks, key=lambda task: needs[task])
    firsts = {task.cell.info.workload: task for task in reversed(by_need)}.values()
    left, fitting = end - time.monotonic(), []
    for task in sorted(by_need, key=lambda task: task not in firsts):
        assert task.experiment
        if needs[task] < left:
            left -= needs[task]
            fitting.append(task)
        else:
            task.experiment.notes.append(f"{failure}: {NO_TIME}")
    return fitting


def _seconds_to_count(task: CellTask, slowdown: float) -> float:
    """By its samples, and counted twice."""
    assert task.experiment
    seconds = []
    for side in task.experiment.sides.values():
        if task.fitted.counted is task.fitted.timed:
            one_run = min(map(length, side.samples))
        else:  # It is a single run of a query, or a few transactions of a script.
            one_run = max(COUNTED_SECONDS, min(sample.cost for sample in side.samples))
        connections = getattr(task.fitted.counted, "clients", 0)
        seconds.append(slowdown * (one_run + CONNECTION_SECONDS * connections))
    return 2 * max(*seconds, sum(seconds) / len(os.sched_getaffinity(0)))
