"""A whole history: its runs and series, the shifts in them, and what it all comes to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ..record.counts import Counts, Culprit
from ..record.gate_id import matches
from ..record.run_record import read_gate
from ..verdict import blame
from ..verdict.policy import EXIT_TOO_LITTLE
from . import accept
from .series import Revision, Series, read_series
from .shifts import Shift, shifts_in


@dataclass(frozen=True)
class History:
    runs: list[Revision]
    series: list[Series]
    shifts: list[Shift]
    warnings: list[str]

    @property
    def judged(self) -> list[Series]:
        return [series for series in self.series if series.can_be_judged]

    @property
    def standing(self) -> list[Shift]:
        return [shift for shift in self.shifts if shift.status == "standing"]

    @property
    def newest(self) -> list[Revision]:
        """The records of the newest commit, oldest first."""
        return [run for run in self.runs if run.identity == self.runs[-1].identity]

    @property
    def errors(self) -> dict[str, str]:
        """By gate. A later record of the same commit and testbed may have put one right."""
        last = {(run.testbed, gate): run for run in self.newest for gate in run.gates}
        return {gate: run.errors[gate] for (_, gate), run in last.items() if gate in run.errors}

    @property
    def unfinished(self) -> bool:
        return not all({run.testbed: run.finished for run in self.newest}.values())

    @property
    def vanished(self) -> list[str]:
        present = {gate for run in self.newest for gate in run.gates}
        return sorted({series.gate for series in self.series} - present)

    @property
    def exit_code(self) -> int:
        """As for a run."""
        if self.standing or self.errors:
            return 1
        if self.unfinished:
            return 2
        return 0 if self.judged else EXIT_TOO_LITTLE

    def culprits(self, shift: Shift) -> list[Culprit]:
        """The functions that grew, the largest first."""
        gate, quantity = shift.series.gate, shift.series.quantity
        if not quantity.measure.exact:
            return []
        found = [
            culprit
            for good, bad in shift.spans()
            for culprit in blame.culprits(
                self._counts(gate, good), self._counts(gate, bad), quantity.name
            )
        ]
        if len(shift.spans()) == 1:
            return found
        growth: Counter[str] = Counter()
        for culprit in found:
            growth[culprit.function] += culprit.change
        return [Culprit(function=name, change=n) for name, n in growth.most_common() if n > 0]

    def _counts(self, gate: str, run: int) -> Counts:
        """Only the records at the ends of a shift are read again, for their functions."""
        counted = read_gate(self.runs[run].path, gate).counted
        return counted.subject if counted else Counts()


def study(files: Sequence[Path], accepted: Path | None = None) -> History:
    runs, series = read_series(files)
    ranges, warnings = accept.in_file(accepted, runs) if accepted else ([], [])
    shifts = []
    for gate, of_gate in groupby(series, key=lambda one: one.gate):
        own = [one for one in ranges if matches(one.gate, gate)]
        carried = accept.in_runs(runs, gate)
        for one in of_gate:
            if one.can_be_judged:
                shifts += shifts_in(one, own, carried)
    return History(runs, series, shifts, warnings)
