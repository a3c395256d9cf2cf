"""The document of `pgaio history`."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ..history.readings import differences
from ..history.series import Revision, Series
from ..history.shifts import Shift
from ..history.study import History
from ..verdict.wording import culprit_sentence
from .document import Code, Details, Document, Items, Paragraph
from .facts import counted, first_line, grouped, some

MOST_LINES = 5
MOST_CULPRITS = 3
MOST_MOVES = 8


def document(history: History) -> Document:
    """All but the verdict. Changes that came with one range of commits stand together."""
    runs, gates = history.runs, {series.gate for series in history.series}
    span = f"from {runs[0].name} to {runs[-1].name}"
    groups: dict[tuple[str, str, int, int], list[Shift]] = {}
    for shift in sorted(history.shifts, key=lambda one: (one.status != "standing", one.bad)):
        groups.setdefault((shift.status, shift.shape, shift.good, shift.bad), []).append(shift)
    errors = grouped((gate, first_line(text)) for gate, text in history.errors.items())
    return [
        Paragraph(f"{counted(len(runs), 'record')} {span}, with {counted(len(gates), 'gate')}"),
        *(_event(history, sorted(group, key=_size, reverse=True)) for group in groups.values()),
        Items(errors, f"Could not be measured at {runs[-1].name}", "bad"),
        Items(history.vanished, f"No longer in the records at {runs[-1].name}", "warning"),
        Items([*_breaks(history), *(f"warning: {w}" for w in history.warnings)], style="warning"),
    ]


def verdict_line(history: History) -> str:
    parts = [_verdict(history)]
    accepted = (shift.series.gate for shift in history.shifts if shift.status == "accepted")
    if gates := list(dict.fromkeys(accepted)):
        parts.append(f"accepted: {some(gates)}")
    if unchecked := list(_unchecked(history)):
        parts.append(f"not checked: {'; '.join(unchecked)}")
    return "; ".join(parts)


def title(history: History, shift: Shift) -> str:
    return f"{shift.status} {shift.shape} {_where(history, shift)}".removeprefix("standing ")


def sentence(shift: Shift) -> str:
    text = shift.series.quantity.describe(shift.before, shift.after)
    return f"{text}, because: {shift.moves[0].accepted}" if shift.status == "accepted" else text


def _verdict(history: History) -> str:
    latest, faults = history.runs[-1].name, []
    if standing := history.standing:
        shapes = Counter(shape for shape, _, _ in {(s.shape, s.good, s.bad) for s in standing})
        found = " and ".join(counted(shapes[name], name) for name in sorted(shapes, reverse=True))
        gates = some(list(dict.fromkeys(shift.series.gate for shift in standing)))
        faults.append(f"{found} past the bound, in {gates}")
    if history.errors:
        faults.append(f"{some(list(history.errors))} could not be measured at {latest}")
    if history.unfinished:
        faults.append(f"the run at {latest} did not finish")
    if faults:
        return f"{'FAIL' if history.exit_code == 1 else 'UNDECIDED'}: {'; '.join(faults)}"
    if not history.judged:
        return "UNDECIDED: too little was learned: no gate has two records that can be compared"
    gates = counted(len({series.gate for series in history.judged}), "gate")
    return f"PASS: no step or drift stands past its bound ({gates})"


def _unchecked(history: History) -> Iterator[str]:
    latest, judged = history.runs[-1], {series.gate for series in history.judged}
    if history.vanished:
        yield f"{some(history.vanished)} (vanished by {latest.name})"
    told = {*history.vanished, *history.errors}
    if judged and (unjudged := {series.gate for series in history.series} - judged - told):
        yield f"{some(sorted(unjudged))} (no count or ratio in two like records)"
    ends = ((series.gate, history.runs[series.points[-1].run]) for series in history.judged)
    if behind := judged - told - {gate for gate, run in ends if run.identity == latest.identity}:
        yield f"{some(sorted(behind))} (nothing to judge at {latest.name})"


def _breaks(history: History) -> Iterator[str]:
    by_quantity: dict[tuple[str, str], list[Series]] = {}
    for series in history.series:
        by_quantity.setdefault((series.gate, series.quantity.name), []).append(series)
    breaks: dict[tuple[int, str], dict[str, None]] = {}
    for (gate, _), each in by_quantity.items():
        for old, new in pairwise(each):
            what = " and ".join(differences(old.conditions, new.conditions))
            breaks.setdefault((new.points[0].run, what), {})[gate] = None
    for (run, what), gates in sorted(breaks.items()):
        start = history.runs[run].name
        yield f"a new series starts at {start}, with another {what}: {some(list(gates))}"


def _where(history: History, shift: Shift) -> str:
    good, bad = history.runs[shift.good], history.runs[shift.bad]
    if good.identity == bad.identity:
        edits = "with uncommitted changes" if bad.build.modified else "with no change of commit"
        return f"between {good.path.name} and {bad.path.name}, {edits}"
    text = f"in {good.name}..{bad.name}"
    if good.build.depth and bad.build.depth and bad.build.depth > good.build.depth:
        commits = bad.build.depth - good.build.depth
        text = f"at commit {bad.name}" if commits == 1 else f"{text} ({commits:,} commits)"
    return f"{text}, with uncommitted changes" if bad.build.modified else text


def _event(history: History, shifts: list[Shift]) -> Details:
    first, said = shifts[0], []
    for shift in shifts[:MOST_LINES]:
        culprits = history.culprits(shift)[:MOST_CULPRITS] if shift.status == "standing" else []
        named = "; ".join(culprit_sentence(shift.series.quantity.name, one) for one in culprits)
        said.append(": ".join(filter(None, (shift.series.gate, sentence(shift), named))))
    if rest := shifts[MOST_LINES:]:
        said.append(f"and also {some(list(dict.fromkeys(shift.series.gate for shift in rest)))}")
    if first.status != "standing":
        return Details(title(history, first), [Items(said)], "faint", open=True)
    if first.shape == "drift":
        said.append(f"it grew most at {_largest_moves(history, first)}")
    good, bad, steps = history.runs[first.good], history.runs[first.bad], []
    if good.build.commit and bad.build.commit and good.build.commit != bad.build.commit:
        steps.append(_bisect(good, bad, first.series.gate))
    gate = first.series.gate if len({shift.series.gate for shift in shifts}) == 1 else "*"
    steps.append(f"if it is intended, add to --accepted: {gate}@{good.name}..{bad.name}=REASON")
    return Details(title(history, first), [Items(said), Code("\n".join(steps))], "bad", open=True)


def _largest_moves(history: History, drift: Shift) -> str:
    measure = drift.series.quantity.measure
    losses = [move for move in drift.moves if measure.loss(move.before, move.after) > 0]
    largest = sorted(losses, key=lambda move: -abs(move.after - move.before))[:MOST_MOVES]
    return ", ".join(
        f"{history.runs[move.bad].name} ({_growth(move.before, move.after):+.1%})"
        for move in losses
        if move in largest
    )


def _bisect(good: Revision, bad: Revision, gate: str) -> str:
    words = ["pgaio", "bisect", ".", "--good", good.name, "--bad", bad.name, "--gate", gate]
    options = [] if bad.profile == "quick" else [f"--pgaio-profile={bad.profile}"]
    for flag in ("--pgaio-size", "--pgaio-set", "--pgaio-build-bound"):
        if isinstance(given := bad.options.get(flag), dict):
            options += [f"{flag}={name}={_as_given(value)}" for name, value in given.items()]
    if options:
        words.append(f"--args={shlex.join(options)}")
    return shlex.join(words)


def _as_given(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_given, value))
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _size(shift: Shift) -> float:
    return abs(_growth(shift.before, shift.after))


def _growth(before: float, after: float) -> float:
    return (after - before) / (before or 1)
