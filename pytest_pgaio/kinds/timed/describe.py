"""A timed gate's lines in the summary."""

import math
import statistics

from ...record.gate import SUBJECT, Check, GateRecord
from ...verdict import wording
from ..base import Row

AGREEING = 0.02


def comparisons(gate: GateRecord) -> list[Check]:
    """One check for each other side: of two bounds on one ratio, the fixed one unless it is the
    stored one that decided."""
    chosen: dict[str | None, Check] = {}
    for check in gate.checks:
        held = chosen.setdefault(check.against, check)
        if held.outcome != gate.verdict and (check.outcome == gate.verdict or not held.outcome):
            chosen[check.against] = check if check.outcome else held
    return list(chosen.values())


def medians(gate: GateRecord, check: Check) -> tuple[float | None, float | None]:
    """Both sides' costs over the very rounds that the check's ratio is from."""
    ours = gate.sides[check.variant]
    if not check.against:
        return ours.cost, gate.stored_cost.value if gate.stored_cost else None
    if not (pairs := ours.paired_with(gate.sides[check.against])):
        return None, None
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)


def agrees(gate: GateRecord, check: Check) -> bool:
    ours, theirs = medians(gate, check)
    return not (ours and theirs) or math.isclose(ours / theirs, check.ratio.value, rel_tol=AGREEING)


def rows(gate: GateRecord) -> list[Row]:
    made: list[Row] = []
    for check in comparisons(gate):
        ours, theirs = (wording.amount(cost, gate.unit) for cost in medians(gate, check))
        bound = f"{check.bound:.2f}x" if check.bound else ""
        mark = "" if agrees(gate, check) else " *"
        made.append(
            Row(
                "" if made else gate.name,
                ours,
                f"{wording.other_side(gate, check)} {theirs}",
                f"{check.ratio.value:.2f}x ({wording.interval(check.ratio)}){mark}",
                f"({bound})" if bound and not check.outcome else bound,
                str(check.ratio.pairs),
                "" if made else gate.verdict,
            )
        )
    subject = gate.sides.get(SUBJECT)
    alone = wording.amount(subject.cost, gate.unit) if subject else ""
    return made or [Row(gate.name, alone, verdict=gate.verdict)]


def details(gate: GateRecord) -> list[str]:
    """Figures that are reported and not judged."""
    lines = []
    if subject := gate.sides.get(SUBJECT):
        metrics = subject.medians("metrics")
        shown = [f"{name} {wording.seconds(s)}" for name, s in subject.medians("phases").items()]
        shown = shown if gate.unit == "s" else []
        for name, value in metrics.items():
            if name.startswith("latency"):
                shown.append(f"{name.removesuffix(', ms')} {wording.seconds(value / 1e3)}")
            elif name.startswith("hit ratio of pgbench_acc") or (
                name.startswith("hit ratio") and gate.parameters.get("workload") == "FullScan"
            ):
                shown.append(f"{name} {value:.0%}")
        lines += [", ".join(shown)] if shown else []
    stored = [f"{gate.stored_ratio.value:.2f}x"] if gate.stored_ratio else []
    stored += [wording.amount(gate.stored_cost.value, gate.unit)] if gate.stored_cost else []
    stored += [f"{ratio.value:.2f}x on {name}" for name, ratio in gate.stored_elsewhere.items()]
    return lines + ([f"stored: {', '.join(stored)}"] if stored and gate.sides else [])
