"""A whole history: its runs and series, the changes in them, and what it all comes to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ..record.counts import Mover
from ..record.gate_id import matches
from ..verdict import blame
from ..verdict.policy import EXIT_TOO_LITTLE
from . import accept
from .changes import Change, Level, changes_in, levels_of
from .measures import Instructions, SystemCalls
from .outline import read_counts
from .series import Run, Series, read_series

_BLAME = {Instructions: blame.instruction_movers, SystemCalls: blame.system_call_movers}


@dataclass(frozen=True)
class History:
    runs: list[Run]
    series: list[Series]
    levels: dict[Series, list[Level]]
    """Of each series that could be judged."""
    changes: list[Change]
    warnings: list[str]

    @property
    def exit_code(self) -> int:
        if any(change.status == "standing" for change in self.changes):
            return 1
        return 0 if self.levels else EXIT_TOO_LITTLE

    def movers(self, change: Change) -> list[Mover]:
        """The functions that grew, the largest first."""
        if not (find := _BLAME.get(type(change.series.measure))):
            return []
        gate = change.series.gate
        movers = [
            mover
            for span in change.spans()
            for mover in find(*(read_counts(self.runs[run].path, gate) for run in span))
        ]
        if len(change.spans()) == 1:
            return movers
        growth: Counter[str] = Counter()
        for mover in movers:
            growth[mover.function] += mover.change
        return [Mover(function=name, change=n) for name, n in growth.most_common() if n > 0]


def study(files: Sequence[Path], accepted: Path | None = None) -> History:
    runs, series = read_series(files)
    acceptances, warnings = accept.in_file(accepted, runs) if accepted else ([], [])
    acceptances += accept.in_runs(runs)
    patterns = {one.gate for one in acceptances}
    levels, changes = {}, []
    for gate, of_gate in groupby(series, key=lambda one: one.gate):
        matching = {pattern for pattern in patterns if matches(pattern, gate)}
        own = [one for one in acceptances if one.gate in matching]
        for one in of_gate:
            if one.measure.judged and len(one.points) > 1:
                levels[one] = levels_of(one)
                changes += changes_in(one, levels[one], own)
    return History(runs, series, levels, changes, warnings)
