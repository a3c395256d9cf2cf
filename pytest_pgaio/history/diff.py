"""Judging one record against another, by the policy of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..record.counts import Counted, Counts, Outcome
from ..record.gate import CONTROL, REFERENCE, SUBJECT, Evidence, Fault, Finding, GateRecord
from ..record.run_record import RunRecord, read_record
from ..system.errors import PgaioError
from ..verdict import counts, wording
from ..verdict.policy import Policy, decide
from .readings import (
    BUILD_OPTIONS,
    TESTBED,
    TOOLCHAIN,
    WORKLOAD,
    Reading,
    conditions,
    differences,
    is_broken,
    is_noisy,
    measures_of,
    readings,
)


@dataclass(frozen=True)
class Measured:
    """What one record holds of one gate."""

    gate: GateRecord
    readings: dict[str, Reading]
    conditions: dict[str, str]
    noisy: bool
    lack: str
    """What kept an exact gate from counting, unless the machine cannot run its method at all."""


@dataclass(frozen=True)
class Diff:
    old: RunRecord
    judged: RunRecord
    """The new record, with each gate decided again, against the old one."""


def diff(old_path: Path, new_path: Path) -> Diff:
    old, new = read_record(old_path), read_record(new_path)
    for path, run, other in ((old_path, old, new), (new_path, new, old)):
        if run.search:
            raise PgaioError(f"{path} is from `pgaio search`; expected gates or a comparison")
        if run.comparison and not other.comparison:
            raise PgaioError(f"only {path} is from `pgaio compare`; give two records of one kind")
    before, after = _measured(old, new), _measured(new, new)
    gates = [_judged(before.get(name), after.get(name)) for name in before | after]
    # What the new run was asked to judge has no bearing on this comparison.
    neutral = {"updating": False, "reference_requested": False, "other_failures": 0}
    changes = {"gates": gates, "shard": None, "patch": None, "comparison": None, **neutral}
    return Diff(old, new.model_copy(update=changes))


def _measured(run: RunRecord, newer: RunRecord) -> dict[str, Measured]:
    return {
        gate.name: Measured(
            gate,
            {reading.quantity.name: reading for reading in readings(run, gate)},
            conditions(run, gate),
            is_noisy(run, gate),
            _lack(run, gate),
        )
        for gate in (_variants_as_gates(run, newer) if run.comparison else run.gates)
    }


def _lack(run: RunRecord, gate: GateRecord) -> str:
    if not gate.exact or gate.gate_id.setup in run.unavailable:
        return ""
    if gate.fault and gate.fault.kind in ("skipped", "undecided"):
        return gate.fault.text
    return next((gap for gap in gate.gaps if wording.RECORD_WITH not in gap), "")


def _variants_as_gates(run: RunRecord, newer: RunRecord) -> Iterator[GateRecord]:
    """Each variant of a comparison gives a timed gate and an exact one."""
    assert run.comparison
    assert newer.comparison
    builds = {build.name: build.info for build in run.comparison.builds}
    # Two builds of a patch seldom have one name, so builds without a namesake go by their place.
    names = [build.name for build in newer.comparison.builds]
    gone = (name for name in builds if name not in names)
    renamed = dict(zip(gone, (name for name in names if name not in builds), strict=False))
    for gate in run.gates:
        if is_broken(gate):
            yield gate
        for variant, side in gate.sides.items():
            info = run.comparison.contenders[variant]
            parts = (
                [renamed.get(info.build, info.build), info.cell] if len(builds) > 1 else [variant]
            )
            name = f"{gate.name}: {', '.join(filter(None, parts))}"
            sides, checks = {SUBJECT: side}, []
            for check in (check for check in gate.checks if check.variant == variant):
                role = REFERENCE if check.kind == "build" else CONTROL
                other = gate.sides[check.against or variant]
                if sides.setdefault(role, other) is other:
                    checks.append(check.model_copy(update={"variant": SUBJECT, "against": role}))
            timed = {"name": name, "sides": sides, "checks": checks, "verdict": "skipped"}
            if checks:
                yield gate.model_copy(update={**timed, "fault": None})
            if side.counts:
                # A comparison names no toolchain, and these stand for one.
                toolchain = f"{run.machine.testbed}; {' '.join(builds[info.build].options)}"
                counted = Counted(subject=Counts(totals=side.counts, toolchain=toolchain))
                exact = {"name": f"{name}, counted", "exact": True, "counted": counted}
                yield gate.model_copy(update={**timed, **exact, "fault": None})


def _judged(old: Measured | None, new: Measured | None) -> GateRecord:
    known = new or old
    assert known
    acceptance = new.gate.acceptance if new else None
    if acceptance and acceptance.once and old and old.gate.acceptance == acceptance:
        acceptance = None
    evidence = _evidence(old, new)
    decision = decide(evidence, Policy(acceptance=acceptance))
    decided = {
        "verdict": decision.verdict,
        "reasons": list(decision.reasons),
        "message": wording.message(decision.reasons),
    }
    return known.gate.model_copy(update=dict(evidence) | decided)


def _evidence(old: Measured | None, new: Measured | None) -> Evidence:
    if not new:
        return _nothing_to_compare("it has vanished from the new record")
    if is_broken(new.gate):
        return Evidence(fault=new.gate.fault or Fault(kind="error", text=new.gate.message))
    if not old:
        return _nothing_to_compare("the old record has no figures for it")
    before, after = (side.gate.counted if side.gate.exact else None for side in (old, new))
    if not old.readings:
        return _without_figures("old", old)
    if not (after or new.readings):
        return _without_figures("new", new)
    # As in baselines, counts hold on any testbed, and all but a toolchain's for any build options.
    ignored = {TESTBED} if new.gate.exact else set()
    if TOOLCHAIN not in new.conditions:
        ignored.add(BUILD_OPTIONS)
    changed = [what for what in differences(old.conditions, new.conditions) if what not in ignored]
    if before and after and not changed:
        return _exact(before, after, new.lack)
    findings = [
        _finding(old.readings[name], reading, judged=not changed, noisy=old.noisy or new.noisy)
        for name, reading in new.readings.items()
        if name in old.readings
    ]
    if any(finding.outcome for finding in findings):
        return Evidence(findings=findings)
    if changed:
        text = f"the {' and the '.join(changed)} changed"
        # As in a run: the same counts could have been compared, had the builds been made alike.
        return _nothing_to_compare(
            text, findings, blocking=new.gate.exact and WORKLOAD not in changed
        )
    alone = "a time is judged only as a ratio, and the records share none"
    return _nothing_to_compare(alone, findings)


def _without_figures(age: str, side: Measured) -> Evidence:
    text = f"the {age} record has no figures for it"
    return _nothing_to_compare(
        f"{text}: {side.lack}" if side.lack else text, blocking=bool(side.lack)
    )


def _exact(old: Counted, new: Counted, lack: str) -> Evidence:
    before = old.subject.steady()
    changes = counts.compare([before], [new.subject], measures_of(new))
    notes = counts.notes(changes)
    if lost := [name for name in before.totals if name not in new.subject.totals]:
        notes.append(f"no longer counted: {', '.join(lost)}")
    gaps = [lack] if lost and lack else []
    return Evidence(findings=counts.findings("exact", changes), notes=notes, blocking_gaps=gaps)


def _finding(old: Reading, new: Reading, *, judged: bool, noisy: bool) -> Finding:
    measure, text = new.quantity.measure, new.quantity.describe(old.value, new.value)
    if not (judged and measure.judged and old.ratio and old.ratio.high and new.ratio):
        return Finding(basis="stored", outcome=None, text=text)
    # As against a baseline, the bound counts from the top of the old interval.
    ends = new.ratio.low, new.value, new.ratio.high or new.value
    low, typical, high = (measure.is_worse(old.ratio.high, end) for end in ends)
    outcome: Outcome = "inconclusive" if high else "pass"
    if low and noisy:
        text += ", but the machine was busy"
    elif low:
        outcome = "fail"
    times = measure.times_worse(old.value, new.value)
    return Finding(
        basis="stored",
        outcome=outcome,
        text=text,
        measure=measure.name,
        over_bound=typical,
        times_worse=times,
    )


def _nothing_to_compare(
    text: str, findings: Sequence[Finding] = (), *, blocking: bool = False
) -> Evidence:
    fault, gaps = Fault(kind="moot", text=text), [text] if blocking else []
    return Evidence(findings=list(findings), fault=fault, blocking_gaps=gaps)
