"""The cells of one workload as one table, and the headline over all such tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...record.comparison import Comparison
from ...record.counts import Change
from ...record.gate import GateRecord
from ...verdict import wording
from ...verdict.precision import Finding
from ..document import Details, Document, Heading, Items, Row, Table
from ..facts import counted
from ..text import MAIL_WIDTH, width_of
from . import cell, charts
from .results import Result, cell_of, compared, label, other_measures, results, title

_BEST_FIRST: dict[Finding, int] = {"faster": 0, "within": 1, "unsettled": 1, "slower": 2}


def headline(gates: Sequence[GateRecord], comparison: Comparison) -> Document:
    found = [result for gate in gates for result in results(gate, comparison)]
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
        (result for result in found if result.check.ratio.high),
        key=lambda result: (_BEST_FIRST[result.finding], result.check.ratio.value),
    )
    several = len({cell_of(gate, comparison).workload for gate in gates}) > 1
    lines = []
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
    return [
        Heading(title(workload, measured)),
        _times(measured, comparison),
        charts.figures(measured, comparison),
        _latencies(measured, comparison),
        Items([*_exact_changes(measured, comparison)], cell.counts_title(measured[0])),
        *(Details(title(gate.name, [gate]), cell.blocks(gate, comparison)) for gate in measured),
    ]


def _times(gates: list[GateRecord], comparison: Comparison) -> Table:
    """Two variants stand side by side. More would not fit a mail, and get a row each."""
    first = gates[0]
    names = [label(first, comparison, name) for name in first.sides]
    rows = []
    for gate in gates:
        place, found = _place(gate, comparison), results(gate, comparison)
        costs = [wording.amount(side.cost, gate.unit) for side in gate.sides.values()]
        if len(names) == 2:
            rows.append(Row([*place, *costs, found[0].text], found[0].style, found[0].check.ratio))
            continue
        for row in cell.rows_of({n: [cost] for n, cost in zip(names, costs, strict=True)}, found):
            rows.append(Row([*place, *row.cells], row.style, row.ratio))
            place = [""] * len(place)
    cost = "time" if first.unit == "s" else "throughput"
    middle = names if len(names) == 2 else [compared(first, comparison), cost]
    return _table(list(cell_of(first, comparison).values), [*middle, f"against {names[0]}"], rows)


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


def _latencies(gates: list[GateRecord], comparison: Comparison) -> Table:
    measures = other_measures(gates[0])
    rows = []
    for gate in gates:
        columns = [results(gate, comparison, measure) for measure in measures]
        for found in zip(*columns, strict=False):
            pair = found[0].pair if len(columns[0]) > 1 else ""
            rows.append(Row([*_place(gate, comparison), pair, *(result.text for result in found)]))
    axes = list(cell_of(gates[0], comparison).values)
    return _table(axes, ["", *map(wording.label, measures)], rows)


def _exact_changes(gates: list[GateRecord], comparison: Comparison) -> Iterator[str]:
    """A line for each count that rose or fell, with the cell in which it did so most."""
    groups: dict[tuple[str, str, bool], list[tuple[Result, Change]]] = defaultdict(list)
    for result in (result for gate in gates for result in results(gate, comparison)):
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
