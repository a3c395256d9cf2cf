"""All that is known of one cell: a row for each variant, its latencies and its exact counts."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ...record.comparison import Comparison
from ...record.counts import Change
from ...record.gate import GateRecord, Side
from ...record.measures import Metric, measure_of
from ...verdict import wording
from ..document import Document, Items, Row, Table
from . import causes
from .results import Result, cell_of, compared, cost_name, label, other_measures, results, size_of


def blocks(gate: GateRecord, comparison: Comparison) -> Document:
    if not gate.checks:
        return []
    sides = {label(gate, comparison, name): side for name, side in gate.sides.items()}
    counts = _counts(sides)
    counts.pop(Metric.INSTRUCTIONS, None)
    if gate.parameters.get("rate"):
        counts.pop(wording.label(Metric.LATENCY_MEAN), None)
    equal = [name for name, values in counts.items() if len(set(values.values())) == 1]
    differing = {name: values for name, values in counts.items() if name not in equal}
    same = [f"{name} {value}" for name in equal if (value := counts[name].popitem()[1]) != "0"]
    return [
        *causes.plans(gate, comparison),
        _times(gate, comparison, sides, differing),
        *(_latencies(gate, comparison, sides, measure) for measure in other_measures(gate)),
        causes.statements(gate, comparison),
        instructions([gate], comparison),
        Items([*_exact_changes(gate, comparison)], counts_title(gate)),
        Items([f"Counts that are equal: {', '.join(same)}"] if same else [], style="faint"),
    ]


def rows_of(figures: Mapping[str, list[str]], found: list[Result]) -> Iterator[Row]:
    """A row for each variant's figures, and a further one for each further ratio that it has."""
    base = next(iter(figures))
    for name, shown in figures.items():
        cells = [name, *shown]
        own = [result for result in found if result.ours == name]
        for result in own:
            yield Row([*cells, result.beside(base)], result.style, result.check.ratio)
            cells = [""] * len(cells)
        if not own:
            yield Row([*cells, ""])


def instructions(gates: Sequence[GateRecord], comparison: Comparison) -> Items:
    """Every variant's, whether or not they differ."""
    lines = []
    for gate in gates:
        counts = [side.counts.get(Metric.INSTRUCTIONS, 0) for side in gate.sides.values()]
        if all(counts):
            first, *others = (_amount(Metric.INSTRUCTIONS, count) for count in counts)
            sizes = (size_of(count / counts[0], digits=1) for count in counts[1:])
            shown = " | ".join([first, *map("{} ({})".format, others, sizes)])
            place = cell_of(gate, comparison).place
            lines.append(f"{place}: {shown}" if len(gates) > 1 else shown)
    names = " | ".join(label(gates[0], comparison, name) for name in gates[0].sides)
    return Items(lines, f"Instructions, {names}")


def counts_title(gate: GateRecord) -> str:
    per = "one run" if cost_name(gate) == "time" else "the same transactions"
    return f"Exact counts that differ, for {per}"


def change_in_words(change: Change) -> str:
    """Always with its size, which a gate gives only for instructions."""
    figures, colon, blame = wording.change_sentence(change).partition(": ")
    if change.before:
        size = size_of(change.after / change.before)
        if change.measure != Metric.INSTRUCTIONS:
            figures += f" ({size})"
        elif size.endswith("x"):
            figures = re.sub(r"^\S+%", f"{size} the", figures)
    return figures + colon + blame


def _times(
    gate: GateRecord,
    comparison: Comparison,
    sides: Mapping[str, Side],
    counts: Mapping[str, Mapping[str, str]],
) -> Table:
    """Where not all counts fit, those whose difference is a result stay longest."""
    figures = {
        name: [
            wording.amount(side.cost, gate.unit),
            *(row.get(name, "") for row in counts.values()),
        ]
        for name, side in sides.items()
    }
    reported = {c.measure for check in gate.checks for c in check.changes if c.reported}
    explained = {c.measure for check in gate.checks for c in check.changes if c.movers}
    optional = sorted(counts, key=lambda name: (name not in explained, name not in reported))[::-1]
    base = next(iter(sides))
    heading = [compared(gate, comparison), cost_name(gate), *counts, f"against {base}"]
    return Table(heading, list(rows_of(figures, results(gate, comparison))), optional)


def _latencies(
    gate: GateRecord, comparison: Comparison, sides: Mapping[str, Side], measure: str
) -> Table:
    figures = {
        name: [wording.value(measure, side.medians("metrics").get(measure, 0))]
        for name, side in sides.items()
    }
    heading = [compared(gate, comparison), wording.label(measure), f"against {next(iter(sides))}"]
    return Table(heading, list(rows_of(figures, results(gate, comparison, measure))))


def _counts(sides: Mapping[str, Side]) -> dict[str, dict[str, str]]:
    """By measure and variant. Timed samples know their reads even where nothing was counted."""
    table: dict[str, dict[str, str]] = {}
    for name, side in sides.items():
        metrics = side.medians("metrics")
        timed = {key: metrics[key] for key in (Metric.LATENCY_MEAN, Metric.READS) if key in metrics}
        for measure, value in (timed | side.counts).items():
            table.setdefault(wording.label(measure), {})[name] = _amount(measure, value)
    return table


def _amount(measure: str, value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M")):
        if value >= size and measure_of(measure).unit == "count":
            return f"{value / size:#.4g}{suffix}"
    return wording.value(measure, value) if value else "0"


def _exact_changes(gate: GateRecord, comparison: Comparison) -> Iterator[str]:
    found = results(gate, comparison)
    for result in found:
        for change in (change for change in result.check.changes if change.reported):
            sentence = change_in_words(change)
            yield f"{result.pair}: {sentence}" if len(found) > 1 else sentence
