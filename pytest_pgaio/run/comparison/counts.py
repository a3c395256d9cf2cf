"""Each variant's exact counts, to stand beside its time. A difference is counted again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...probes.base import Mode
from ...probes.counter import Counter
from ...probes.warm import SLOWDOWN
from ...record.counts import Change, Counts
from ...system.process import Say
from ...verdict import counts as judge
from ...verdict.recount import Repeats, counts_needed
from ..task import FAULTS
from .grid import Pair
from .precision import length
from .task import COUNTED_SECONDS, CellTask

MOST_SECONDS = 90
"""For the instructions of a workload's quickest cell, by an estimate from its samples."""
GRID_SECONDS = 30
"""Its other cells are counted while the estimate for all stays below this."""
CONNECTION_SECONDS = 0.7
"""To start a backend under callgrind."""
REPEATS = Repeats(2, 4)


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
    counter: Counter, tasks: Sequence[CellTask], say: Say, *, instructions: bool
) -> None:
    measured = [task for task in tasks if task.experiment and task.fitted.counted]
    cells = [CellCounts(task, Mode.ORDINARY) for task in measured]
    _count(counter, cells, "I/O was not counted")
    if instructions and (quick := list(_quick_enough(measured))):
        say("counting instructions; --no-instructions skips this")
        # A cell that writes cannot share a server, so it is counted just as it was timed.
        cells = [CellCounts(t, Mode.AS_TIMED if t.writes else Mode.CALLGRIND) for t in quick]
        _count(counter, cells, "instructions were not counted")


def _count(counter: Counter, cells: Sequence[CellCounts], failure: str) -> None:
    while cells:
        counts = {}
        for cell in cells:
            with _noting_fault(cell, failure):
                counts[cell] = [counter.submit_anew(each, cell.mode) for each in cell.variants]
        cells = []
        for cell, futures in counts.items():
            with _noting_fault(cell, failure):
                for runs, future in zip(cell.runs.values(), futures, strict=True):
                    runs.append(future.result().counts)
                if cell.wants_more():
                    cells.append(cell)
                else:
                    cell.store()


@contextmanager
def _noting_fault(cell: CellCounts, failure: str) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        cell.experiment.notes.append(f"{failure}: {error}")


def _quick_enough(tasks: Sequence[CellTask]) -> Iterator[CellTask]:
    spent: dict[str, float] = {}
    for task in sorted(tasks, key=_seconds_to_count):
        workload = task.cell.info.workload
        most = GRID_SECONDS if workload in spent else MOST_SECONDS
        spent[workload] = spent.get(workload, 0) + _seconds_to_count(task)
        if spent[workload] <= most:
            yield task
        elif task.experiment:
            task.experiment.notes.append("instructions were not counted, which would take too long")


def _seconds_to_count(task: CellTask) -> float:
    assert task.experiment
    seconds = 0.0
    for side in task.experiment.sides.values():
        if task.fitted.counted is task.fitted.timed:
            one_run = min(map(length, side.samples))
        else:  # It is a single run of a query, or a few transactions of a script.
            one_run = max(COUNTED_SECONDS, min(sample.cost for sample in side.samples))
        connections = getattr(task.fitted.counted, "clients", 0)
        seconds += SLOWDOWN * one_run + CONNECTION_SECONDS * connections
    return seconds / min(2, len(os.sched_getaffinity(0)))
