"""Judging exact counts against those of another side, measure by measure."""

from collections.abc import Mapping, Sequence

from ..record.counts import Change, Counted, Counts
from ..record.gate import Basis, Finding
from ..record.measures import MEASURES, Measure, Metric, measure_of
from . import blame, wording

RECORDED = 40
"""The run record keeps so many of a measure's functions."""
FAR = 3
"""A run that is so many tolerances worse is no noise, once it has happened twice."""

Runs = Sequence[Counts]


def combined(runs: Runs) -> Counts:
    """The typical run, with the range of each total that differed between them."""
    totals, ranges = {}, {}
    for name in _measures_in(runs):
        values = sorted(run.totals.get(name, 0) for run in runs)
        totals[name] = values[(len(values) - 1) // 2]
        if values[0] != values[-1]:
            ranges[name] = (values[0], values[-1])
    typical = min(runs, key=lambda run: sum(run.totals.get(n) != totals[n] for n in totals))
    return typical.model_copy(update={"totals": totals, "ranges": typical.ranges | ranges})


def with_bound(bound: float | None) -> dict[str, Measure]:
    """The rows that a bound on instructions changes. A loose one holds for all other measures."""
    if not bound:
        return {}
    return {
        name: row.with_bound(bound)
        for name, row in MEASURES.items()
        if name == Metric.INSTRUCTIONS or bound > row.bound
    }


def compare(old: Runs, new: Runs, moved: Mapping[str, Measure] | None = None) -> list[Change]:
    """Each measure that both sides have. `moved` goes over the rows of the table."""
    shared = [name for name in _measures_in(new) if name in _measures_in(old)]
    rows = {name: (moved or {}).get(name) or measure_of(name) for name in shared}
    changes = {name: _change(row, old, new) for name, row in rows.items()}
    for name, change in changes.items():
        later = changes.get(rows[name].put_off_as)
        if later and rows[later.measure].loss(later.before, later.after) > 1:
            change.gain = False
        if change.reported:
            sides = _nearest(old, name, change.before), _nearest(new, name, change.after)
            change.movers = blame.culprits(*sides, name)
    return list(changes.values())


def counted(
    ours: Runs, theirs: Runs, against: str, moved: Mapping[str, Measure] | None = None
) -> Counted:
    """The comparison for the run record. It keeps a call graph only where something changed."""
    new = combined(ours)
    result = Counted(subject=new.trimmed(RECORDED), against=against)
    if new.toolchain:
        result.bound = {**MEASURES, **(moved or {})}[Metric.INSTRUCTIONS].bound
    if not theirs:
        return result
    old = combined(theirs)
    result.other, result.changes = old.trimmed(0), compare(theirs, ours, moved)
    profiled = new.calls and Metric.INSTRUCTIONS in old.totals
    if profiled and any(change.movers for change in result.changes):
        changes = blame.part_changes(old, new, Metric.INSTRUCTIONS)
        largest = sorted(changes, key=lambda name: (-abs(changes[name]), name))[:RECORDED]
        result.moved = {name: changes[name] for name in largest}
        if new.totals[Metric.INSTRUCTIONS] < old.totals[Metric.INSTRUCTIONS] and old.whole:
            result.other = old.trimmed(RECORDED, graph=True)
        else:
            result.subject = new.trimmed(RECORDED, graph=True)
    return result


def findings(basis: Basis, changes: Sequence[Change]) -> list[Finding]:
    """One for each measure with a run over its bound, and one for the gate if none decides it."""
    passed = [change for change in changes if change.outcome == "pass"]
    if over := [change for change in changes if change.over_bound]:
        found = [_finding(basis, over[0], wording.change_sentence(over[0]))]
        found += [_finding(basis, change, wording.brief_change(change)) for change in over[1:]]
    elif passed:
        found = [Finding(basis=basis, outcome="pass", text=wording.change_sentence(passed[0]))]
    else:
        found = [Finding(basis=basis, outcome="inconclusive", text="no count repeated")]
    for change in (change for change in changes if change.worst is not None):
        name, text = change.measure, wording.brief_change(change)
        found.append(Finding(basis=basis, outcome="pass", text=text, measure=name, over_bound=True))
    return found


def notes(changes: Sequence[Change]) -> list[str]:
    """What did not decide the gate, and is still worth knowing."""
    found = []
    for change in (change for change in changes if not change.over_bound):
        text = wording.change_sentence(change)
        measure = measure_of(change.measure)
        if change.gain:
            # Work that is left undone also counts for less, so a gate praises nothing.
            found.append(f"changed: {text}")
        elif change.outcome == "inconclusive":
            found.append(f"not judged, since it did not repeat: {text}")
        elif change.outcome and change.reported and measure.loss(change.before, change.after) > 0:
            found.append(f"within its bound: {text}")
        elif change.outcome and change.reported:
            found.append(f"no gain, since more is left for later: {text}")
    return found


def _change(measure: Measure, old: Runs, new: Runs) -> Change:
    """A failure must hold for any run of one side against any run of the other."""
    theirs, ours = _best_first(measure, old), _best_first(measure, new)
    before, after = (values[(len(values) - 1) // 2] for values in (theirs, ours))
    change = Change(measure=str(measure.name), before=before, after=after, outcome=None)
    if not measure.judged or old[0].toolchain != new[0].toolchain:
        return change
    bad = [value for value in ours if measure.is_worse(before, value)]
    far_worse = [value for value in ours if measure.loss(theirs[-1], value) > FAR]
    if measure.is_worse(theirs[-1], ours[0]):
        change.outcome, change.over_bound = "fail", True
    elif not measure.raced and len(far_worse) > 1 and _repeated(measure, theirs):
        change.outcome, change.over_bound, change.after = "fail", True, far_worse[0]
        change.bad_runs = (len(far_worse), len(ours))
    elif after in bad or _may_be_worse(measure, theirs, ours):
        change.outcome, change.over_bound = "inconclusive", after in bad
        also_bad = sum(measure.is_worse(before, value) for value in theirs)
        if len(bad) / len(ours) > also_bad / len(theirs) or measure.is_worse(theirs[-1], ours[-1]):
            change.bad_runs, change.other_bad_runs = (len(bad), len(ours)), also_bad
            change.worst = None if change.over_bound else ours[-1]
    else:
        change.outcome = "pass"
    if len(ours) > len(new):
        change.bad_runs = None  # A file does not say how many runs its range is from.
    # A gain is worth naming from the size at which the table reports it, whatever the bound.
    usual = measure_of(measure.name)
    change.gain = usual.loss(theirs[0], ours[-1]) < -usual.reported
    grew = usual.loss(theirs[-1], ours[0]) > usual.reported
    change.reported = change.outcome == "fail" or change.gain or grew
    return change


def _may_be_worse(measure: Measure, theirs: Sequence[float], ours: Sequence[float]) -> bool:
    """A raced count is expected to vary as far as the other side's does."""
    if measure.raced:
        return measure.is_worse(theirs[-1], ours[-1])
    steady = _repeated(measure, theirs) and _repeated(measure, ours)
    return not steady and measure.is_worse(theirs[0], ours[-1])


def _finding(basis: Basis, change: Change, text: str) -> Finding:
    measure = measure_of(change.measure)
    if change.outcome == "inconclusive":
        text = f"the counts vary from run to run, and reach over the bound: {text}"
    # Of two like builds that often lose a race, either may lose it more often.
    lost_by_both = measure.raced and change.other_bad_runs > 1
    return Finding(
        basis=basis,
        outcome=change.outcome,
        text=text,
        measure=change.measure,
        over_bound=not lost_by_both,
        times_worse=measure.times_worse(change.before, change.after),
        cause=change.movers[0].function if change.movers else change.measure,
    )


def _measures_in(runs: Runs) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.totals))


def _best_first(measure: Measure, runs: Runs) -> list[float]:
    """A count from a file stands for several runs, of which it keeps the ends."""
    values = [run.totals.get(measure.name, 0) for run in runs]
    values += [end for run in runs for end in run.ranges.get(measure.name, ())]
    return sorted(values, reverse=not measure.more_is_worse)


def _repeated(measure: Measure, values: Sequence[float]) -> bool:
    return measure.repeats(min(values), max(values))


def _nearest(runs: Runs, name: str, total: float) -> Counts:
    return min(runs, key=lambda run: abs(run.totals.get(name, 0) - total))
