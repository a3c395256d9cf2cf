"""The summary table and the facts around it, which every format shows."""

from collections.abc import Sequence
from typing import NamedTuple

from ..measure import wording
from ..measure.counter_checks import READS
from ..measure.record import Check, GateRecord, RunRecord

ORDER = ("fail", "error", "inconclusive", "pass", "skipped")


class Row(NamedTuple):
    gate: str
    subject: str = ""
    against: str = ""
    ratio: str = ""
    bound: str = ""
    pairs: str = ""
    verdict: str = ""


HEADING = Row("gate", "subject", "against", "ratio (interval)", "bound", "pairs", "verdict")


def header(run: RunRecord) -> list[str]:
    machine = run.machine
    lines = [f"server {label}: {text}" for label, text in run.servers.items()]
    lines += [f"{'client' if run.servers else 'under test'}: {run.subject}"]
    lines += [f"reference: {build}" for build in run.references]
    lines += [f"testbed: {machine.testbed}; {machine.kernel}; profile {run.profile}"]
    lines += [f"shard {run.shard.index} of {run.shard.count}"] if run.shard else []
    return lines


def warnings(run: RunRecord) -> list[str]:
    """What the reader must know about the whole run. Gates with the same gap share one line."""
    lines = [f"{method} was NOT tested: {cause}" for method, cause in run.unavailable.items()]
    gaps: dict[str, list[str]] = {}
    for gate in run.gates:
        for gap in (gap for gap in gate.gaps if gap not in run.notes):
            gaps.setdefault(gap, []).append(gate.name)
    return [*lines, *run.notes, *(f"{_some(names)}: {gap}" for gap, names in gaps.items())]


def notes(run: RunRecord) -> list[str]:
    grouped: dict[str, list[str]] = {}
    for gate in run.gates:
        skipped = gate.verdict == "skipped" and not any(s.samples for s in gate.sides.values())
        for note in (*gate.notes, *[f"skipped: {gate.message}"] * skipped):
            grouped.setdefault(note, []).append(gate.name)
    return [f"{_some(names)}: {note}" for note, names in grouped.items()]


def verdict_line(run: RunRecord) -> str:
    code, reason = run.conclusion()
    counts = run.counts()
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if counts[verdict])
    word = {0: "PASS", 1: "FAIL"}.get(code, "UNDECIDED")
    return f"{word}: {reason} ({tally or 'no gates'})"


def worst_first(run: RunRecord) -> list[GateRecord]:
    return sorted(run.gates, key=lambda gate: ORDER.index(gate.verdict))


def comparisons(gate: GateRecord) -> list[Check]:
    """One check for each other side: of two bounds on one ratio, the fixed one unless it is the
    stored one that decided."""
    chosen: dict[str | None, Check] = {}
    for check in gate.checks:
        held = chosen.setdefault(check.against, check)
        if held.outcome != gate.verdict and (check.outcome == gate.verdict or not held.outcome):
            chosen[check.against] = check if check.outcome else held
    return list(chosen.values())


def rows(gate: GateRecord) -> list[Row]:
    subject = gate.sides.get("subject")
    if subject and subject.samples and gate.kind == "counter":
        reads = subject.medians("metrics").get(READS, 0)
        source = "reference" if "reference" in gate.sides else "stored"
        expected = next(
            (f"{source} {c.expected:,.0f}" for c in gate.counters if c.name == READS), ""
        )
        return [Row(gate.name, f"{reads:,.0f} reads", expected, verdict=gate.verdict)]
    ours = wording.amount(subject.cost, gate.unit) if subject else ""
    made: list[Row] = []
    for check in comparisons(gate):
        stored = gate.stored_cost.value if gate.stored_cost else None
        theirs = gate.sides[check.against].cost if check.against else stored
        bound = f"{check.bound:.2f}x" if check.bound else ""
        made.append(
            Row(
                "" if made else gate.name,
                "" if made else ours,
                f"{wording.other_side(gate, check)} {wording.amount(theirs, gate.unit)}",
                f"{check.ratio.value:.2f}x ({wording.interval(check.ratio)})",
                f"({bound})" if bound and not check.outcome else bound,
                str(check.ratio.pairs),
                "" if made else gate.verdict,
            )
        )
    return made or [Row(gate.name, ours, verdict=gate.verdict)]


def details(gate: GateRecord) -> list[str]:
    """Figures that are reported and not judged."""
    lines = []
    if gate.kind != "counter" and (subject := gate.sides.get("subject")):
        metrics = subject.medians("metrics")
        shown = [f"{name} {wording.seconds(s)}" for name, s in subject.medians("phases").items()]
        shown = shown if gate.unit == "s" else []
        for name, value in metrics.items():
            if name.startswith("latency"):
                shown.append(f"{name.removesuffix(', ms')} {wording.seconds(value / 1e3)}")
            elif name.startswith("hit ratio of pgbench_acc") or (
                name.startswith("hit ratio") and gate.parameters.get("workload") == "FullScan"
            ):
                shown.append(f"{name} {value:.0%}")
        lines += [", ".join(shown)] if shown else []
    stored = [f"{gate.stored_ratio.value:.2f}x"] if gate.stored_ratio else []
    stored += [wording.amount(gate.stored_cost.value, gate.unit)] if gate.stored_cost else []
    stored += [f"{ratio.value:.2f}x on {name}" for name, ratio in gate.stored_elsewhere.items()]
    return lines + ([f"stored: {', '.join(stored)}"] if stored and gate.sides else [])


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more gates"
