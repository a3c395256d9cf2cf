"""Each variant's exact counts, to stand beside its time. A difference is counted again."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ...hosts.host import Variant
from ...hosts.local_host import LocalHost
from ...probes.counting import SLOWDOWN, CountResult, count, observe
from ...record.counts import Change, Counts
from ...system.errors import Unavailable
from ...system.process import Say
from ...verdict import counts as judge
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
MOST_RUNS = 4
"""Of each variant, where a count that seems to differ does not repeat."""

Take = Callable[[Sequence[Variant]], Sequence[CountResult | Exception]]


class CellCounts:
    """What one kind of server has given for a cell so far."""

    def __init__(self, task: CellTask) -> None:
        assert task.experiment
        assert task.fitted.counted
        self.experiment = task.experiment
        self.variants = task.cell.variants(task.fitted.counted)
        self.runs: dict[str, list[Counts]] = {variant.name: [] for variant in self.variants}

    def wants_more(self) -> bool:
        taken = min(map(len, self.runs.values()))
        if not taken:
            return True
        differing = [(pair, c) for pair in self.experiment.changes for c in self._compare(pair)]
        differing = [(pair, change) for pair, change in differing if change.reported]
        if taken == 1:
            return bool(differing)
        return taken < MOST_RUNS and not all(self._is_sure(*each) for each in differing)

    def store(self) -> None:
        for name, runs in self.runs.items():
            self.experiment.sides[name].counts |= judge.combined(runs).totals
        for pair, stored in self.experiment.changes.items():
            for change in self._compare(pair):
                if change.reported and not self._is_sure(pair, change):
                    change.outcome, change.movers = "inconclusive", []
                    change.reported = change.gain = False
                stored.append(change)

    def _compare(self, pair: Pair) -> list[Change]:
        return judge.compare(self.runs[pair[1]], self.runs[pair[0]])

    def _is_sure(self, pair: Pair, change: Change) -> bool:
        """Whether the difference is far beyond what either side differs from itself by."""
        sides = [judge.combined(self.runs[name]) for name in pair]
        ranges = (side.ranges.get(change.measure, (0, 0)) for side in sides)
        margin = 2 if len(self.runs[pair[0]]) == MOST_RUNS else 20
        return abs(change.after - change.before) > margin * sum(high - low for low, high in ranges)


def count_cells(
    host: LocalHost, tasks: Sequence[CellTask], say: Say, *, instructions: bool
) -> None:
    measured = [task for task in tasks if task.experiment and task.fitted.counted]
    _count(measured, partial(_observed, host), "I/O was not counted")
    if instructions and (quick := list(_quick_enough(measured))):
        say("counting instructions; --no-instructions skips this")
        # A cell that writes cannot share a server, so it is counted just as it was timed.
        for writes in (False, True):
            take = partial(_under_callgrind, host, as_timed=writes)
            _count([t for t in quick if t.writes == writes], take, "instructions were not counted")


def _count(tasks: Sequence[CellTask], take: Take, failure: str) -> None:
    cells = [CellCounts(task) for task in tasks]
    while cells:
        results = iter(take([variant for cell in cells for variant in cell.variants]))
        unfinished = []
        for cell in cells:
            error = None
            for runs in cell.runs.values():
                if isinstance(result := next(results), Exception):
                    error = result
                else:
                    runs.append(result.counts)
            if error:
                cell.experiment.notes.append(f"{failure}: {error}")
            elif cell.wants_more():
                unfinished.append(cell)
            else:
                cell.store()
        cells = unfinished


def _observed(host: LocalHost, variants: Sequence[Variant]) -> list[CountResult | Exception]:
    results: list[CountResult | Exception] = []
    for variant in variants:
        try:
            results.append(observe(host, variant))
        except FAULTS as error:
            results.append(error)
    return results


def _under_callgrind(
    host: LocalHost, variants: Sequence[Variant], *, as_timed: bool
) -> list[CountResult | Exception]:
    try:
        found = count(host, variants, as_timed=as_timed)
    except Unavailable as error:
        return [error] * len(variants)
    return [runs if isinstance(runs, Exception) else runs[0] for runs in found]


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
