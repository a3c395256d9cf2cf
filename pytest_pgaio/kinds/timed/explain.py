"""Why a timed gate failed or stayed undecided: its two sides next to each other."""

import math
from collections.abc import Callable, Mapping

from ...probes.waits import RUNNING
from ...record.gate import CONTROL, SUBJECT, Check, GateRecord, Side
from ...record.sample import Metric
from ...verdict import counts, wording
from ..base import Explanation
from ..counters.changes import io_change
from ..counters.checks import counters_of
from .describe import agrees, medians


def deciding_check(gate: GateRecord) -> Check | None:
    """The check behind the verdict: the worst outcome, and of those the nearest its bound."""
    rank = {"fail": 3, "inconclusive": 2, "pass": 1, None: 0}
    return max(
        gate.checks,
        key=lambda check: (rank[check.outcome], check.ratio.value / (check.bound or math.inf)),
        default=None,
    )


def side_by_side(gate: GateRecord) -> Explanation:
    check = deciding_check(gate)
    against = check.against if check else CONTROL
    ours, theirs = gate.sides[SUBJECT], gate.sides.get(against or "")
    remarks = _remarks(gate, check)
    if not theirs or not ours.samples or not theirs.samples:
        return Explanation("", [], remarks)
    costs = medians(gate, check) if check else (ours.cost, theirs.cost)
    if check and not agrees(gate, check):
        remarks.append(wording.MEDIANS_DIFFER)
    rows = [["", *wording.headings(gate, against or "")]]
    rows += [["result", *(wording.amount(cost, gate.unit) for cost in costs)]]
    rows += _rows("{}", ours, theirs, _figures, wording.counter)
    rows += _rows("phase {}", ours, theirs, _phases, _in_seconds)
    rows += _rows("backend time, {}", ours, theirs, _waits, _in_seconds)
    rows += _rows("I/O worker time, {}", ours, theirs, _worker_waits, _in_seconds)
    rows += [
        [f"setting {name}", ours.settings.get(name, "-"), theirs.settings.get(name, "-")]
        for name in sorted({*ours.settings, *theirs.settings})
        if ours.settings.get(name) != theirs.settings.get(name)
    ]
    for side in (ours, theirs) if _plan(ours) != _plan(theirs) else (ours,):
        if _plan(side):
            remarks.append(f"plan of {side.label}: {' '.join(_plan(side).split())}")
    lead = [_lead(ours, theirs)] if check else []
    if gate.counted:
        # These counts are not made to repeat, so only what is over an exact gate's bound is told.
        grown = [change for change in gate.counted.changes if change.outcome == "fail"]
        other = wording.side_name(gate, gate.counted.against)
        lead += [f"Against {other}, {counts.describe(c, 2)}." for c in grown]
        remarks += counts.further_movers(grown, 2)
        steady = [change for change in gate.counted.changes if change not in grown]
        remarks += [f"under callgrind: {counts.describe(change, 0)}" for change in steady]
    return Explanation(" ".join(lead), rows, remarks)


def _lead(ours: Side, theirs: Side) -> str:
    """A change in what was done comes before a change in how long it took."""
    if _plan(ours) != _plan(theirs):
        return "The plan changed."
    mine, other = _figures(ours), _figures(theirs)
    if change := io_change(mine, other, 1.25):
        return change
    if phase := _most_grown(_phases(ours), _phases(theirs)):
        name, before, after = phase
        if len(_phases(ours)) > 1:
            return f'The phase "{name}" grew most, from {before} to {after}.'
    if wait := _most_grown(_waits(ours), _waits(theirs)):
        workers = _most_grown(_worker_waits(ours), _worker_waits(theirs))
        if workers and wait[0].startswith("Aio"):
            return f"{_more_time('Backends', *wait)} {_more_time('I/O workers', *workers)}"
        return _more_time("Backends", *wait)
    return "No counter, phase or wait event stands out."


def _more_time(who: str, event: str, before: str, after: str) -> str:
    where = "running, outside any wait event" if event == RUNNING else f"waiting on {event}"
    return f"{who} spend more time {where}: {before} -> {after} a run."


def _most_grown(
    ours: Mapping[str, float], theirs: Mapping[str, float]
) -> tuple[str, str, str] | None:
    name = max(ours, key=lambda name: ours[name] - theirs.get(name, 0), default=None)
    if name is None or ours[name] <= theirs.get(name, 0):
        return None
    return name, wording.seconds(theirs.get(name, 0)), wording.seconds(ours[name])


def _remarks(gate: GateRecord, check: Check | None) -> list[str]:
    remarks = []
    if gate.noise:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in gate.noise.items())
        remarks.append(f"{'the machine was noisy' if gate.noisy else 'machine'}: {shares}")
    if check and check.bound and check.outcome == "inconclusive":
        if check.more_pairs:
            remarks.append(
                f"about {check.more_pairs} more pairs would settle it; "
                "see --pgaio-budget and --pgaio-max-pairs"
            )
        elif check.ratio.low <= check.bound:
            remarks.append(
                "the ratio is so near its bound that more pairs are unlikely to settle it"
            )
    return remarks


def _rows(
    title: str,
    ours: Side,
    theirs: Side,
    read: Callable[[Side], Mapping[str, float]],
    show: Callable[[str, float], str],
) -> list[list[str]]:
    tables = read(ours), read(theirs)
    return [
        [title.format(name), *(show(name, t[name]) if name in t else "-" for t in tables)]
        for name in {**tables[0], **tables[1]}
    ]


def _figures(side: Side) -> dict[str, float]:
    metrics = (side.diagnosis.counters if side.diagnosis else {}) | side.medians("metrics")
    return counters_of(metrics) | {
        key: value for key, value in metrics.items() if key != Metric.BYTES_READ
    }


def _phases(side: Side) -> dict[str, float]:
    return side.medians("phases")


def _waits(side: Side) -> dict[str, float]:
    return side.diagnosis.waits if side.diagnosis else {}


def _worker_waits(side: Side) -> dict[str, float]:
    return side.diagnosis.worker_waits if side.diagnosis else {}


def _in_seconds(name: str, value: float) -> str:
    return wording.seconds(value)


def _plan(side: Side) -> str:
    return side.diagnosis.plan if side.diagnosis else ""
