"""Plain text at 72 columns, for pgsql-hackers."""

from ..kinds.timed.describe import comparisons
from ..record.gate import GateRecord
from ..record.run import RunRecord
from ..verdict import wording
from . import advice, explain, table, threshold, verdict
from .mail import pasteable, wrap
from .terminal import printable


def render(run: RunRecord) -> str:
    lines = [verdict.last_line(run), "", *table.header(run)]
    lines += [f"warning: {line}" for line in table.warnings(run)]
    lines += ["", "Ratios are cost over the other side's cost; below 1 is faster.", ""]
    for gate in table.worst_first(run):
        if gate.verdict != "skipped" or gate.checks:
            lines += _gate(gate)
    for section in ([*threshold.of_run(run), *table.notes(run)], advice.section(run)):
        lines += ["", *section] if section else []
    lines += ["", "To reproduce, with pytest-pgaio installed:", ""]
    wrapped = [part for line in lines for part in wrap(line)]
    return "\n".join([*wrapped, *pasteable(printable(run.command)), ""])


def _gate(gate: GateRecord) -> list[str]:
    first = table.rows(gate)[0]
    lines = [f"{gate.verdict}: {gate.name}  {first.subject}"]
    lines += [f"    {wording.check_sentence(gate, check)}" for check in comparisons(gate)]
    qualified = any(reason.code not in ("found", "recorded") for reason in gate.reasons)
    if gate.message and (not gate.checks or gate.fault or qualified):
        lines.append(f"    {gate.message}")
    if why := explain.explain(gate):
        rows = table.aligned(why.rows)
        lines += [f"    {line}" for line in (why.lead, *rows, *why.remarks) if line]
    return lines
