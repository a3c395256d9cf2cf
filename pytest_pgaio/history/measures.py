"""What can be followed from run to run in a gate, and when a change in it is too much."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import msgspec

from ..kinds.counters.checks import got_worse
from ..kinds.timed.bounds import BUILD_BOUND, STORED_BOUND
from ..record.gate import CONTROL, REFERENCE, SUBJECT
from ..record.gate_id import for_gate
from ..verdict import counts, wording
from .outline import FIRST_RELEASE, Gate, Outline

TESTBED, TOOLCHAIN, BUILD_OPTIONS, WORKLOAD = "testbed", "toolchain", "build options", "workload"


@dataclass(frozen=True)
class Measure:
    name: str
    exact: ClassVar[bool] = False
    judged: ClassVar[bool] = True
    holds_across: ClassVar[tuple[str, ...]] = ()
    """The conditions in which two records may differ and still be compared, as in baselines."""

    def worse(self, before: float, after: float) -> bool:
        """Whether the change is past the gate's bound."""
        return False

    def figure(self, value: float) -> str:
        return wording.figure(value)

    def describe(self, before: float, after: float) -> str:
        return f"{self.name} {self.figure(before)} -> {self.figure(after)}"


@dataclass(frozen=True)
class Counter(Measure):
    exact = True
    holds_across = (TESTBED, BUILD_OPTIONS)

    def worse(self, before: float, after: float) -> bool:
        return got_worse({self.name: before}, {self.name: after})

    def figure(self, value: float) -> str:
        return wording.counter(self.name, value)


@dataclass(frozen=True)
class Instructions(Measure):
    bound: float
    exact = True
    holds_across = (TESTBED,)

    def worse(self, before: float, after: float) -> bool:
        return after > before * self.bound

    def describe(self, before: float, after: float) -> str:
        return f"{after / before - 1:+.1%} instructions (bound {self.bound - 1:.1%})"


@dataclass(frozen=True)
class SystemCalls(Measure):
    bound: float
    exact = True
    holds_across = (TESTBED,)

    def worse(self, before: float, after: float) -> bool:
        return after > before * self.bound and after - before > counts.SYSTEM_CALL_FLOOR


@dataclass(frozen=True)
class Ratio(Measure):
    """The subject's time over that of a side which ran interleaved with it."""

    bound: float
    holds_across = (BUILD_OPTIONS,)

    def worse(self, before: float, after: float) -> bool:
        return after > before * self.bound

    def figure(self, value: float) -> str:
        return f"{value:.2f}x"

    def describe(self, before: float, after: float) -> str:
        return f"{super().describe(before, after)} (bound {self.bound - 1:.0%} more)"


@dataclass(frozen=True)
class Time(Measure):
    """A time from another run says more about the machine's day than about the build."""

    unit: str
    judged = False

    def figure(self, value: float) -> str:
        return wording.amount(value, self.unit)


class Reading(NamedTuple):
    measure: Measure
    value: float
    interval: tuple[float, float] | None = None


def readings(run: Outline, gate: Gate) -> Iterator[Reading]:
    for name, value in gate.steady_counters.items():
        yield Reading(Counter(name), value)
    if gate.kind == "timed":
        yield from _times(run, gate)
    elif gate.counted:
        totals, bound = gate.counted.subject, gate.counted.bound or counts.BOUND
        yield Reading(Instructions("instructions", bound), totals.instructions)
        bound = max(bound, counts.SYSTEM_CALL_BOUND)
        yield Reading(SystemCalls("system calls", bound), totals.system_calls)


def conditions(run: Outline, gate: Gate) -> dict[str, str]:
    """All besides the code that can move a gate's figures."""
    found = {
        TESTBED: gate.testbed or run.machine.testbed,
        BUILD_OPTIONS: " ".join(run.subject.options),
        WORKLOAD: msgspec.json.encode(gate.parameters, order="sorted").decode(),
    }
    if gate.kind == "timed":
        # The first release also timed the first use of each shared buffer.
        found["way of timing"] = "with page faults" if run.tool == FIRST_RELEASE else "without"
    elif gate.counted:
        found[TOOLCHAIN] = gate.counted.subject.toolchain
    return found


def differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _times(run: Outline, gate: Gate) -> Iterator[Reading]:
    if SUBJECT in gate.sides and (samples := gate.sides[SUBJECT].samples):
        cost = statistics.median(sample.cost for sample in samples)
        yield Reading(Time("time" if gate.unit == "s" else "throughput", gate.unit), cost)
    # A ratio may be held to two bounds, and then stands twice.
    for against, check in {check.against: check for check in gate.checks}.items():
        if against not in gate.sides or check.ratio.high is None:
            continue
        side = gate.sides[against]
        if against == CONTROL:
            bound = for_gate(run.options.stored_bound, gate.name) or STORED_BOUND
            measure = Ratio(f"time against {side.label}", bound)
        elif against == REFERENCE and side.build:
            measure = Ratio(f"time against build {side.build[:8]}", check.bound or BUILD_BOUND)
        else:
            continue
        yield Reading(measure, check.ratio.value, (check.ratio.low, check.ratio.high))
