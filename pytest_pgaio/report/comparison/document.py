"""The whole report: a headline, a table for each workload, and the facts behind them."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from ...record.comparison import Comparison
from ...record.gate import GateRecord
from ...record.run_record import RunRecord
from ...verdict import wording
from ..document import Code, Document, Heading, Items, Paragraph
from . import cell, grid
from .results import cell_of, results, title

_ALWAYS_SHOWN = ("shared_buffers", "effective_io_concurrency", "data_checksums")


def document(run: RunRecord) -> Document:
    comparison = run.comparison
    assert comparison
    workloads: dict[str, list[GateRecord]] = defaultdict(list)
    for gate in run.gates:
        workloads[cell_of(gate, comparison).workload].append(gate)
    blocks = grid.headline(run.gates, comparison) if len(workloads) < len(run.gates) else []
    for name, gates in workloads.items():
        if len(gates) > 1:
            blocks += grid.blocks(name, gates, comparison)
        else:
            blocks += [Heading(title(gates[0].name, gates)), *cell.blocks(gates[0], comparison)]
        blocks.append(Items([*_remarks(gates, comparison)]))
    builds = [
        f"{build.name}: {'; '.join(filter(None, [build.title, str(build.info)]))}"
        for build in comparison.builds
    ]
    return [
        *blocks,
        Heading("This comparison"),
        Items(builds, "Builds"),
        Items([*_facts(run, comparison), *(f"note: {note}" for note in run.notes)], style="faint"),
        *(Paragraph(f"warning: {line}", "warning") for line in _warnings(run, comparison)),
        Code(run.command, command=True),
    ]


def _remarks(gates: list[GateRecord], comparison: Comparison) -> Iterator[str]:
    """Each is said once, with its cells unless it holds for all."""
    places: dict[str, list[str]] = defaultdict(list)
    for gate in gates:
        said = [*_other_differences(gate, comparison), *_behind(gate), *gate.notes]
        if gate.fault:
            said.append(f"not measured: {gate.fault.text}")
        for text in dict.fromkeys(said):
            places[text].append(cell_of(gate, comparison).place)
    for text, cells in places.items():
        yield text if len(cells) == len(gates) else f"at {'; '.join(cells)}: {text}"


def _behind(gate: GateRecord) -> Iterator[str]:
    """Transactions are due at random, so their number varies by about its square root."""
    if rate := gate.parameters.get("rate"):
        for side in (side for side in gate.sides.values() if side.samples):
            done = statistics.median(sum(s.series) * s.interval for s in side.samples)
            seconds = len(side.samples[0].series) * side.samples[0].interval
            if done < 0.95 * rate * seconds - 3 * (rate * seconds) ** 0.5:
                yield (
                    f"{side.label} reached only {wording.figure(done / seconds)} tps, so its "
                    "latency grows with --duration"
                )


def _other_differences(gate: GateRecord, comparison: Comparison) -> Iterator[str]:
    """Settings that nobody varied, and that differ because the builds' defaults do."""
    said: dict[str, str] = {}
    for result in (each for each in results(gate, comparison) if each.check.kind == "build"):
        ours, theirs = (
            gate.sides[name or ""] for name in (result.check.variant, result.check.against)
        )
        old = {"method": theirs.setup, **theirs.settings}
        for name, value in {"method": ours.setup, **ours.settings}.items():
            if (before := old.get(name, value)) != value:
                text = f"{name} is {before} in {result.theirs}, {value} in {result.ours}"
                said.setdefault(name, text)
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
