"""Decisions in words: a gate's message, and a run's last line."""

from collections.abc import Iterator, Sequence

from ..record.gate import Reason
from ..record.run import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude

ORDER = ("fail", "error", "inconclusive", "pass", "skipped")

_REASONS = {
    "found": "{text}",
    "accepted": "accepted: {text}, because: {detail}",
    "busy": "{text}, but the machine was too busy to be held to {detail}",
    "outdated": "{text}, not judged: that ratio also timed a new server's page faults, "
    "so record it again",
    "elsewhere": "{text}, which is twice the worst that is stored for any testbed; "
    "check it with --pgaio-reference, or record this machine's own baselines",
    "recorded": "recorded {text}",
    "unjudged": "{text}, not judged: {detail}",
    "strict": "--pgaio-strict fails it: {text}",
}
_CAUSES = {
    "failed": "FAIL: a gate failed",
    "errored": "FAIL: a gate could not be measured",
    "other failures": "FAIL: a test that is not a gate failed or could not be collected",
    "unfinished": "UNDECIDED: the run did not finish",
    "nothing decided": "UNDECIDED: too little was learned: no gate was decided",
    "no reference": "UNDECIDED: too little was learned: the reference build was not measured",
    "missed": "UNDECIDED: too little was learned: a comparison was not made for {gates}",
    "nothing timed": "UNDECIDED: too little was learned: no timed gate was judged",
    "over bound": "UNDECIDED: too little was learned: inconclusive and over the bound: {gates}",
    "many inconclusive": "UNDECIDED: too little was learned: {count} gates were inconclusive",
    "left to the merge": "SHARD: too little was learned here alone; pgaio merge gives the verdict",
    "recorded": "RECORDED: measured for the baselines, and not judged against the old ones",
    "passed": "PASS: no regression found",
}


def message(reasons: Sequence[Reason]) -> str:
    """The command that records baselines is left to the run's warnings, which give it once."""
    texts = (_REASONS[r.code].format(text=r.text, detail=r.detail) for r in reasons)
    parts = (text.partition(wording.RECORD_WITH)[0].strip(", :") for text in texts)
    return "; ".join(dict.fromkeys(filter(None, parts)))


def last_line(run: RunRecord) -> str:
    conclusion, counts = conclude(run), run.counts()
    cause = _CAUSES[conclusion.cause].format(
        gates=some(conclusion.gates), count=len(conclusion.gates)
    )
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if counts[verdict])
    line = f"{cause} ({tally or 'no gates'})"
    if gained := [gate.name for gate in run.gates if any(check.gain for check in gate.checks)]:
        line += f"; faster than the reference: {some(gained)}"
    if not conclusion.code and (unchecked := list(_unchecked(run))):
        return f"{line}; not checked: {'; '.join(unchecked)}"
    return line


def some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more gates"


def _unchecked(run: RunRecord) -> Iterator[str]:
    yield from run.unavailable
    causes: dict[str, list[str]] = {}
    for gate in run.gates:
        if gate.verdict == "inconclusive":
            causes.setdefault("inconclusive", []).append(gate.name)
        elif gate.verdict == "skipped" and gate.gate_id.setup not in run.unavailable:
            cause = gate.message if gate.fault else "no usable baseline"
            if gate.counted and gate.counted.other:
                cause = "counted with another toolchain"
            causes.setdefault(_brief(cause), []).append(gate.name)
    for cause, names in causes.items():
        yield f"{names[0] if len(names) == 1 else f'{len(names)} gates'} ({cause})"
    if not (run.references or run.updating or run.servers or run.absolute):
        yield "a slowdown of every method alike (no reference build)"


def _brief(cause: str) -> str:
    """Without the remedy, which the notes above the last line give."""
    return cause.splitlines()[0].partition("; ")[0][:100] if cause else "skipped"
