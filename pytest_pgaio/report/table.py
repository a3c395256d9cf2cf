"""The summary table and the facts around it, which every format shows."""

from collections.abc import Iterable, Sequence

from ..kinds import kind_of
from ..kinds.base import Row
from ..record.gate import GateRecord
from ..record.run import RunRecord
from ..verdict import wording
from .verdict import ORDER, some

HEADING = Row("gate", "subject", "against", "cost ratio (interval)", "bound", "pairs", "verdict")


def header(run: RunRecord) -> list[str]:
    machine = run.machine
    lines = [f"server {label}: {text}" for label, text in run.servers.items()]
    lines += [f"{'client' if run.servers else 'under test'}: {run.subject}"]
    lines += [f"reference: {build}" for build in run.references]
    lines += [f"testbed: {machine.testbed}; {machine.kernel}; profile {run.profile}"]
    lines += [f"disk with {delay.asked * 1e3:g}ms of latency: {delay}" for delay in run.delays]
    lines += [f"shard {run.shard.index} of {run.shard.count}"] if run.shard else []
    return lines


def warnings(run: RunRecord) -> list[str]:
    """What the reader must know about the whole run. Gates with the same gap share one line."""
    lines = [f"{method} was NOT tested: {cause}" for method, cause in run.unavailable.items()]
    gaps: dict[str, list[str]] = {}
    remedies = set()
    for gate in run.gates:
        for gap in (gap for gap in gate.gaps if gap not in run.notes):
            lack, _, command = gap.partition(wording.RECORD_WITH)
            gaps.setdefault(lack, []).append(gate.name)
            if command:
                remedies.add(f"record the missing baselines with: {command}")
    lines += [*run.notes, *(f"{some(names)}: {gap}" for gap, names in gaps.items())]
    return [*lines, *sorted(remedies)]


def notes(run: RunRecord) -> list[str]:
    grouped: dict[str, list[str]] = {}
    for gate in run.gates:
        remarks = list(gate.notes)
        for ratio in (check.ratio for check in gate.checks if check.gain):
            gain = wording.change(ratio.value, ratio.low, ratio.high, precision=0)
            remarks.append(f"a proven gain: {gain} than the reference")
        if any(reason.code == "accepted" for reason in gate.reasons):
            remarks.append(gate.message)
        if gate.verdict == "skipped" and not gate.sides:
            remarks.append(f"skipped: {gate.message}")
        for note in remarks:
            grouped.setdefault(note, []).append(gate.name)
    return [f"{some(names)}: {note}" for note, names in grouped.items()]


def worst_first(run: RunRecord) -> list[GateRecord]:
    return sorted(run.gates, key=lambda gate: ORDER.index(gate.verdict))


def rows(gate: GateRecord) -> list[Row]:
    return kind_of(gate).rows(gate)


def footnotes(shown: Iterable[Row]) -> list[str]:
    return [f"* {wording.MEDIANS_DIFFER}"] if any(row.ratio.endswith("*") for row in shown) else []


def details(gate: GateRecord) -> list[str]:
    return kind_of(gate).details(gate)


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
