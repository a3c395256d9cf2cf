"""The cells of one workload as one table, and the headline over all such tables."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...record.comparison import Comparison
from ...record.counts import Change
from ...record.gate import GateRecord, Side
from ...record.measures import Metric
from ...verdict import wording
from ...verdict.precision import Finding
from ..document import Details, Document, Heading, Items, Paragraph, Row, Table
from ..facts import counted
from ..text import MAIL_WIDTH, width_of
from . import causes, cell, charts
from .results import Result, cell_of, compared, cost_name, label, other_measures, results, title

_BEST_FIRST: dict[Finding, int] = {"faster": 0, "within": 1, "unsettled": 1, "slower": 2}


def headline(gates: Sequence[GateRecord], comparison: Comparison) -> Document:
    found = results_of(gates, comparison)
    if not found:
        return []
    words = {"within": f"within {100 * comparison.precision:g}%", "unsettled": "not settled"}
    tally = Counter(result.finding for result in found)
    parts = [f"{tally[each]} {words.get(each, each)}" for each in _BEST_FIRST if each in tally]
    if unmeasured := sum(not gate.checks for gate in gates):
        parts.append(f"{unmeasured} not measured")
    pairs = {result.pair for result in found}
    what = found[0].pair if len(pairs) == 1 else counted(len(found), "result")
    ranked = sorted(
        (result for result in found if result.check.ratio.high or result.check.plain),
        key=lambda result: (_BEST_FIRST[result.finding], result.check.ratio.value),
    )
    several = len({cell_of(gate, comparison).workload for gate in gates}) > 1
    replanned = len(_replanned(gates))
    lines = [f"The plans differ in {counted(replanned, 'cell')}."] if replanned else []
    for end, result in zip(("Worst", "Best"), ranked[-1:] + ranked[:1], strict=False):
        where = result.gate.name if several else cell_of(result.gate, comparison).place
        where += f", {result.pair}" if len(pairs) > 1 else ""
        lines.append(f"{end}: {result.text} at {where}")
    text = f"{what} in {counted(len(gates), 'cell')}: {', '.join(parts)}"
    return [Heading(text, top=True), Items(lines)]


def blocks(workload: str, gates: list[GateRecord], comparison: Comparison) -> Document:
    measured = [gate for gate in gates if gate.checks]
    if not measured:
        return [Heading(workload)]
    most = max(results_of(measured, comparison), key=lambda r: abs(math.log(r.check.ratio.value)))
    return [
        Heading(title(workload, measured)),
        *_plans(measured, comparison),
        _table_of(measured, comparison, Metric.TIME),
        charts.figures(measured, comparison),
        *(_table_of(measured, comparison, each) for each in other_measures(measured[0])),
        causes.statements(most.gate, comparison, f" at {cell_of(most.gate, comparison).place}"),
        cell.instructions(measured, comparison),
        Items([*_exact_changes(measured, comparison)], cell.counts_title(measured[0])),
        *(Details(title(gate.name, [gate]), cell.blocks(gate, comparison)) for gate in measured),
    ]


def results_of(gates: Sequence[GateRecord], comparison: Comparison) -> list[Result]:
    return [result for gate in gates for result in results(gate, comparison)]


def _replanned(gates: Sequence[GateRecord]) -> list[GateRecord]:
    return [gate for gate in gates if any(side.plans for side in gate.sides.values())]


def _plans(gates: list[GateRecord], comparison: Comparison) -> Document:
    """Those of the first such cell. Each cell's details have its own."""
    if not (cells := _replanned(gates)):
        return []
    first, *others = (cell_of(gate, comparison).place for gate in cells)
    also = f" They also do at {'; '.join(others)}." if others else ""
    said = Paragraph(f"At {first} the variants run other plans.{also}", "warning")
    return [said, *causes.plans(cells[0], comparison)]


def _table_of(gates: list[GateRecord], comparison: Comparison, measure: str) -> Table:
    """Two variants stand side by side. More would not fit a mail, and get a row each."""
    first, is_time = gates[0], measure == Metric.TIME
    names = [label(first, comparison, name) for name in first.sides]
    rows = []
    for gate in gates:
        place, found = _place(gate, comparison), results(gate, comparison, measure)
        costs = [_figure(gate, side, measure) for side in gate.sides.values()]
        if len(names) == 2:
            rows += [Row([*place, *costs, r.text], r.style, r.check.ratio) for r in found]
            continue
        for row in cell.rows_of({n: [cost] for n, cost in zip(names, costs, strict=True)}, found):
            rows.append(Row([*place, *row.cells], row.style, row.ratio))
            place = [""] * len(place)
    cost = cost_name(first) if is_time else wording.label(measure)
    if len(names) == 2:
        heading = [*names, f"against {names[0]}" if is_time else cost]
    else:
        heading = [compared(first, comparison), cost, f"against {names[0]}"]
    return _table(list(cell_of(first, comparison).values), heading, rows)


def _figure(gate: GateRecord, side: Side, measure: str) -> str:
    if measure == Metric.TIME:
        return wording.amount(side.cost, gate.unit)
    return wording.value(measure, side.medians("metrics").get(measure, 0))


def _table(axes: list[str], others: list[str], rows: list[Row]) -> Table:
    """Where a column for each axis would not fit a mail, all axes share the first."""
    table, count = Table([*axes, *others], rows), len(axes)
    if width_of(table) <= MAIL_WIDTH:
        return table
    joined = [
        replace(row, cells=[", ".join(filter(None, row.cells[:count])), *row.cells[count:]])
        for row in rows
    ]
    return Table([", ".join(axes), *others], joined)


def _exact_changes(gates: list[GateRecord], comparison: Comparison) -> Iterator[str]:
    """A line for each count that rose or fell, with the cell in which it did so most."""
    groups: dict[tuple[str, str, bool], list[tuple[Result, Change]]] = defaultdict(list)
    for result in results_of(gates, comparison):
        for change in (change for change in result.check.changes if change.reported):
            groups[result.pair, change.measure, change.after > change.before].append(
                (result, change)
            )
    for (pair, _, rose), found in groups.items():
        result, change = max(found, key=lambda each: _size(each[1]))
        place = cell_of(result.gate, comparison).place
        who = f"{pair}: " if len(result.gate.sides) > 2 else ""
        where = f"in {len(found)} cells, most at" if len(found) > 1 else "at"
        yield f"{who}{'up' if rose else 'down'} {where} {place}: {cell.change_in_words(change)}"


def _size(change: Change) -> float:
    return abs(change.after - change.before) / max(change.after, change.before)


def _place(gate: GateRecord, comparison: Comparison) -> list[str]:
    return [value or "''" for value in cell_of(gate, comparison).values.values()]
