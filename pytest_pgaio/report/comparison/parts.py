"""What every format says about a comparison: its facts, and a table for each workload."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ...record.comparison import DATA_MB, INSTRUCTIONS, Comparison
from ...record.gate import OTHERS, STEAL, Check, Estimate, GateRecord, Side
from ...record.run import RunRecord
from ...record.sample import Metric
from ...verdict import wording

CACHE_STATES = {
    "hot": "in shared buffers",
    "mixed": "half in shared buffers",
    "cached": "in the page cache",
    "cold": "cold",
}
_ALWAYS_SHOWN = ("shared_buffers", "effective_io_concurrency", "data_checksums")


@dataclass(frozen=True)
class Result:
    against: str
    text: str
    ratio: Estimate


@dataclass(frozen=True)
class Row:
    label: str
    figures: list[str]
    results: list[Result]


@dataclass(frozen=True)
class Table:
    gate: GateRecord
    title: str
    heading: list[str]
    rows: list[Row]
    remarks: list[str]


def comparison_of(run: RunRecord) -> Comparison:
    assert run.comparison
    return run.comparison


def tables(run: RunRecord) -> Iterator[Table]:
    """One for each workload. Several builds get one for each cell of settings too."""
    comparison = comparison_of(run)
    for gate in run.gates:
        measured = [name for name, side in gate.sides.items() if side.samples]
        cells: dict[str, list[str]] = {}
        for name in measured:
            cell = comparison.contenders[name].cell if len(comparison.builds) > 1 else ""
            cells.setdefault(cell, []).append(name)
        for number, (cell, names) in enumerate(cells.items() or [("", [])], 1):
            remarks = list(_statement_times(gate, names))
            if number >= len(cells):
                remarks += [*_other_differences(gate, comparison), *gate.notes]
                remarks += [f"not measured: {gate.fault.text}"] if gate.fault else []
            heading, rows = _rows(gate, comparison, names)
            yield Table(gate, _title(gate, comparison, cell, names), heading, rows, remarks)


def builds(run: RunRecord) -> list[tuple[str, str]]:
    return [
        (build.name, f"{build.title}; {build.info}" if build.title else str(build.info))
        for build in comparison_of(run).builds
    ]


def facts(run: RunRecord) -> Iterator[str]:
    comparison, machine = comparison_of(run), run.machine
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


def warnings(run: RunRecord) -> Iterator[str]:
    if not run.finished:
        yield "the run was interrupted"
    if noisy := [gate.noise for gate in run.gates if gate.noisy]:
        busy = max(noise.get(OTHERS, 0) + noise.get(STEAL, 0) for noise in noisy)
        yield (
            f"other programs and guests took {min(busy, 1):.0%} of the CPU; the intervals hold, "
            "but a quiet machine may rank methods otherwise"
        )
    for build in comparison_of(run).builds:
        yield from build.info.warnings()


def _title(gate: GateRecord, comparison: Comparison, cell: str, names: list[str]) -> str:
    traits = []
    if megabytes := gate.parameters.get(DATA_MB):
        traits.append(f"{megabytes:,} MB")
    if cache := gate.parameters.get("cache"):
        traits.append(CACHE_STATES.get(cache, cache))
    if clients := gate.parameters.get("clients"):
        traits.append(f"{clients} clients" if clients != 1 else "1 client")
    if counts := [check.ratio.pairs for check in gate.checks if check.variant in names]:
        fewest, most = min(counts), max(counts)
        rounds = f"{most}" if fewest == most else f"{fewest} to {most}"
        traits.append(f"{rounds} rounds" if most > 1 else "1 round")
    under = ""
    if cell:
        contender = comparison.contenders[names[0]]
        given = [f"{name}={value}" for name, value in contender.settings.items()]
        under = f" under {', '.join([contender.setup, *given])}"
    return f"{gate.name}{under}: {', '.join(traits)}".removesuffix(": ")


def _rows(
    gate: GateRecord, comparison: Comparison, names: list[str]
) -> tuple[list[str], list[Row]]:
    if not names:
        return [], []
    figures = {name: _figures(gate.sides[name], gate.unit) for name in names}
    columns = list(dict.fromkeys(column for found in figures.values() for column in found))

    def described(check: Check) -> Result:
        ratio = check.ratio
        text = wording.change(ratio.value, ratio.low, ratio.high, comparison.precision)
        return Result(_label(comparison, check.against or ""), text, check.ratio)

    rows = [
        Row(
            _label(comparison, name),
            [figures[name].get(column, "") for column in columns],
            [described(check) for check in gate.checks if check.variant == name],
        )
        for name in names
    ]
    axes = ["build"]
    if len(comparison.builds) == 1:
        several = len({gate.sides[name].setup for name in names}) > 1
        axes = [*(["method"] if several else []), *comparison.contenders[names[0]].settings]
    return [", ".join(axes), *columns], rows


def _label(comparison: Comparison, name: str) -> str:
    return comparison.contenders[name].build if len(comparison.builds) > 1 else name


def _figures(side: Side, unit: str) -> dict[str, str]:
    cost = side.cost or math.nan
    figures = {"time": wording.seconds(cost)} if unit == "s" else {unit: wording.figure(1 / cost)}
    metrics = side.medians("metrics")
    if Metric.READS in metrics:
        figures["reads"] = _count(metrics[Metric.READS])
    if side.diagnosis and (instructions := side.diagnosis.counters.get(INSTRUCTIONS)):
        figures["instr."] = _count(instructions)
    return figures


def _count(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M")):
        if value >= size:
            return f"{value / size:#.4g}{suffix}"
    return f"{value:,.0f}"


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
