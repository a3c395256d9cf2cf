"""The documents of a run: a job summary, and a page with more."""

from collections.abc import Iterator, Sequence

from ..record.gate import GateRecord
from ..record.patch import Patch
from ..record.run_record import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude
from . import advice, charts, explain, facts, flame, gate_table, sides, threshold, verdict
from .document import (
    Block,
    Code,
    Details,
    Document,
    Figures,
    Heading,
    Items,
    Listing,
    Paragraph,
    Row,
    Style,
    Table,
)
from .patch import patch_sentence

ALIKE = 5
"""So many failures are described beside the one whose cause they share."""

_MARKS: dict[str, tuple[str, Style]] = {
    "context": (" ", ""),
    "gap": (" ", "faint"),
    "removed": ("-", "faint"),
    "ran": ("+", "good"),
    "not run": ("+", "bad"),
    "not compiled": ("+", "warning"),
}


def job_summary(run: RunRecord) -> Document:
    gates = gate_table.worst_first(run.gates)
    blocks = [*_opening(run), *_accounts(gates), Items(facts.notes(run), "Notes")]
    if gates:
        blocks += [Heading("All gates"), *gate_table.table(gates)]
    return [*blocks, *threshold.of_run(run), *advice.section(run)]


def page(run: RunRecord) -> Document:
    gates = gate_table.worst_first(run.gates)
    quiet = [gate for gate in gates if gate.exact and gate.verdict not in verdict.STYLES]
    names = {gate.name for gate in quiet}
    blocks = [*_opening(run), *gate_table.table(gate for gate in gates if gate.name not in names)]
    if any(gate.checks for gate in gates):
        legend = "A dot is a ratio of costs, a line its interval and a bar its bound."
        blocks.append(Paragraph(f"{legend} Below 1 is faster. Grey is not judged.", "faint"))
    if quiet:
        title = f"{facts.counted(len(quiet), 'exact gate')} that passed or had no verdict"
        blocks.append(Details(title, gate_table.table(quiet)))
    blocks += [*_accounts(gates), Items(facts.notes(run), "Notes")]
    blocks += patch_blocks(run.patch) if run.patch else []
    blocks += [*advice.section(run), *charts.sections(run), *threshold.of_run(run)]
    told = {block.name for block in blocks if isinstance(block, Details)}
    if others := [gate for gate in gates if gate.name not in told]:
        blocks += [Heading("The other gates"), *map(_folded, others)]
    when = f"Started {run.started}; took {run.seconds:,.0f} s."
    return [*blocks, Heading("This run"), Paragraph(when, "faint"), Code(run.command)]


def first_notes(run: RunRecord, most: int, where: str) -> list[str]:
    notes = facts.notes(run)
    if len(notes) > most:
        notes[most - 1 :] = [f"and {len(notes) - most + 1} more notes; {where}"]
    return notes


def _opening(run: RunRecord) -> Document:
    return [
        Heading(verdict.verdict_line(run), verdict.style_of(conclude(run).code), top=True),
        *verdict.after_verdict(run),
        *(Paragraph(f"warning: {note}", "warning") for note in run.notes),
        Items(facts.header(run), style="faint"),
    ]


def _accounts(gates: Sequence[GateRecord]) -> Document:
    unhappy = gate_table.worst_first(gate for gate in gates if gate.verdict in verdict.STYLES)
    groups = explain.by_cause(unhappy)
    return [Heading("What did not pass, and why"), *map(_account, groups)] if groups else []


def _account(gates: list[GateRecord]) -> Details:
    first, *others = gates
    message, _, log = first.message.partition("\n")
    alike = [f"{gate.name}: {facts.first_line(gate.message)}" for gate in others[:ALIKE]]
    if rest := others[ALIKE:]:
        alike.append(f"and {facts.counted(len(rest), 'more gate')}")
    blocks = [
        Paragraph(message),
        Code(log),
        *explain.account(first),
        *_figures(first),
        Items(alike, f"With the same cause, {explain.cause(first)}"),
        *explain.accept_lines(gates),
        Code(first.rerun, command=True),
    ]
    style = verdict.STYLES[first.verdict]
    return Details(f"{first.verdict}: {first.name}", blocks, style, open=True, name=first.name)


def _folded(gate: GateRecord) -> Details:
    checks = [
        f"{wording.check_sentence(gate, check)}: {check.outcome or 'not judged'}"
        for check in gate.checks
    ]
    blocks: Document = [Items([*checks, *sides.details(gate), *gate.notes])]
    if gate.exact and gate.counted:
        blocks.append(explain.counts_table(gate, gate.counted))
    summary = f"{gate.verdict}: {gate.name}: {facts.first_line(gate.message)}".removesuffix(": ")
    blocks += [*_figures(gate), Code(gate.rerun)]
    return Details(summary, blocks, verdict.STYLES.get(gate.verdict, ""), name=gate.name)


def _figures(gate: GateRecord) -> Document:
    return [Figures(charts.samples(gate)), Figures(flame.flame_graph(gate.counted), wide=True)]


def patch_blocks(patch: Patch) -> Iterator[Block]:
    yield Heading("The patch")
    yield Paragraph(patch_sentence(patch))
    rows = [Row([one.function, one.file, f"{one.lines or ''}"]) for one in patch.not_run]
    yield Table(["not run", "file", "lines"], rows)
    for file, lines in patch.diff.items():
        rows = []
        for line in lines:
            sign, style = _MARKS.get(line.state, ("+", "faint"))
            cost = f"{line.instructions:,}" if line.instructions else ""
            state = line.state if sign == "+" else ""
            rows.append(Row([f"{line.number or ''}", state, cost, f"{sign} {line.text}"], style))
        yield Listing(file, Table(["line", "", "instructions", ""], rows))
