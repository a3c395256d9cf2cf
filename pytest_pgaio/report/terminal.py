"""The summary at the end of a pytest run."""

import math
import re
from collections.abc import Iterator, Sequence

from ..record.gate import GateRecord
from ..record.run import RunRecord
from ..verdict.policy import EXIT_TOO_LITTLE, conclude
from . import explain, table, threshold, verdict

STYLES = {"fail": "red", "error": "red", "inconclusive": "yellow"}
# With these, a green run's ending fits a screen.
ROWS, NOTES, ACCOUNTS = 8, 5, 3

Line = tuple[str, str]
"""A line, and the name of its style."""


def summary(
    run: RunRecord, closing: Sequence[str] = (), *, verbose: bool = False
) -> Iterator[Line]:
    lines = [*_table(run, verbose), *_remarks(run, verbose), *_accounts(run, verbose)]
    lines += [(line, "") for gate in run.gates for line in gate.kept]
    lines += [(line, "") for line in closing]
    lines.append((verdict.last_line(run), "red" if conclude(run).code else "green"))
    for line, style in lines:
        yield printable(line), style


def printable(text: str) -> str:
    """Names and log lines must not steer a terminal, or pass for a CI runner's commands."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
    return re.sub(r"(?m)^(\s*)::", r"\1: :", text).replace("##[", "# #[")


def _table(run: RunRecord, verbose: bool) -> Iterator[Line]:
    gates = run.gates if verbose else _notable(run.gates)
    rows = [(row, gate) for gate in gates for row in table.rows(gate)]
    heading, *lines = table.aligned([table.HEADING, *(row for row, _ in rows)])
    yield heading, "bold"
    for line, (_, gate) in zip(lines, rows, strict=True):
        yield line, STYLES.get(gate.verdict, "")
    if hidden := len(run.gates) - len(gates):
        yield f"and {hidden} more that passed or were skipped; pytest -v lists them", "light"
    yield from ((line, "light") for line in table.footnotes(row for row, _ in rows))
    yield "", ""


def _notable(gates: list[GateRecord]) -> list[GateRecord]:
    """Those that need attention, then as many as fit of those nearest to their bounds."""

    def nearness(gate: GateRecord) -> float:
        ratios = (check.ratio.value / (check.bound or math.inf) for check in gate.checks)
        return math.inf if gate.verdict in STYLES else max(ratios, default=-1)

    room, chosen = ROWS, set()
    for gate in sorted(gates, key=nearness, reverse=True):
        if room > 0 or gate.verdict in STYLES:
            room -= len(table.rows(gate))
            chosen.add(gate.name)
    return [gate for gate in gates if gate.name in chosen]


def _remarks(run: RunRecord, verbose: bool) -> Iterator[Line]:
    for gate in run.gates if verbose else ():
        if details := table.details(gate):
            yield f"{gate.name}: {'; '.join(details)}", "light"
    yield from ((line, "") for line in threshold.of_run(run))
    notes = table.notes(run)
    if len(notes) > NOTES and not verbose:
        notes[NOTES - 1 :] = [f"and {len(notes) - NOTES + 1} more notes; pytest -v lists them"]
    yield from ((line, "") for line in notes)
    yield from ((f"warning: {line}", "yellow") for line in table.warnings(run))


def _accounts(run: RunRecord, verbose: bool) -> Iterator[Line]:
    """pytest has shown the failures. Inconclusive gates are explained if they cost the green."""
    conclusion = conclude(run)
    unclear = [gate.name for gate in run.gates if gate.verdict == "inconclusive"]
    unclear.sort(key=lambda name: name not in conclusion.gates)
    explained = unclear[:ACCOUNTS] if conclusion.code == EXIT_TOO_LITTLE else []
    for gate in run.gates:
        if gate.verdict == "inconclusive" and (verbose or gate.name in explained):
            yield from ((line, "yellow") for line in explain.failure(gate))
        elif gate.verdict == "inconclusive" and not conclusion.code and _is_told_by_its_row(gate):
            continue
        elif gate.verdict in STYLES:
            yield f"{gate.name}: {gate.message}".splitlines()[0], STYLES[gate.verdict]


def _is_told_by_its_row(gate: GateRecord) -> bool:
    plain = all(reason.code == "found" for reason in gate.reasons)
    return bool(gate.checks) and plain and not gate.fault
