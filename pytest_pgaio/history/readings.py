"""What can be followed from run to run in a gate, and under which conditions."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..record.counts import Counted
from ..record.gate import CONTROL, REFERENCE, REGRESS, SUBJECT, Estimate, GateRecord
from ..record.gate_id import for_gate
from ..record.measures import STORED_BOUND, Measure, Metric, measure_of
from ..record.run_record import RunRecord
from ..verdict import counts, wording

TESTBED, TOOLCHAIN, BUILD_OPTIONS, WORKLOAD = "testbed", "toolchain", "build options", "workload"
RATIO = "x"
_TIME = replace(measure_of(Metric.TIME), judged=False)
"""A time from another run says more about the machine's day than about the build."""
_SORTED = json.JSONEncoder(sort_keys=True)


class Quantity(NamedTuple):
    """An exact count, a ratio of interleaved sides, or a bare time."""

    name: str
    measure: Measure
    """With the gate's bound."""
    unit: str = ""
    """Of a quantity that is timed: `x`, or the gate's own unit."""

    def figure(self, value: float) -> str:
        if self.measure.exact:
            return wording.value(self.name, value)
        return f"{value:.2f}x" if self.unit == RATIO else wording.amount(value, self.unit)

    def describe(self, before: float, after: float) -> str:
        if self.measure.exact:
            return wording.before_and_after(self.name, before, after)
        text = f"{self.name} {self.figure(before)} -> {self.figure(after)}"
        return f"{text} (bound {self.measure.relative:.0%} more)" if self.measure.judged else text


class Reading(NamedTuple):
    quantity: Quantity
    value: float
    ratio: Estimate | None = None


def readings(run: RunRecord, gate: GateRecord) -> Iterator[Reading]:
    if not gate.exact:
        yield from _timed(run, gate)
    # Which statements of a test file are counted depends on the patch.
    elif gate.kind != REGRESS and (counted := gate.counted):
        moved = measures_of(counted)
        for name, total in counted.subject.totals.items():
            if counted.subject.repeated(name):
                yield Reading(Quantity(name, moved.get(name) or measure_of(name)), total)


def measures_of(counted: Counted) -> dict[str, Measure]:
    """The rows of the table whose bound the run moved for this gate."""
    usual = counted.bound == measure_of(Metric.INSTRUCTIONS).bound
    return {} if usual else counts.with_bound(counted.bound)


def conditions(run: RunRecord, gate: GateRecord) -> dict[str, str]:
    """All besides the code that can move a gate's figures."""
    found = {
        TESTBED: gate.testbed or run.machine.testbed,
        BUILD_OPTIONS: " ".join(run.subject.options),
        WORKLOAD: _SORTED.encode(gate.parameters),
    }
    if gate.exact and gate.counted and gate.counted.subject.toolchain:
        found[TOOLCHAIN] = gate.counted.subject.toolchain
    return found


def differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def is_noisy(run: RunRecord, gate: GateRecord) -> bool:
    """Ratios between methods depend on free cores, so a busy machine is another testbed."""
    return not run.servers and gate.noisy


def is_broken(gate: GateRecord) -> bool:
    return gate.verdict == "error" or bool(gate.fault and gate.fault.kind == "incapable")


def _timed(run: RunRecord, gate: GateRecord) -> Iterator[Reading]:
    if SUBJECT in gate.sides and (cost := gate.sides[SUBJECT].cost):
        yield Reading(
            Quantity("time" if gate.unit == "s" else "throughput", _TIME, gate.unit), cost
        )
    # A ratio may be held to two bounds, and then stands twice.
    for check in {(check.measure, check.against): check for check in gate.checks}.values():
        side, measure = gate.sides.get(check.against or ""), measure_of(check.measure)
        if not side or check.ratio.high is None:
            continue
        if check.against == CONTROL:
            given = for_gate(run.bounds("--pgaio-stored-bound"), gate.name)
            other, bound = side.label, given or max(STORED_BOUND, measure.bound)
        elif check.against == REFERENCE and side.build:
            other, bound = f"build {side.build[:8]}", check.bound or measure.bound
        else:
            continue
        name = f"{wording.label(check.measure)} against {other}"
        quantity = Quantity(name, _as_ratio(measure, bound), RATIO)
        yield Reading(quantity, check.ratio.value, check.ratio)


@cache
def _as_ratio(measure: Measure, bound: float) -> Measure:
    return replace(measure.with_bound(bound), exact=False)
