"""A history in words, for the terminal and for its page."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ..history.changes import Change
from ..history.measures import differences
from ..history.series import Run, Series
from ..history.study import History
from ..verdict.counts import describe_mover
from .verdict import some

MOST_LINES = 5
MOST_MOVERS = 3
MOST_SLIPS = 8


@dataclass(frozen=True)
class Event:
    """The changes that came with one range of commits, the largest first."""

    status: str
    title: str
    lines: list[tuple[str, str]]
    """A gate's name, and what happened to it."""
    advice: list[str]


def events(history: History) -> list[Event]:
    groups: dict[tuple[str, str, int, int], list[Change]] = {}
    for change in sorted(history.changes, key=lambda c: (c.status != "standing", c.bad)):
        groups.setdefault((change.status, change.shape, change.good, change.bad), []).append(change)
    return [_event(history, sorted(group, key=_size, reverse=True)) for group in groups.values()]


def lines(history: History, found: list[Event]) -> Iterator[str]:
    yield header(history)
    for event in found:
        yield f"\n{event.title}"
        yield from (f"  {gate}: {text}" for gate, text in event.lines)
        yield from (f"  {line}" for line in event.advice)
    yield ""
    yield from notes(history)
    yield last_line(history)


def header(history: History) -> str:
    runs, gates = history.runs, {series.gate for series in history.series}
    span = f"from {runs[0].name} to {runs[-1].name}"
    return f"{_count(len(runs), 'record')} {span}, with {_count(len(gates), 'gate')}"


def notes(history: History) -> Iterator[str]:
    by_measure: dict[tuple[str, str], list[Series]] = {}
    for series in history.series:
        by_measure.setdefault((series.gate, series.measure.name), []).append(series)
    breaks: dict[tuple[int, str], dict[str, None]] = {}
    for (gate, _), each in by_measure.items():
        for old, new in pairwise(each):
            what = " and ".join(differences(old.conditions, new.conditions))
            breaks.setdefault((new.points[0].run, what), {})[gate] = None
    for (run, what), gates in sorted(breaks.items()):
        start = history.runs[run].name
        yield f"a new series starts at {start}, with another {what}: {some(list(gates))}"
    yield from (f"warning: {line}" for line in history.warnings)


def last_line(history: History) -> str:
    standing = [change for change in history.changes if change.status == "standing"]
    if standing:
        shapes = Counter(shape for shape, _, _ in {(c.shape, c.good, c.bad) for c in standing})
        found = " and ".join(_count(shapes[shape], shape) for shape in sorted(shapes, reverse=True))
        gates = some(list(dict.fromkeys(change.series.gate for change in standing)))
        return f"FAIL: {found} past the bound, in {gates}"
    if not history.levels:
        return "UNDECIDED: too little was learned: no gate has two records that can be compared"
    judged = {series.gate for series in history.levels}
    line = f"PASS: no step or drift stands past its bound ({_count(len(judged), 'gate')})"
    unchecked = []
    if unjudged := sorted({series.gate for series in history.series} - judged):
        unchecked.append(f"{some(unjudged)} (no count or ratio in two like records)")
    latest = history.runs[-1]
    ends = ((series.gate, history.runs[series.points[-1].run]) for series in history.levels)
    if behind := sorted(judged - {gate for gate, run in ends if run.identity == latest.identity}):
        unchecked.append(f"{some(behind)} (nothing to judge at {latest.name})")
    return f"{line}; not checked: {'; '.join(unchecked)}" if unchecked else line


def sentence(change: Change) -> str:
    text = change.series.measure.describe(change.before, change.after)
    if change.status == "accepted":
        return f"{text}, because: {change.moves[0].accepted}"
    return text


def where(history: History, change: Change) -> str:
    good, bad = history.runs[change.good], history.runs[change.bad]
    if good.identity == bad.identity:
        edits = "with uncommitted changes" if bad.build.modified else "with no change of commit"
        return f"between {good.path.name} and {bad.path.name}, {edits}"
    text = f"in {good.name}..{bad.name}"
    if good.build.depth and bad.build.depth and bad.build.depth > good.build.depth:
        commits = bad.build.depth - good.build.depth
        text = f"at commit {bad.name}" if commits == 1 else f"{text} ({commits:,} commits)"
    return f"{text}, with uncommitted changes" if bad.build.modified else text


def _event(history: History, changes: list[Change]) -> Event:
    first = changes[0]
    said = []
    for change in changes[:MOST_LINES]:
        movers = history.movers(change) if change.status == "standing" else []
        named = "; ".join(map(describe_mover, movers[:MOST_MOVERS]))
        said.append((change.series.gate, ": ".join(filter(None, (sentence(change), named)))))
    advice = []
    if rest := changes[MOST_LINES:]:
        advice.append(f"and also {some(list(dict.fromkeys(c.series.gate for c in rest)))}")
    title = f"{first.shape} {where(history, first)}"
    if first.status != "standing":
        return Event(first.status, f"{first.status} {title}", said, advice)
    good, bad = history.runs[first.good], history.runs[first.bad]
    if first.shape == "drift":
        advice.append(f"it grew most at {_slips(history, first)}")
    if good.build.commit and bad.build.commit and good.build.commit != bad.build.commit:
        advice.append(_bisect(good, bad, first.series.gate))
    gate = first.series.gate if len({change.series.gate for change in changes}) == 1 else "*"
    advice.append(f"if it is intended, add to --accepted: {gate}@{good.name}..{bad.name}=REASON")
    return Event(first.status, title, said, advice)


def _slips(history: History, drift: Change) -> str:
    sign = 1 if drift.after > drift.before else -1
    slips = [move for move in drift.moves if sign * (move.after - move.before) > 0]
    largest = sorted(slips, key=lambda move: -abs(move.after - move.before))[:MOST_SLIPS]
    return ", ".join(
        f"{history.runs[move.bad].name} ({_growth(move.before, move.after):+.1%})"
        for move in slips
        if move in largest
    )


def _bisect(good: Run, bad: Run, gate: str) -> str:
    words = ["pgaio", "bisect", ".", "--good", good.name, "--bad", bad.name, "--gate", gate]
    options = [] if bad.profile == "quick" else [f"--pgaio-profile={bad.profile}"]
    for name, size in bad.options.size.items():
        sizes = size if isinstance(size, list) else [size]
        options.append(f"--pgaio-size={name}={','.join(f'{one:.15g}' for one in sizes)}")
    options += [f"--pgaio-set={name}={value}" for name, value in bad.options.set.items()]
    options += [f"--pgaio-build-bound={name}={to}" for name, to in bad.options.build_bound.items()]
    if options:
        words.append(f"--args={shlex.join(options)}")
    return shlex.join(words)


def _size(change: Change) -> float:
    return abs(_growth(change.before, change.after))


def _growth(before: float, after: float) -> float:
    return (after - before) / (before or 1)


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
