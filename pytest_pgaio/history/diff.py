"""Judging one record against another, by the policy of a run."""

from dataclasses import dataclass
from pathlib import Path

from ..kinds.counters import checks
from ..record.gate import SUBJECT, Evidence, Fault, Finding, GateRecord, Outcome
from ..record.gate_id import for_gate
from ..record.run import RunRecord, read_record
from ..verdict import counts, wording
from ..verdict.policy import Policy, decide
from .measures import (
    WORKLOAD,
    Instructions,
    Reading,
    SystemCalls,
    conditions,
    differences,
    readings,
)
from .outline import read_outline
from .series import is_noisy, run_of


@dataclass(frozen=True)
class Figures:
    """What one record holds of one gate."""

    gate: GateRecord
    readings: dict[str, Reading]
    conditions: dict[str, str]
    noisy: bool


@dataclass(frozen=True)
class Diff:
    old: RunRecord
    judged: RunRecord
    """The new record, with each gate decided again, against the old one."""


def diff(old_path: Path, new_path: Path) -> Diff:
    old, before, _ = _read(old_path)
    new, after, accepted = _read(new_path)
    gates = []
    for name, figures in (before | after).items():
        evidence = _compare(before.get(name), after.get(name))
        decision = decide(evidence, Policy(accepted=for_gate(accepted, name)))
        decided = {"verdict": decision.verdict, "reasons": list(decision.reasons)}
        gates.append(figures.gate.model_copy(update=dict(evidence) | decided))
    # How the new run was asked to judge has no bearing on this comparison.
    neutral = {"updating": False, "reference_requested": False, "shard": None, "other_failures": 0}
    return Diff(old, new.model_copy(update={"gates": gates, **neutral}))


def _read(path: Path) -> tuple[RunRecord, dict[str, Figures], dict[str, str]]:
    record, outline = read_record(path), read_outline(path)
    figures = {
        gate.name: Figures(
            whole,
            {reading.measure.name: reading for reading in readings(outline, gate)},
            conditions(outline, gate),
            is_noisy(outline, gate),
        )
        for whole, gate in zip(record.gates, outline.gates, strict=True)
    }
    return record, figures, run_of(path, outline).accepted


def _compare(old: Figures | None, new: Figures | None) -> Evidence:
    if new and new.gate.verdict == "error":
        return Evidence(fault=Fault(kind="error", text=new.gate.message))
    if new and new.gate.fault and new.gate.fault.kind == "incapable":
        return Evidence(fault=new.gate.fault)
    if not old or not old.readings:
        return _moot("the old record has no figures for it")
    findings = _lost_counters(old, new) if new else []
    if not new or not (new.readings or findings):
        return _moot("the new record has no figures for it")
    unlike = []
    for name in (name for name in new.readings if name in old.readings):
        before, after = old.readings[name], new.readings[name]
        text = after.measure.describe(before.value, after.value)
        changed = differences(old.conditions, new.conditions)
        changed = [what for what in changed if what not in after.measure.holds_across]
        if changed or not after.measure.judged:
            unlike += changed
            findings.append(Finding(basis="exact", outcome=None, text=text))
        elif before.interval and after.interval:
            # As against a baseline, the bound counts from the top of the old interval.
            ends = (after.interval[0], after.value, after.interval[1])
            over = [after.measure.worse(before.interval[1], end) for end in ends]
            findings.append(_ratio(text, *over, noisy=old.noisy or new.noisy))
        else:
            findings.append(_exact(old.gate, new.gate, before, after, text))
    if any(finding.outcome for finding in findings):
        return Evidence(findings=findings)
    if unlike:
        return _moot(f"the {' and the '.join(dict.fromkeys(unlike))} changed", findings)
    return _moot("a time is judged only as a ratio, and the records share none", findings)


def _exact(old: GateRecord, new: GateRecord, before: Reading, after: Reading, text: str) -> Finding:
    measure = after.measure
    over = measure.worse(before.value, after.value)
    outcome: Outcome | None = "fail" if over else "pass"
    if isinstance(measure, Instructions | SystemCalls) and old.counted and new.counted:
        changes = counts.compare(old.counted.subject, new.counted.subject, measure.bound)
        (change,) = [change for change in changes if change.measure == measure.name]
        outcome, text = change.outcome, counts.describe(change)
    return Finding(basis="exact", outcome=outcome, text=text, over_bound=over, acceptable=True)


def _ratio(text: str, low: bool, value: bool, high: bool, *, noisy: bool) -> Finding:
    """From whether the new ratio and each end of its interval are over the bound."""
    outcome: Outcome = "inconclusive" if high else "pass"
    if low and noisy:
        text += ", but the machine was busy"
    elif low:
        outcome = "fail"
    return Finding(basis="stored", outcome=outcome, text=text, over_bound=value, acceptable=True)


def _lost_counters(old: Figures, new: Figures) -> list[Finding]:
    """A counter that no longer repeats is worse if even its best run is, as in a run."""
    lost = {n: v for n, v in old.gate.steady_counters.items() if n not in new.readings}
    subject = new.gate.sides.get(SUBJECT)
    if not subject or not subject.samples or old.conditions[WORKLOAD] != new.conditions[WORKLOAD]:
        return []
    if worse := wording.counter_sentence(checks.compare(lost, subject.samples), "worse"):
        return [Finding(basis="exact", outcome="fail", text=worse, acceptable=True)]
    return []


def _moot(text: str, findings: list[Finding] | None = None) -> Evidence:
    return Evidence(findings=findings or [], fault=Fault(kind="moot", text=text))
