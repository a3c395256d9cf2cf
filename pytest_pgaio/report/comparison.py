"""The document of `pgaio compare`: a table for each workload, and the facts behind them."""

import math
from collections.abc import Iterator

from ..record.comparison import DATA_MB, Comparison
from ..record.gate import Check, GateRecord, Side
from ..record.measures import Metric, measure_of
from ..record.run import RunRecord
from ..verdict import wording
from .document import Block, Code, Document, Heading, Items, Paragraph, Row, Table
from .facts import counted

CACHE_STATES = {
    "hot": "in shared buffers",
    "mixed": "half in shared buffers",
    "cached": "in the page cache",
    "cold": "cold",
}
_ALWAYS_SHOWN = ("shared_buffers", "effective_io_concurrency", "data_checksums")


def document(run: RunRecord) -> Document:
    comparison = run.comparison
    assert comparison
    builds = [
        f"{build.name}: {build.title}; {build.info}"
        if build.title
        else f"{build.name}: {build.info}"
        for build in comparison.builds
    ]
    return [
        *(block for gate in run.gates for block in _workload(gate, comparison)),
        Heading("This comparison"),
        Items(builds, "Builds"),
        Items([*_facts(run, comparison), *(f"note: {note}" for note in run.notes)], style="faint"),
        *(Paragraph(f"warning: {line}", "warning") for line in _warnings(run, comparison)),
        Code(run.command, command=True),
    ]


def _workload(gate: GateRecord, comparison: Comparison) -> Iterator[Block]:
    """Several builds get a table for each cell of settings."""
    cells: dict[str, list[str]] = {}
    for name in (name for name, side in gate.sides.items() if side.samples):
        cell = comparison.contenders[name].cell if len(comparison.builds) > 1 else ""
        cells.setdefault(cell, []).append(name)
    for cell, names in cells.items():
        yield Heading(_title(gate, comparison, cell, names))
        yield _table(gate, comparison, names)
        yield Items([*_exact_changes(gate, comparison, names), *_statement_times(gate, names)])
    if not cells:
        yield Heading(gate.name)
    remarks = [*_other_differences(gate, comparison), *gate.notes]
    yield Items([*remarks, f"not measured: {gate.fault.text}"] if gate.fault else remarks)


def _table(gate: GateRecord, comparison: Comparison, names: list[str]) -> Table:
    figures = {name: _figures(gate.sides[name], gate.unit) for name in names}
    columns = list(dict.fromkeys(column for found in figures.values() for column in found))
    rows = []
    for name in names:
        cells = [_label(comparison, name), *(figures[name].get(each, "") for each in columns)]
        checks = [check for check in gate.checks if check.variant == name]
        for check in checks:
            rows.append(Row([*cells, _result(check, comparison, names[0])], ratio=check.ratio))
            cells = [""] * len(cells)
        if not checks:
            rows.append(Row([*cells, ""]))
    axes = ["build"]
    if len(comparison.builds) == 1:
        several = len({gate.sides[name].setup for name in names}) > 1
        axes = [*(["method"] if several else []), *comparison.contenders[names[0]].settings]
    return Table([", ".join(axes), *columns, f"against {_label(comparison, names[0])}"], rows)


def _result(check: Check, comparison: Comparison, base: str) -> str:
    ratio = check.ratio
    text = wording.speed_change(ratio.value, ratio.low, ratio.high, comparison.precision)
    if check.measure != Metric.TIME:
        text = f"{wording.label(check.measure)}: {text}"
    if check.against and check.against != base:
        text = f"against {_label(comparison, check.against)}: {text}"
    return text


def _exact_changes(gate: GateRecord, comparison: Comparison, names: list[str]) -> Iterator[str]:
    for check in gate.checks:
        if check.variant in names and check.against:
            ours, theirs = (_label(comparison, name) for name in (check.variant, check.against))
            for change in (change for change in check.changes if change.reported):
                yield f"{ours} against {theirs}: {wording.change_sentence(change)}"


def _figures(side: Side, unit: str) -> dict[str, str]:
    cost = side.cost or math.nan
    figures = {"time": wording.seconds(cost)} if unit == "s" else {unit: wording.figure(1 / cost)}
    reads = {name: value for name, value in side.medians("metrics").items() if name == Metric.READS}
    return figures | {name: _amount(name, value) for name, value in (reads | side.counts).items()}


