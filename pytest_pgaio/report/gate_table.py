"""The table of gates, with a row for each comparison that a gate made."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..history.readings import measures_of
from ..record.counts import Change, Counted
from ..record.gate import REFERENCE, SUBJECT, Check, Estimate, GateRecord
from ..record.measures import Metric, measure_of
from ..verdict import wording
from .document import Document, Paragraph, Row, Table
from .verdict import ORDER, STYLES

HEADING = ("gate", "against", "change", "ratio", "bound", "pairs", "verdict")
AGREEING = 0.02
LONGEST_NAME = 14


def table(gates: Iterable[GateRecord]) -> Document:
    made = [row for gate in gates for row in rows(gate)]
    blocks: Document = [Table(HEADING, made, optional=("pairs", "change"))]
    if any(row.cells[HEADING.index("ratio")].endswith("*") for row in made):
        blocks.append(Paragraph(f"* {wording.MEDIANS_DIFFER}", "faint"))
    return blocks


def rows(gate: GateRecord) -> list[Row]:
    style = STYLES.get(gate.verdict, "")
    if gate.exact and gate.counted:
        return [Row([gate.name, *_exact(gate, gate.counted), "", word(gate)], style)]
    made: list[Row] = []
    for check in _comparisons(gate):
        name, verdict = ("", "") if made else (gate.name, word(gate))
        cells = [name, *_timed(gate, check), verdict]
        bound = check.cleared or check.bound
        made.append(Row(cells, style if check.outcome else "faint", check.ratio, bound))
    subject = gate.sides.get(SUBJECT)
    alone = wording.amount(subject.cost, gate.unit) if subject and not gate.exact else ""
    return made or [Row([gate.name, "", alone, "", "", "", word(gate)], style)]


def word(gate: GateRecord) -> str:
    return "accepted" if gate.accepted else gate.verdict


def worst_first(gates: Iterable[GateRecord]) -> list[GateRecord]:
    return sorted(gates, key=lambda gate: ORDER.index(gate.verdict))


def notable(
    gates: Sequence[GateRecord], room: int, needed: Callable[[GateRecord], bool]
) -> list[GateRecord]:
    """Those that are needed, and as many as fit of the worst and the nearest to their bounds."""
    chosen = []
    for gate in worst_first(sorted(gates, key=_nearness, reverse=True)):
        if room > 0 or needed(gate):
            room -= len(rows(gate))
            chosen.append(gate)
    return chosen


def short_name(gate: GateRecord, side: str) -> str:
    """A build may be named by a whole path, which the header gives once."""
    name = wording.side_name(gate, side)
    return side if side == REFERENCE and len(name) > LONGEST_NAME else name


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
    if check.measure != Metric.TIME or not (ours and theirs):
        return True
    return math.isclose(ours / theirs, check.ratio.value, rel_tol=AGREEING)


def ratio_text(ratio: Estimate) -> str:
    return f"{ratio.value:.2f}x ({wording.interval(ratio) if ratio.high else 'few pairs'})"


def _comparisons(gate: GateRecord) -> list[Check]:
    """What decided comes first. Of two bounds on one ratio, only one is shown."""
    chosen: dict[tuple[str, str | None], Check] = {}
    for check in gate.checks:
        key = check.measure, check.against
        held = chosen.setdefault(key, check)
        decided = check.outcome == gate.verdict or not held.outcome
        if check.outcome and held.outcome != gate.verdict and decided:
            chosen[key] = check
    return sorted(chosen.values(), key=lambda check: check.outcome != gate.verdict)


def _timed(gate: GateRecord, check: Check) -> Iterator[str]:
    against = short_name(gate, check.against) if check.against else "stored time"
    if check.measure == Metric.TIME:
        ours, theirs = (wording.amount(cost, gate.unit) for cost in medians(gate, check))
        yield from (against, f"{theirs} -> {ours}" if theirs else ours)
    else:
        yield from (f"{wording.label(check.measure)} of {against}", "")
    yield ratio_text(check.ratio) + ("" if agrees(gate, check) else " *")
    bound = check.cleared or check.bound
    text = f"{bound:.2f}x" if bound else ""
    yield f"({text})" if text and not check.outcome else text
    yield str(check.ratio.pairs)


def _exact(gate: GateRecord, compared: Counted) -> list[str]:
    if not (change := _nearest_change(compared)):
        totals = compared.subject.totals.items()
        said = (f"{wording.label(name)} {wording.value(name, total)}" for name, total in totals)
        return ["", next(said, ""), "", ""]
    name = change.measure
    measure = measures_of(compared).get(name) or measure_of(name)
    both = " -> ".join(wording.value(name, total) for total in (change.before, change.after))
    ratio = f"{change.after / change.before:.3f}x" if change.before else both
    bound = ""
    if change.outcome and change.before:
        allowed = measure.tolerance(change.before) / change.before
        bound = f"{1 + allowed if measure.more_is_worse else max(0, 1 - allowed):.2f}x"
    return [short_name(gate, compared.against), both, f"{ratio} {wording.label(name)}", bound]


def _nearest_change(compared: Counted) -> Change | None:
    """The measure that its failure names first, or else a gain, or else the nearest to a bound."""
    if failed := [change for change in compared.changes if change.outcome == "fail"]:
        return failed[0]
    return max(compared.changes, key=lambda change: (change.reported, _loss(change)), default=None)


def _loss(change: Change) -> float:
    return measure_of(change.measure).loss(change.before, change.after) if change.outcome else -1


def _nearness(gate: GateRecord) -> float:
    """1 at the bound, and 0 for a ratio that is a tenth below it or a count that did not move."""
    judged = [(check.ratio.value, check.cleared or check.bound) for check in gate.checks]
    found = [1 + 10 * (ratio / bound - 1) for ratio, bound in judged if bound]
    if gate.exact and gate.counted:
        found += [_loss(change) for change in gate.counted.changes if change.reported]
    return max(found, default=-math.inf)
