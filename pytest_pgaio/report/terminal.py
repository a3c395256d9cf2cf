"""The summary at the end of a pytest run."""

from collections.abc import Iterator, Sequence

from ..record.gate import GateRecord
from ..record.run_record import RunRecord
from ..verdict.policy import EXIT_TOO_LITTLE, conclude
from . import explain, facts, gate_table, sides, text, threshold, verdict
from .document import Block, Code, Details, Document, Items, Paragraph
from .run_report import first_notes

MARKUP = {"": "", "good": "green", "bad": "red", "warning": "yellow", "faint": "light"}
"""pytest's name for each style."""
# With these, a green run's ending fits a screen.
ROWS, NOTES, ACCOUNTS = 6, 4, 3


def summary(
    run: RunRecord, closing: Sequence[str] = (), *, verbose: bool = False, width: int = 80
) -> Iterator[tuple[str, str]]:
    """Each line with its markup. The verdict is never wrapped, so that a search finds all of it."""
    kept = [line for gate in run.gates for line in gate.kept]
    blocks = [*_gates(run, verbose), *_failures(run), *_undecided(run, verbose)]
    lines = list(text.lines([*blocks, Code("\n".join([*kept, *closing]))], width))
    if lines:
        lines.append(("", ""))
    lines.append((text.printable(verdict.verdict_line(run)), verdict.style_of(conclude(run).code)))
    lines += text.lines(verdict.after_verdict(run), width)
    return ((line, MARKUP[style]) for line, style in lines)


def _gates(run: RunRecord, verbose: bool) -> Iterator[Block]:
    gates = gate_table.notable(
        run.gates, ROWS, lambda gate: verbose or gate.verdict in verdict.STYLES
    )
    yield from gate_table.table(gates)
    if hidden := len(run.gates) - len(gates):
        more = f"and {hidden} more that passed or were skipped; pytest -v lists them"
        yield Paragraph(more, "faint")
    if verbose:
        said = ((gate.name, "; ".join(sides.details(gate))) for gate in gates)
        yield Items([f"{name}: {details}" for name, details in said if details], style="faint")
    yield from threshold.of_run(run)
    yield Items(facts.notes(run) if verbose else first_notes(run, NOTES, "pytest -v lists them"))
    yield Items([f"warning: {note}" for note in run.notes], style="warning")


def _failures(run: RunRecord) -> Iterator[Block]:
    """pytest has shown their accounts."""
    for gates in explain.by_cause(g for g in run.gates if g.verdict in ("fail", "error")):
        first, *others = gates
        blocks = explain.accept_lines(gates)
        if others:
            names = facts.some([gate.name for gate in others])
            blocks.insert(0, Paragraph(f"with the same cause: {names}"))
        yield Details(_headline(first), blocks, "bad", open=True)


def _undecided(run: RunRecord, verbose: bool) -> Iterator[Block]:
    """Inconclusive gates are explained if they cost the green."""
    conclusion = conclude(run)
    gates = [gate for gate in run.gates if gate.verdict == "inconclusive"]
    gates.sort(key=lambda gate: gate.name not in conclusion.gates)
    explained = ACCOUNTS if conclusion.code == EXIT_TOO_LITTLE else 0
    for number, gate in enumerate(gates):
        if verbose or number < explained:
            blocks: Document = [*explain.account(gate), Code(f"rerun: {gate.rerun}")]
            yield Details(_headline(gate), blocks, "warning", open=True)
        elif not (gate.fault or _is_told_by_its_row(gate)):
            yield Paragraph(_headline(gate), "warning")


def _headline(gate: GateRecord) -> str:
    return f"{gate.name}: {facts.first_line(gate.message)}"


def _is_told_by_its_row(gate: GateRecord) -> bool:
    return bool(gate.checks) and all(reason.code == "found" for reason in gate.reasons)
