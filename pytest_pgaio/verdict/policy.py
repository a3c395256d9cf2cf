"""Every verdict and every exit code, as pure functions of the evidence."""

from dataclasses import dataclass
from typing import Literal

from ..record.gate import REFERENCE, Acceptance, Evidence, Finding, GateRecord, Reason, Verdict
from ..record.run_record import RunRecord

RUN_ALPHA = 0.01
EXIT_TOO_LITTLE = 10


@dataclass(frozen=True)
class Policy:
    strict: bool = False
    recording: bool = False
    acceptance: Acceptance | None = None
    noise_counts: bool = True
    """False where the servers run on another machine."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Conclusion:
    code: int
    cause: Literal[
        "failed",
        "errored",
        "other failures",
        "unfinished",
        "nothing decided",
        "no reference",
        "blocking gaps",
        "same code",
        "patch unknown",
        "patch not run",
        "nothing timed",
        "over bound",
        "many inconclusive",
        "left to the merge",
        "recorded",
        "passed",
    ]
    gates: tuple[str, ...] = ()
    """The gates that the cause is about."""


_FAULTS: dict[str, Verdict] = {
    "moot": "skipped",
    "skipped": "skipped",
    "undecided": "inconclusive",
    "incapable": "fail",
    "error": "error",
}
_WORST_FIRST: tuple[Verdict, ...] = ("error", "fail", "inconclusive", "pass", "skipped")


def decide(evidence: Evidence, policy: Policy) -> Decision:
    """A gate's verdict is the worst of the rulings on its findings and its fault."""
    rulings = [_rule(finding, evidence, policy) for finding in evidence.findings]
    verdicts = [verdict for verdict, _ in rulings]
    if fault := evidence.fault:
        verdicts.append(_FAULTS[fault.kind])
    verdict: Verdict = min(verdicts or ["skipped"], key=_WORST_FIRST.index)
    reasons = [reason for ruled, reason in rulings if ruled == verdict]
    if fault:
        reasons.append(Reason(code="found", text=fault.text))
    if policy.strict and verdict not in ("fail", "error"):
        unmet = ["it is inconclusive"] if verdict == "inconclusive" else []
        if unmet := unmet + evidence.gaps:
            return Decision("fail", (*reasons, Reason(code="strict", text="; ".join(unmet))))
    return Decision(verdict, tuple(reasons))


def _rule(finding: Finding, evidence: Evidence, policy: Policy) -> tuple[Verdict, Reason]:
    text = finding.text
    if finding.outcome is None:
        if policy.recording:
            return "pass", Reason(code="recorded", text=text)
        return "skipped", Reason(code="unjudged", text=text, detail="; ".join(evidence.gaps[-1:]))
    if finding.outcome == "pass":
        return "pass", Reason(code="found", text=text)
    if finding.basis == "elsewhere":
        return "inconclusive", Reason(code="elsewhere", text=text)
    acceptance = policy.acceptance
    if acceptance and acceptance.covers(finding.measure, finding.times_worse):
        return "pass", Reason(code="accepted", text=text, detail=acceptance.reason)
    limit = acceptance.limit(finding.measure) if acceptance else None
    if limit and finding.times_worse and finding.outcome == "fail":
        text += f", which is past the accepted {limit:g}x"
    busy = policy.noise_counts and evidence.noisy
    if finding.outcome == "fail" and finding.needs_free_cores and busy:
        held_to = "this bound" if finding.basis == "fixed" else "its baseline"
        return "inconclusive", Reason(code="busy", text=text, detail=held_to)
    return finding.outcome, Reason(code="found", text=text)


def conclude(run: RunRecord) -> Conclusion:
    """The run's exit code, and its cause."""
    if run.comparison:
        return _conclude_comparison(run)
    if failed := _with(run.gates, "fail"):
        return Conclusion(1, "failed", failed)
    if errored := _with(run.gates, "error"):
        return Conclusion(1, "errored", errored)
    if run.other_failures:
        return Conclusion(1, "other failures")
    if not run.finished:
        return Conclusion(2, "unfinished")
    if not run.search and (too_little := _too_little(run)):
        # A shard may hold few gates; `pgaio merge` asks this of the whole run.
        return Conclusion(0, "left to the merge") if run.shard else too_little
    return Conclusion(0, "recorded" if run.updating else "passed")


def _conclude_comparison(run: RunRecord) -> Conclusion:
    """A cell needs a plain difference or an interval, which may be wider than the precision."""
    if not run.finished:
        return Conclusion(2, "unfinished")
    if errored := _with(run.gates, "error"):
        return Conclusion(1, "errored", errored)
    stated = {gate.name for gate in run.gates for c in gate.checks if c.ratio.high or c.plain}
    if bare := tuple(gate.name for gate in run.gates if gate.name not in stated):
        return Conclusion(EXIT_TOO_LITTLE, "nothing decided", bare)
    return Conclusion(0, "passed")


def _too_little(run: RunRecord) -> Conclusion | None:
    if over := tuple(gate.name for gate in run.gates if _stands_over_its_bound(gate)):
        return Conclusion(EXIT_TOO_LITTLE, "over bound", over)
    if not _with(run.gates, "pass"):
        return Conclusion(EXIT_TOO_LITTLE, "nothing decided")
    if run.reference_requested and not any(REFERENCE in gate.sides for gate in run.gates):
        return Conclusion(EXIT_TOO_LITTLE, "no reference")
    if blocked := tuple(gate.name for gate in run.gates if gate.blocking_gaps):
        return Conclusion(EXIT_TOO_LITTLE, "blocking gaps", blocked)
    if run.patch and run.patch.same_code:
        return Conclusion(EXIT_TOO_LITTLE, "same code")
    if run.patch and run.patch.unreadable:
        return Conclusion(EXIT_TOO_LITTLE, "patch unknown")
    if run.patch and run.patch.storage_missed:
        return Conclusion(EXIT_TOO_LITTLE, "patch not run")
    # Exact gates are nearly always decided, and must not mask undecided timed ones.
    timed = [gate for gate in run.gates if not gate.exact and not _has_nothing_to_compare(gate)]
    if timed and not _with(timed, "pass"):
        return Conclusion(EXIT_TOO_LITTLE, "nothing timed", tuple(gate.name for gate in timed))
    for gates in (timed, [gate for gate in run.gates if gate.exact]):
        unclear = _with(gates, "inconclusive")
        if len(unclear) >= 3 and len(unclear) > (len(gates) - len(_with(gates, "skipped"))) / 4:
            return Conclusion(EXIT_TOO_LITTLE, "many inconclusive", unclear)
    return None


def _with(gates: list[GateRecord], verdict: Verdict) -> tuple[str, ...]:
    return tuple(gate.name for gate in gates if gate.verdict == verdict)


def _stands_over_its_bound(gate: GateRecord) -> bool:
    return gate.verdict == "inconclusive" and any(
        finding.over_bound and finding.outcome != "pass" for finding in gate.findings
    )


def _has_nothing_to_compare(gate: GateRecord) -> bool:
    return gate.fault is not None and gate.fault.kind == "moot" and not gate.gaps