def _amount(name: str, value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M")):
        if value >= size and measure_of(name).unit == "count":
            return f"{value / size:#.4g}{suffix}"
    return wording.value(name, value)


def _label(comparison: Comparison, name: str) -> str:
    return comparison.contenders[name].build if len(comparison.builds) > 1 else name


def _title(gate: GateRecord, comparison: Comparison, cell: str, names: list[str]) -> str:
    traits = []
    if megabytes := gate.parameters.get(DATA_MB):
        traits.append(f"{megabytes:,} MB")
    if cache := gate.parameters.get("cache"):
        traits.append(CACHE_STATES.get(cache, cache))
    if clients := gate.parameters.get("clients"):
        traits.append(counted(clients, "client"))
    if counts := [check.ratio.pairs for check in gate.checks if check.variant in names]:
        fewest, most = min(counts), max(counts)
        rounds = counted(most, "round")
        traits.append(rounds if fewest == most else f"{fewest} to {rounds}")
    under = ""
    if cell:
        contender = comparison.contenders[names[0]]
        given = [f"{name}={value}" for name, value in contender.settings.items()]
        under = f" under {', '.join([contender.setup, *given])}"
    return f"{gate.name}{under}: {', '.join(traits)}".removesuffix(": ")


def _statement_times(gate: GateRecord, names: list[str]) -> Iterator[str]:
    """Latencies, and for a user's script each statement's time, in the order of the rows."""
    metrics = [gate.sides[name].medians("metrics") for name in names]
    for metric, title in ((Metric.LATENCY_MEAN, "mean"), (Metric.LATENCY_P99, "99th percentile")):
        if names and all(metric in found for found in metrics):
            times = (wording.seconds(found[metric] / 1e3) for found in metrics)
            yield f"latency, {title}: {' | '.join(times)}"
    if names and gate.parameters.get("workload") == "PgbenchScript":
        phases = [gate.sides[name].medians("phases") for name in names]
        for statement in phases[0]:
            times = (wording.seconds(found.get(statement, 0)) for found in phases)
            yield f"{statement}: {' | '.join(times)}"


def _other_differences(gate: GateRecord, comparison: Comparison) -> Iterator[str]:
    """Settings that nobody varied, and that differ because the builds' defaults do."""
    said: dict[str, str] = {}
    for check in gate.checks:
        if check.kind == "build" and check.against:
            ours, theirs = gate.sides[check.variant], gate.sides[check.against]
            names = [_label(comparison, name) for name in (check.against, check.variant)]
            for name, value in ours.settings.items():
                if (before := theirs.settings.get(name, value)) != value:
                    said.setdefault(
                        name, f"{name} is {before} in {names[0]}, {value} in {names[1]}"
                    )
    if said:
        yield f"settings that differ: {'; '.join(said.values())}"


def _facts(run: RunRecord, comparison: Comparison) -> Iterator[str]:
    machine = run.machine
    sides = [side for gate in run.gates for side in gate.sides.values() if side.samples]
    setups = {side.setup for side in sides}
    same = {"method": setups.pop()} if len(setups) == 1 else {}
    for name in _ALWAYS_SHOWN:
        if len(values := {side.settings.get(name) for side in sides}) == 1 and None not in values:
            same[name] = sides[0].settings[name]
    varied = {name for each in comparison.contenders.values() for name in each.settings}
    same |= {k: value for k, value in comparison.shared_settings.items() if k not in varied}
    if same:
        yield "Settings: " + ", ".join(f"{name}={value}" for name, value in same.items())
    limits = machine.testbed.partition(machine.storage)[2]
    yield (
        f"Machine: {machine.cpu}, {machine.cores} cores, {machine.memory_mb / 1024:.0f} GB, "
        f"{machine.kernel}, {machine.storage}{limits}"
    )
    yield (
        "Each sample has a new server, and each round takes the variants in random order. Values "
        "are medians, and percentages are of the time for the same work in the same round. "
        f"All intervals hold together with {100 * (1 - comparison.error):g}% confidence. Sampling "
        f"stops at a precision of {100 * comparison.precision:g}% or after "
        f"{comparison.time_limit:.0f} s."
    )


def _warnings(run: RunRecord, comparison: Comparison) -> Iterator[str]:
    if not run.finished:
        yield "the run was interrupted"
    if busy := max((gate.busy for gate in run.gates if gate.noisy), default=0):
        yield (
            f"other programs and guests took {busy:.0%} of the CPU; the intervals hold, "
            "but a quiet machine may rank methods otherwise"
        )
    for build in comparison.builds:
        yield from build.info.warnings()
