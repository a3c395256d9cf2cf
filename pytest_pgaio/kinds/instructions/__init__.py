"""Instruction gates: a workload's instructions and system calls, by function."""

from ...record.counts import Counts
from ...record.entry import Entry
from ...record.gate import GateRecord
from ...run.experiment import Experiment
from ...run.plan import Plan
from ...servers.local_host import LocalHost
from ...verdict import counts as judge
from ...verdict import wording
from ..base import Case, Explanation, Kind, Row
from .counting import PATHS, counter_of
from .experiment import InstructionExperiment
from .runs import RUNS, SLOWDOWN

START_SECONDS, PATH_SECONDS = 4, 0.6
STORED_FUNCTIONS = 20
"""A baseline file holds so many of a gate's functions."""
SAME = 0.001


class Instructions(Kind):
    name = "instructions"
    fixture = "instruction_gate"
    exact = True

    def seconds(self, plan: Plan, *, reference: bool) -> float:
        alone = START_SECONDS + (RUNS + 1) * SLOWDOWN * plan.workload.seconds()
        return (2 if reference else 1) * (PATH_SECONDS if plan.workload in PATHS else alone)

    def expect(self, case: Case) -> None:
        if isinstance(host := case.host, LocalHost):
            for variant in case.variants(timed=False):
                counter_of(host).expect(variant)

    def experiment(self, case: Case) -> Experiment:
        return InstructionExperiment(case)

    def store(self, gate: GateRecord, entry: Entry, *, absolute: bool) -> Entry | None:
        if not gate.counted:
            return None
        new = gate.counted.subject.trimmed(STORED_FUNCTIONS)
        others = [counts for counts in entry.counts if counts.toolchain != new.toolchain]
        if any(_same(old, new) for old in entry.counts):
            return entry
        return entry.model_copy(update={"counts": [*others, new]})

    def stored_figures(self, entry: Entry, testbed: str) -> str:
        return _figures(entry.counts[-1]) if entry.counts else ""

    def got_worse(self, old: Entry, new: Entry, testbed: str) -> bool:
        changes = (c for before in old.counts for c in judge.compare(before, new.counts[-1]))
        return any(change.outcome == "fail" for change in changes)

    def rows(self, gate: GateRecord) -> list[Row]:
        if not (counted := gate.counted):
            return super().rows(gate)
        row = Row(gate.name, f"{counted.subject.instructions:,} instr", verdict=gate.verdict)
        if counted.other:
            other = wording.side_name(gate, counted.against)
            row = row._replace(
                against=f"{other} {counted.other.instructions:,}",
                ratio=f"{counted.subject.instructions / counted.other.instructions:.3f}x",
                bound=f"{counted.bound:g}x" if counted.changes[0].outcome else "",
            )
        return [row]

    def explain(self, gate: GateRecord) -> Explanation | None:
        if not (counted := gate.counted) or not counted.other:
            return None
        rows = [["", *wording.headings(gate, counted.against)]]
        rows += [[c.measure, f"{c.after:,}", f"{c.before:,}"] for c in counted.changes]
        remarks = judge.further_movers(counted.changes)
        if gate.verdict == "fail":
            remarks.append(f"if this is intended: --pgaio-accept='{gate.name}=your reason'")
        return Explanation("", rows, remarks)


def _figures(counts: Counts) -> str:
    return f"{counts.instructions:,} instructions, {counts.system_calls:,} system calls"


def _same(old: Counts, new: Counts) -> bool:
    noise = SAME * old.instructions + old.more_instructions + new.more_instructions
    return (
        old.toolchain == new.toolchain
        and abs(new.instructions - old.instructions) <= noise
        and not judge.compare(old, new)[1].movers
    )
