"""The facts around a run's gates: what was measured, what was not, and what is worth knowing."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from ..record.gate import SUBJECT, GateRecord
from ..record.patch import Series
from ..record.run_record import RunRecord
from ..verdict import wording
from .patch import not_compiled

MOST_NAMED = 12
_BOUNDS = {
    "--pgaio-bound": "fixed bound",
    "--pgaio-build-bound": "bound against the reference",
    "--pgaio-stored-bound": "bound against the baseline",
}


def header(run: RunRecord) -> list[str]:
    machine = run.machine
    lines = [f"server {label}: {text}" for label, text in run.servers.items()]
    lines += [f"{'client' if run.servers else 'under test'}: {run.subject}"]
    lines += [f"reference: {build}" for build in run.references]
    lines += [series_line(run.series)] if run.series else []
    lines += [f"testbed: {machine.testbed}; {machine.kernel}; profile {run.profile}"]
    lines += [f"disk with {delay.asked * 1e3:g}ms of latency: {delay}" for delay in run.delays]
    for flag, what in _BOUNDS.items():
        for pattern, bound in run.bounds(flag).items():
            lines.append(f"moved {what}: {pattern} to {bound:g}x ({bound - 1:+.1%})")
    if run.shard:
        lines.append(f"shard {run.shard.index} of {run.shard.count}")
    return lines


def series_line(series: Series) -> str:
    base = f"commit {series.base[:10]} ({series.chosen_by}), " if series.base else ""
    patches = "patch" if len(series.patches) == 1 else f"{len(series.patches)} patches"
    return f'base of the {patches}: {base}"{series.base_title}"'


def settings(run: RunRecord, gate: GateRecord) -> dict[str, str]:
    """Those that its server had off PostgreSQL's defaults."""
    ours = gate.sides[SUBJECT].settings if SUBJECT in gate.sides else {}
    return {n: ours[n] for n in sorted(ours) if f"{n}={ours[n]}" not in run.default_settings}


def usual_settings(run: RunRecord) -> dict[str, str]:
    """Those that were off their defaults for every gate, each with its most common value."""
    measured = (gate for gate in run.gates if SUBJECT in gate.sides)
    each = [settings(run, gate) for gate in measured if gate.sides[SUBJECT].settings]
    shared = (name for name in (each[0] if each else ()) if all(name in one for one in each))
    return {name: statistics.mode(one[name] for one in each) for name in shared}


def warnings(run: RunRecord) -> list[str]:
    """What the reader must know about the whole run."""
    return [*_unavailable(run), *run.notes, *_gaps(run)]


def not_checked(run: RunRecord, most_named: int = MOST_NAMED) -> list[str]:
    lines = _unavailable(run)
    lines += [f"{what}: {cause}" for what, cause in run.left_out.items()]
    lines += not_compiled(run.patch) if run.patch else []
    causes = [(gate.name, cause) for gate in run.gates if (cause := _undecided(run, gate))]
    lines += grouped(causes, most_named)
    if not (run.references or run.updating or run.servers or run.absolute):
        lines.append("a slowdown of every method alike: there is no reference build")
    return [*lines, *_gaps(run)]


def recording_commands(run: RunRecord) -> list[str]:
    """Those that would store the baselines which its gates lacked."""
    gaps = (gap for gate in run.gates for gap in (*gate.gaps, *gate.blocking_gaps))
    return sorted({gap.partition(wording.RECORD_WITH)[2] for gap in gaps} - {""})


def notes(run: RunRecord) -> list[str]:
    """Acceptances and gains come first, since a short report shows only a few."""
    gates = run.gates
    said = [(gate.name, gate.message) for gate in gates if gate.accepted]
    said += [(gate.name, gain) for gate in gates for gain in _timed_gains(gate)]
    said += [(gate.name, note) for gate in gates for note in gate.notes]
    return grouped(said)


def grouped(said: Iterable[tuple[str, str]], most: int = 3) -> list[str]:
    """Gates of which the same is said share one line."""
    names: dict[str, list[str]] = {}
    for name, text in said:
        names.setdefault(text, []).append(name)
    return [f"{some(gates, most)}: {text}" for text, gates in names.items()]


def some(names: Sequence[str], most: int = 3) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{names[0]} and {counted(len(names) - 1, 'more gate')}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def _unavailable(run: RunRecord) -> list[str]:
    return [f"{method} was NOT tested: {cause}" for method, cause in run.unavailable.items()]


def _undecided(run: RunRecord, gate: GateRecord) -> str:
    """Empty also where a gap or an unavailable method gives the cause."""
    cause = first_line(gate.fault.text) if gate.fault else ""
    if gate.verdict == "inconclusive":
        return f"inconclusive: {cause}" if cause else "inconclusive"
    if gate.verdict != "skipped" or gate.gate_id.setup in run.unavailable:
        return ""
    if cause in run.left_out.values():
        return ""
    if any(cause in gap for gap in gate.gaps if gap not in run.notes):
        return ""
    return f"skipped: {cause or 'nothing to judge it by'}"


def _gaps(run: RunRecord) -> list[str]:
    gaps = []
    for gate in run.gates:
        for gap in dict.fromkeys([*gate.gaps, *gate.blocking_gaps]):
            if gap not in run.notes:
                gaps.append((gate.name, gap.partition(wording.RECORD_WITH)[0]))
    return grouped(gaps)


def _timed_gains(gate: GateRecord) -> Iterator[str]:
    for ratio in (check.ratio for check in gate.checks if check.gain):
        gain = wording.speed_change(ratio.value, ratio.low, ratio.high, precision=0)
        yield f"a proven gain: {gain} than the reference"
