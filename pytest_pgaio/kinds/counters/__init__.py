"""Counter gates: reads and who makes them, look-ahead, buffers taken, writes and WAL."""

from ...record.entry import Entry
from ...record.gate import REFERENCE, SUBJECT, GateRecord
from ...run.experiment import Experiment
from ...run.plan import Plan
from ...verdict import wording
from ...workloads.pool import PoolGrowth
from ..base import RESTART_SECONDS, Case, Explanation, Kind, Row
from . import checks
from .changes import io_change, meaning
from .experiment import CounterExperiment, headline
from .growth import GrowthExperiment

PROBE_SECONDS = 0.2


class Counters(Kind):
    name = "counter"
    fixture = "counter_gate"
    exact = True

    def seconds(self, plan: Plan, *, reference: bool) -> float:
        return (2 if reference else 1) * (PROBE_SECONDS + RESTART_SECONDS + plan.workload.seconds())

    def experiment(self, case: Case) -> Experiment:
        if isinstance(case.plan.workload, PoolGrowth):
            return GrowthExperiment(case)
        return CounterExperiment(case)

    def store(self, gate: GateRecord, entry: Entry, *, absolute: bool) -> Entry | None:
        if not gate.steady_counters:
            return None
        if entry.counters and entry.counters.keys() == gate.steady_counters.keys():
            compared = checks.compare(entry.counters, gate.sides[SUBJECT].samples)
            if all(check.outcome == "same" for check in compared):
                return entry
        return entry.model_copy(update={"counters": gate.steady_counters})

    def stored_figures(self, entry: Entry, testbed: str) -> str:
        return ", ".join(f"{name} {value:,g}" for name, value in (entry.counters or {}).items())

    def got_worse(self, old: Entry, new: Entry, testbed: str) -> bool:
        return checks.got_worse(old.counters or {}, new.counters or {})

    def rows(self, gate: GateRecord) -> list[Row]:
        if SUBJECT not in gate.sides or not (
            ours := headline(gate.sides[SUBJECT].medians("metrics"))
        ):
            return super().rows(gate)
        theirs = headline({check.name: check.expected for check in gate.counters})
        against = f"{_other(gate)} {theirs.partition(' ')[0]}" if theirs else ""
        return [Row(gate.name, ours, against, verdict=gate.verdict)]

    def explain(self, gate: GateRecord) -> Explanation | None:
        if not gate.counters:
            return None
        rows = [["", *wording.headings(gate, REFERENCE if REFERENCE in gate.sides else "stored")]]
        rows += [
            [c.name, wording.counter(c.name, c.seen), wording.counter(c.name, c.expected)]
            for c in gate.counters
        ]
        worse = [check for check in gate.counters if check.outcome == "worse"]
        seen, expected = {c.name: c.seen for c in worse}, {c.name: c.expected for c in worse}
        leads = [
            io_change(seen, expected, 1),
            *(meaning(c.name, c.expected, c.seen) for c in worse),
        ]
        accept = [f"if this is intended: --pgaio-accept='{gate.name}=your reason'"] if worse else []
        return Explanation(next(filter(None, leads), ""), rows, accept)


def _other(gate: GateRecord) -> str:
    return gate.sides[REFERENCE].label if REFERENCE in gate.sides else "stored"
