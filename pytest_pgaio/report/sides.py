"""Two sides of a timed gate next to each other: what they did, and where their time went."""

from collections.abc import Iterator, Mapping

from ..record.gate import REFERENCE, RUNNING, SUBJECT, GateRecord, Side
from ..record.measures import Metric, measure_of
from ..verdict import wording
from .document import Row
from .gate_table import LONGEST_NAME, short_name

STANDS_OUT = 1.25
"""A timed run's counts are not made to repeat, so only one that is this much worse explains it."""

Figures = Mapping[str, float]


def heading(gate: GateRecord, against: str) -> list[str]:
    """Columns for the subject and another side. They name that in which the two differ."""
    ours = gate.sides.get(SUBJECT)
    if ours and against != REFERENCE and against in gate.sides:
        return ["", ours.label, short_name(gate, against)]
    name = ours.build_name if ours else None
    return [
        "",
        name if name and len(name) <= LONGEST_NAME else "under test",
        short_name(gate, against),
    ]


def rows(ours: Side, theirs: Side) -> Iterator[Row]:
    both = _figures(ours), _figures(theirs)
    for name in {**both[0], **both[1]}:
        values = (wording.value(name, table[name]) if name in table else "-" for table in both)
        yield Row([wording.label(name), *values])
    for title, read in (
        ("phase", _phases),
        ("backend time,", _waits),
        ("I/O worker time,", _worker_waits),
    ):
        both = read(ours), read(theirs)
        for name in {**both[0], **both[1]}:
            values = (wording.seconds(table[name]) if name in table else "-" for table in both)
            yield Row([f"{title} {name}", *values])
    for name in sorted({*ours.settings, *theirs.settings}):
        if ours.settings.get(name) != theirs.settings.get(name):
            yield Row([f"setting {name}", *(s.settings.get(name, "-") for s in (ours, theirs))])


def plans(ours: Side, theirs: Side) -> Iterator[str]:
    for side in (ours, theirs) if _plan(ours) != _plan(theirs) else (ours,):
        if _plan(side):
            yield f"plan of {side.label}: {' '.join(_plan(side).split())}"


def meaning(name: str, before: float, after: float) -> str:
    """A change for the worse as a sentence, if the table of measures has words for it."""
    words = measure_of(name).meaning
    return f"{words}: {wording.before_and_after(name, before, after)}." if words else ""


def largest_difference(ours: Side, theirs: Side) -> str:
    """A change in what was done comes before a change in how long it took."""
    if _plan(ours) != _plan(theirs):
        return "The plan changed."
    if change := _changed_count(_figures(ours), _figures(theirs)):
        return change
    if len(_phases(ours)) > 1 and (phase := _most_grown(_phases(ours), _phases(theirs))):
        return 'The phase "{}" grew most, from {} to {}.'.format(*phase)
    if wait := _most_grown(_waits(ours), _waits(theirs)):
        workers = _most_grown(_worker_waits(ours), _worker_waits(theirs))
        if workers and wait[0].startswith("Aio"):
            return f"{_more_time('Backends', *wait)} {_more_time('I/O workers', *workers)}"
        return _more_time("Backends", *wait)
    return "No counter, phase or wait event stands out."


def _changed_count(ours: Figures, theirs: Figures) -> str:
    worse = []
    for name in (name for name in ours if name in theirs):
        measure, both = measure_of(name), (theirs[name], ours[name])
        if measure.exact and measure.is_worse(*both) and measure.times_worse(*both) > STANDS_OUT:
            worse.append(meaning(name, *both))
    threads = [side.get(Metric.ASYNC_THREADS) for side in (theirs, ours)]
    if None not in threads and bool(threads[0]) != bool(threads[1]):
        who = "io_uring's kernel threads" if threads[1] else "the backend, inline"
        worse.append(f"The reads are made by {who}.")
    return " ".join(filter(None, worse))


def _more_time(who: str, event: str, before: str, after: str) -> str:
    where = "running, outside any wait event" if event == RUNNING else f"waiting on {event}"
    return f"{who} spend more time {where}: {before} -> {after} a run."


def _most_grown(ours: Figures, theirs: Figures) -> tuple[str, str, str] | None:
    name = max(ours, key=lambda name: ours[name] - theirs.get(name, 0), default=None)
    if name is None or ours[name] <= theirs.get(name, 0):
        return None
    return name, wording.seconds(theirs.get(name, 0)), wording.seconds(ours[name])


def _figures(side: Side) -> Figures:
    found = (side.diagnosis.counters if side.diagnosis else {}) | side.medians("metrics")
    if (size := found.pop(Metric.BYTES_READ, None)) and found.get(Metric.READS):
        found[Metric.READ_SIZE] = size / found[Metric.READS]
    return found


def _phases(side: Side) -> Figures:
    return side.medians("phases")


def _waits(side: Side) -> Figures:
    return side.diagnosis.waits if side.diagnosis else {}


def _worker_waits(side: Side) -> Figures:
    return side.diagnosis.worker_waits if side.diagnosis else {}


def _plan(side: Side) -> str:
    return side.diagnosis.plan if side.diagnosis else ""


def details(gate: GateRecord) -> list[str]:
    """A timed gate's figures that are reported and not judged."""
    if gate.exact or not (subject := gate.sides.get(SUBJECT)):
        return []
    phases = _phases(subject) if gate.unit == "s" else {}
    shown = [f"{name} {wording.seconds(seconds)}" for name, seconds in phases.items()]
    whole_tables = gate.parameters.get("workload") == "FullScan"
    for name, value in subject.medians("metrics").items():
        if name.endswith(", ms"):
            shown.append(f"{wording.label(name)} {wording.seconds(value / 1e3)}")
        elif name.startswith("hit ratio" if whole_tables else "hit ratio of pgbench_acc"):
            shown.append(f"{name} {value:.0%}")
    stored = [f"{gate.stored_ratio.value:.2f}x"] if gate.stored_ratio else []
    stored += [wording.amount(gate.stored_cost.value, gate.unit)] if gate.stored_cost else []
    stored += [f"{ratio.value:.2f}x on {name}" for name, ratio in gate.stored_elsewhere.items()]
    lines = [", ".join(shown)] if shown else []
    return [*lines, f"stored: {', '.join(stored)}"] if stored else lines
