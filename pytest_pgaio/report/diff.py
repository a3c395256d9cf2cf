"""The document of `pgaio diff`."""

from ..history.diff import Diff
from ..record.gate import GateRecord
from . import explain, facts, gate_table, verdict
from .document import Document, Items, Row, Table


def document(diff: Diff) -> Document:
    runs = (("old", diff.old), ("new", diff.judged))
    rows = [
        Row(
            [gate.name, gate_table.word(gate), _figures(gate)], verdict.STYLES.get(gate.verdict, "")
        )
        for gate in gate_table.worst_first(diff.judged.gates)
    ]
    return [
        Items(
            [f"{age}: {run.subject} on {run.machine.testbed}, {run.started}" for age, run in runs]
        ),
        Table(["gate", "verdict", "old -> new"], rows),
        *explain.accept_lines(diff.judged.gates),
    ]


def verdict_line(diff: Diff) -> str:
    skipped = (gate for gate in diff.judged.gates if gate.verdict == "skipped")
    unchecked = facts.grouped((gate.name, gate.fault.text) for gate in skipped if gate.fault)
    line = verdict.verdict_line(diff.judged)
    return f"{line}; not checked: {'; '.join(unchecked)}" if unchecked else line


def _figures(gate: GateRecord) -> str:
    """What decided comes first."""
    parts = [facts.first_line(gate.message)] if gate.verdict != "skipped" else []
    parts += gate.notes
    parts += [f"{finding.text} (not judged)" for finding in gate.findings if not finding.outcome]
    if gate.verdict == "skipped" and gate.fault:
        parts.append(gate.fault.text)
    return "; ".join(filter(None, parts))
