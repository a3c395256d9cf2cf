"""What the runs of one case on both builds say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..patch.changes import Place
from ..patch.coverage import name_line
from ..record.counts import Change
from ..record.measures import MEASURES, Metric, measure_of
from ..record.search import Kind
from ..system.errors import PgaioError
from ..verdict import counts as judge
from ..verdict import wording
from ..verdict.recount import Repeats, counts_needed
from .case import Case
from .counting import Observation, Outcome

FAULTS = ("crash", "rows")
REPEATS = Repeats(3, 4)
"""More than a gate takes, since a search picks the worst of many cases."""
# Some cases are far smaller than any gate, and a trifle would be a large share of them.
_FLOORS: dict[str, int] = {Metric.INSTRUCTIONS: 10_000, Metric.READS: 4}
_ROWS = {name: replace(MEASURES[name], absolute=floor) for name, floor in _FLOORS.items()}


@dataclass(frozen=True)
class CaseResult:
    case: Case
    kind: Kind | None = None
    """None if there is nothing to report."""
    text: str = ""
    detail: str = ""
    causes: frozenset[str] = frozenset()
    """Results of one kind that share any of these are one finding."""
    loss: float = 0
    """In tolerances, of the measure that moved most. A gain is below 0, and has no loss with it."""
    changes: Sequence[Change] = ()
    reached: frozenset[Place] = frozenset()
    error: str = ""
    """What kept the reference from running it."""
    runs: Sequence[tuple[Outcome, Outcome]] = ()

    def counts_needed(self) -> int:
        if self.kind in FAULTS:  # To say how often it happens.
            return REPEATS.most
        sides = zip(*self.runs, strict=True)
        counts = [[run.counts for run in side if isinstance(run, Observation)] for side in sides]
        return counts_needed(self.changes, counts, REPEATS)

    def shares_cause(self, other: "CaseResult") -> bool:
        if self.kind != other.kind:
            return False
        return self.kind == "gain" or not self.causes.isdisjoint(other.causes)


def result_of(case: Case, runs: Sequence[tuple[Outcome, Outcome]]) -> CaseResult:
    """`runs` has the subject's and the reference's outcomes.

    A crash or a wrong row counts the first time. Anything else counts only if all runs show it.
    """
    return replace(_judged(case, runs), runs=runs)


def _judged(case: Case, runs: Sequence[tuple[Outcome, Outcome]]) -> CaseResult:
    ours = [run for run, _ in runs if isinstance(run, Observation)]
    theirs = [run for _, run in runs if isinstance(run, Observation)]
    if errors := [run for _, run in runs if isinstance(run, PgaioError)]:
        return CaseResult(case, error=str(errors[0]))

    def how_often(times: int) -> str:
        return f", in {times} of {len(runs)} runs" if times < len(runs) else ""

    if errors := [run for run, _ in runs if isinstance(run, PgaioError)]:
        first = str(errors[0]).splitlines()[0]
        text = f"the build under test fails where the reference does not{how_often(len(errors))}"
        cause = frozenset([re.sub(r"\d+", "", first)])
        return CaseResult(case, "crash", f"{text}: {first}", str(errors[0]), cause)
    answers = {run.answer for run in theirs}
    if len(answers) == 1 and (wrong := sum(run.answer not in answers for run in ours)):
        text = f"the builds give different rows{how_often(wrong)}"
        return CaseResult(case, "rows", text, causes=frozenset(["rows"]))
    if ours[0].plan != theirs[0].plan:
        plans = f"before:\n{theirs[0].plan}\nafter:\n{ours[0].plan}"
        text = "the builds choose different plans, so their counts are not compared"
        return CaseResult(case, "plan", text, plans, frozenset(["plan"]))
    return _counted(case, ours, theirs)


def _counted(case: Case, ours: Sequence[Observation], theirs: Sequence[Observation]) -> CaseResult:
    sides = [run.counts for run in theirs], [run.counts for run in ours]
    changes = [change for change in judge.compare(*sides, _ROWS) if change.outcome]
    changes.sort(key=_loss, reverse=True)
    name_line(changes, ours[0].changed_code, theirs[0].counts, ours[0].counts)
    kind: Kind = "loss"
    moved = [change for change in changes if change.outcome == "fail"]
    if not moved:
        kind, moved = "gain", [c for c in reversed(changes) if c.gain and _loss(c) < -0.5]
    if not moved:
        return CaseResult(case, loss=max(map(_loss, changes), default=0), reached=ours[0].reached)
    causes = {change.movers[0].function for change in moved if change.movers}
    causes |= {change.line for change in moved if change.line}
    return CaseResult(
        case,
        kind,
        wording.change_sentence(moved[0]),
        causes=frozenset(causes or [moved[0].measure]),
        loss=_loss(moved[0]),
        changes=moved,
        reached=ours[0].reached,
    )


def _loss(change: Change) -> float:
    row = _ROWS.get(change.measure) or measure_of(change.measure)
    return row.loss(change.before, change.after)
