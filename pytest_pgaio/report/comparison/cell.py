"""All that is known of one cell: a row for each variant, its latencies and its exact counts."""

from collections.abc import Iterator, Mapping

from ...record.comparison import Comparison
from ...record.counts import Change
from ...record.gate import GateRecord, Side
from ...record.measures import Metric, measure_of
from ...verdict import wording
from ..document import Document, Items, Row, Table
from .results import Result, compared, label, other_measures, results


def blocks(gate: GateRecord, comparison: Comparison) -> Document:
    if not gate.checks:
        return []
    sides = {label(gate, comparison, name): side for name, side in gate.sides.items()}
    counts = _counts(sides)
    equal = [name for name, values in counts.items() if len(set(values.values())) == 1]
    differing = {name: values for name, values in counts.items() if name not in equal}
    same = [f"{name} {value}" for name in equal if (value := counts[name].popitem()[1]) != "0"]
    return [
        _times(gate, comparison, sides, differing),
        *(_latencies(gate, comparison, sides, measure) for measure in other_measures(gate)),
        Items([*_exact_changes(gate, comparison)], counts_title(gate)),
        Items([f"Counts that are equal: {', '.join(same)}"] if same else [], style="faint"),
        Items([*_statement_times(gate, sides)], f"Statements, {' | '.join(sides)}", "faint"),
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


def counts_title(gate: GateRecord) -> str:
    per = "one run" if gate.unit == "s" else "the same transactions"
    return f"Exact counts that differ, for {per}"


def change_in_words(change: Change) -> str:
    """Always with a percentage, which a gate gives only for instructions."""
    figures, colon, blame = wording.change_sentence(change).partition(": ")
    if change.before and "%" not in figures:
        figures += f" ({change.after / change.before - 1:+,.0%})"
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
    cost = "time" if gate.unit == "s" else "throughput"
    heading = [compared(gate, comparison), cost, *counts, f"against {next(iter(sides))}"]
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


def _statement_times(gate: GateRecord, sides: Mapping[str, Side]) -> Iterator[str]:
    if gate.parameters.get("workload") == "PgbenchScript":
        phases = [side.medians("phases") for side in sides.values()]
        for statement in phases[0]:
            times = (wording.seconds(found.get(statement, 0)) for found in phases)
            yield f"{statement}: {' | '.join(times)}"
