"""The comment on a pull request. Its code wrote the record, so all text from that is escaped."""

from ..record.gate import GateRecord
from ..record.run_record import RunRecord
from ..verdict.policy import conclude
from ..verdict.wording import change_sentence
from . import facts, gate_table, verdict
from .markdown import escape

MARK = "<!-- pytest-pgaio -->"
MOST_GATES = 8
LONGEST_LINE = 300


def render(run: RunRecord | None, commit: str, url: str) -> str:
    headline = verdict.verdict_line(run) if run else "FAIL: nothing was measured"
    changes = _changes(run) if run else []
    lines = [MARK, f"**pytest-pgaio: {_short(headline)}**", ""]
    lines += [f"- {_short(change)}" for change in changes[:MOST_GATES]]
    if len(changes) > MOST_GATES:
        lines.append(f"- and {len(changes) - MOST_GATES} more")
    if run and (unchecked := facts.not_checked(run)):
        lines += ["", _short(f"Not checked: {'; '.join(unchecked)}")]
    return "\n".join([*lines, "", f"Measured at {commit}. [The whole report]({url})"])


def has_news(run: RunRecord | None) -> bool:
    return not run or conclude(run).code != 0 or bool(_changes(run))


def _changes(run: RunRecord) -> list[str]:
    said = ((gate.name, _change(gate)) for gate in gate_table.worst_first(run.gates))
    return [f"{name}: {text}" for name, text in said if text]


def _change(gate: GateRecord) -> str:
    if gate.accepted or gate.verdict in ("fail", "error"):
        return gate.message.partition("\n")[0] or gate.verdict
    changes = gate.counted.changes if gate.counted else []
    return "; ".join(change_sentence(change) for change in changes if change.reported)


def _short(text: str) -> str:
    return escape(text if len(text) <= LONGEST_LINE else f"{text[:LONGEST_LINE]}...")
