"""GitHub Actions' workflow commands: an annotation for each failed gate."""

from ..record.run_record import RunRecord
from ..verdict.policy import conclude
from . import explain, facts, verdict

_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY = _MESSAGE | {":": "%3A", ",": "%2C"}


def render(run: RunRecord) -> str:
    lines = [annotation("warning", "pytest-pgaio", text) for text in facts.warnings(run)]
    for gate in run.gates:
        if gate.verdict in ("fail", "error"):
            lines.append(annotation("error", gate.name, "\n".join(explain.failure(gate))))
    if conclude(run).code > 1:
        lines.append(annotation("error", "pytest-pgaio", verdict.verdict_line(run)))
    return "".join(lines)


def annotation(level: str, title: str, message: str) -> str:
    title = title.translate(str.maketrans(_PROPERTY))
    return f"::{level} title={title}::{message.translate(str.maketrans(_MESSAGE))}\n"
