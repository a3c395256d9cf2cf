"""A run's conclusion in words: its verdict line, and what to do next."""

from collections.abc import Iterator

from ..record.gate import Finding
from ..record.run_record import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude
from . import facts
from .document import Code, Document, Items, Paragraph, Style
from .patch import by_patch, new_settings, patch_sentence, patch_steps, settings_tables

ORDER = ("fail", "error", "inconclusive", "pass", "skipped")
STYLES: dict[str, Style] = {"fail": "bad", "error": "bad", "inconclusive": "warning"}

_CAUSES = {
    "failed": "FAIL: {gates} failed",
    "errored": "FAIL: {gates} could not be measured",
    "other failures": "FAIL: a test that is not a gate failed or could not be collected",
    "unfinished": "UNDECIDED: the run did not finish",
    "nothing decided": "UNDECIDED: no gate was decided",
    "no reference": "UNDECIDED: the reference build was not measured",
    "blocking gaps": "UNDECIDED: a comparison was not made for {gates}",
    "same code": "UNDECIDED: both sides have the same code, so no patch was judged",
    "patch unknown": "UNDECIDED: what the patch changes is unknown",
    "patch not run": "UNDECIDED: no gate ran the storage code that the patch changes",
    "nothing timed": "UNDECIDED: no timed gate was judged",
    "over bound": "UNDECIDED: inconclusive and over the bound: {gates}",
    "many inconclusive": "UNDECIDED: {count} gates were inconclusive",
    "left to the merge": "SHARD: too little was learned here alone; pgaio merge gives the verdict",
    "recorded": "RECORDED: measured for the baselines, and not judged against the old ones",
    "passed": "PASS: no regression found",
}


def verdict_line(run: RunRecord) -> str:
    conclusion, counts = conclude(run), run.counts()
    gates = conclusion.gates
    cause = _CAUSES[conclusion.cause].format(gates=facts.some(gates, 1), count=len(gates))
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if counts[verdict])
    return "; ".join([f"{cause} ({tally or 'no gates'})", *_news(run)])


def style_of(code: int) -> Style:
    if code:
        return "bad" if code == 1 else "warning"
    return "good"


def after_verdict(run: RunRecord, most_named: int = facts.MOST_NAMED) -> Document:
    """What to do next, and all that was not checked."""
    steps = [Paragraph(step, "warning") for step in _next_steps(run)]
    blocks: Document = [
        *steps,
        Items(by_patch(run.gates), "Which patch moved what"),
        Items(new_settings(run.patch) if run.patch else [], "The patch adds these settings"),
        *(settings_tables(run.patch, run.gates) if run.patch else []),
        Items(facts.not_checked(run, most_named), "Not checked", "warning"),
    ]
    if commands := facts.recording_commands(run):
        blocks += [Paragraph("Record the missing baselines with:"), Code("\n".join(commands))]
    return blocks


def _news(run: RunRecord) -> Iterator[str]:
    if not run.finished and conclude(run).cause != "unfinished":
        yield "the run did not finish"
    if accepted := [gate.name for gate in run.gates if gate.accepted]:
        yield f"accepted: {facts.some(accepted)}"
    if needless := _needlessly_accepted(run):
        yield f"acceptance no longer needed: {facts.some(needless)}"
    exact = [gate for gate in run.gates if gate.exact]
    at_times = [(g.name, f.text) for g in exact for f in g.findings if _is_over_at_times(f)]
    if at_times:
        names = list(dict.fromkeys(name for name, _ in at_times))
        yield f"over the bound in some runs: {facts.some(names, 1)} ({at_times[0][1]})"
    if faster := [gate.name for gate in run.gates if any(check.gain for check in gate.checks)]:
        yield f"faster than the reference: {facts.some(faster, 1)}"
    passed = (gate.counted for gate in exact if gate.verdict == "pass" and not gate.accepted)
    if moved := sum(any(c.reported for c in counted.changes) for counted in passed if counted):
        yield f"counts changed in {facts.counted(moved, 'gate')}"
    if spared := sum(gate.spared for gate in run.gates):
        yield f"timed briefly, as they run no changed code: {facts.counted(spared, 'gate')}"
    if run.patch:
        yield patch_sentence(run.patch)


def _is_over_at_times(finding: Finding) -> bool:
    return finding.outcome == "pass" and finding.over_bound


def _needlessly_accepted(run: RunRecord) -> list[str]:
    """One acceptance may name many gates, of any shard, and is needed if one of them needs it."""
    gates = [gate for gate in run.gates if gate.acceptance and gate.verdict != "skipped"]
    needed = [gate.acceptance for gate in gates if gate.accepted or gate.verdict != "pass"]
    if run.shard or run.updating or not run.finished:
        return []
    return [gate.name for gate in gates if gate.acceptance not in needed]


def _next_steps(run: RunRecord) -> list[str]:
    cause = conclude(run).cause
    if run.patch and (steps := patch_steps(run.patch, cause)):
        return steps
    if cause == "blocking gaps":
        gaps = (gap for gate in run.gates for gap in gate.blocking_gaps)
        causes = dict.fromkeys(gap.partition(wording.RECORD_WITH)[0] for gap in gaps)
        return [f"It cannot pass until this is put right: {cause}" for cause in causes]
    return []
