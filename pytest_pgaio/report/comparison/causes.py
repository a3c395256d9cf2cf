"""Where a cell's difference lies: in its plans, or in some of its statements."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ...record.comparison import Comparison
from ...record.gate import Check, Estimate, GateRecord, Side
from ...verdict import wording
from ...verdict.precision import STATEMENTS_SHARE, interval, plain
from ..document import Code, Document, Items, Paragraph
from .results import Result, label, results


def plans(gate: GateRecord, comparison: Comparison) -> Document:
    """Each different plan once, with the variants that had it."""
    blocks: Document = []
    for statement in next(iter(gate.sides.values())).plans if gate.sides else ():
        having = defaultdict(list)
        for name, side in gate.sides.items():
            having[side.plans.get(statement, "")].append(label(gate, comparison, name))
        blocks.append(Paragraph(f"The plans differ for: {statement}", "warning"))
        for plan, names in having.items():
            indented = "\n".join(f"  {line}" for line in plan.split("\n"))
            blocks += [Paragraph(f"{' and '.join(names)}:"), Code(indented)]
    return blocks


def statements(gate: GateRecord, comparison: Comparison, where: str = "") -> Items:
    """Each one's time and share under each variant, and how it changed if it did."""
    phases = [side.medians("phases") for side in gate.sides.values()]
    kind = gate.parameters.get("workload")
    if kind not in ("SqlFile", "PgbenchScript") or len(set(map(len, phases))) != 1:
        return Items([])
    lines = []
    for place, name in enumerate(phases[0]):
        times = [(list(found.values())[place], sum(found.values())) for found in phases]
        line = f"{name}: {' | '.join(wording.seconds(own) for own, _ in times)}"
        if len(phases[0]) > 1:
            line += f" ({' | '.join(f'{own / (total or 1):.0%}' for own, total in times)})"
        changes = _changes(gate, comparison, place) if kind == "SqlFile" else ()
        lines.append("; ".join([line, *changes]))
    names = " | ".join(label(gate, comparison, name) for name in gate.sides)
    return Items(lines, f"Statements{where}, {names}")


def _changes(gate: GateRecord, comparison: Comparison, place: int) -> Iterator[str]:
    found = results(gate, comparison)
    for whole in found:
        result = Result(gate, _check_of(gate, whole.check, place), comparison)
        if result.style:
            yield f"{result.pair}: {result.text}" if len(found) > 1 else result.text


def _check_of(gate: GateRecord, whole: Check, place: int) -> Check:
    """The statements share the part of the pair's error that pgbench's latencies would have."""
    ours, theirs = (
        _times(gate.sides[name or ""], place) for name in (whole.variant, whole.against)
    )
    both = [ours[n] for n in ours if n in theirs], [theirs[n] for n in ours if n in theirs]
    count = len(gate.sides[whole.variant].samples[0].phases)
    error = whole.alpha * STATEMENTS_SHARE / (1 - STATEMENTS_SHARE) / count
    seen = interval([math.log(a / b) for a, b in zip(*both, strict=True)], error)
    high = seen.high if seen.high < math.inf else None
    ratio = Estimate(value=seen.ratio, low=seen.low, high=high, pairs=len(both[0]))
    apart = None if high else plain(*both, max(map(min, both)))
    return whole.model_copy(update={"ratio": ratio, "plain": apart})


def _times(side: Side, place: int) -> dict[int, float]:
    return {sample.round: list(sample.phases.values())[place] for sample in side.samples}
