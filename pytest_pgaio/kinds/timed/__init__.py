"""Timed gates: a workload's cost against a control, a reference build and what is stored."""

import math

from ...record.entry import Entry, Timing
from ...record.gate import CONTROL, SUBJECT, Estimate, GateRecord
from ...run.experiment import Experiment
from ...run.plan import Plan
from ..base import RESTART_SECONDS, Case, Explanation, Kind, Row
from . import describe
from .experiment import TimedExperiment
from .explain import side_by_side
from .trial import SHOWN_PAIRS, estimate_of

USUAL_PAIRS = 12


class Timed(Kind):
    name = "timed"
    fixture = "gate"

    def seconds(self, plan: Plan, *, reference: bool) -> float:
        others = [plan.has_control, reference].count(True)
        sample = RESTART_SECONDS + plan.workload.seconds()
        return USUAL_PAIRS * (1 + others) * sample if others else 0

    def experiment(self, case: Case) -> Experiment:
        return TimedExperiment(case)

    def store(self, gate: GateRecord, entry: Entry, *, absolute: bool) -> Entry | None:
        samples = gate.sides[SUBJECT].samples
        if len(samples) < SHOWN_PAIRS:
            return None
        ratio = next((check.ratio for check in gate.checks if check.against == CONTROL), None)
        cost = estimate_of([math.log(sample.cost) for sample in samples])
        new = Timing(cost=_rounded(cost), ratio=ratio and _rounded(ratio), prefaulted=True)
        old = entry.testbeds.get(gate.testbed)
        # Times drift from hour to hour on a shared machine, so they count only where judged.
        same_cost = not absolute or _overlap(old.cost if old else None, new.cost)
        if old and old.prefaulted and same_cost and _overlap(old.ratio, new.ratio):
            return entry
        return entry.model_copy(update={"testbeds": entry.testbeds | {gate.testbed: new}})

    def stored_figures(self, entry: Entry, testbed: str) -> str:
        if not (timing := entry.testbeds.get(testbed)):
            return ""
        ratio = f"{timing.ratio.value:.2f}x, " if timing.ratio else ""
        return f"{ratio}cost {timing.cost.value:g} s"

    def got_worse(self, old: Entry, new: Entry, testbed: str) -> bool:
        before, after = old.testbeds.get(testbed), new.testbeds[testbed]
        if not before or not before.prefaulted:
            return False
        was, now = before.ratio or before.cost, after.ratio or after.cost
        return now.value > was.value and not _overlap(was, now)

    def rows(self, gate: GateRecord) -> list[Row]:
        return describe.rows(gate)

    def details(self, gate: GateRecord) -> list[str]:
        return describe.details(gate)

    def explain(self, gate: GateRecord) -> Explanation | None:
        return side_by_side(gate)


def _overlap(a: Estimate | None, b: Estimate | None) -> bool:
    if not (a and b):
        return a == b
    return a.low <= (b.high or math.inf) and b.low <= (a.high or math.inf)


def _rounded(estimate: Estimate) -> Estimate:
    ends = {name: getattr(estimate, name) for name in ("value", "low", "high")}
    return estimate.model_copy(update={k: v and float(f"{v:.3g}") for k, v in ends.items()})
