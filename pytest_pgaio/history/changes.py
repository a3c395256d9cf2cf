"""Steps and drift in one series, as a pure function of its values."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from ..verdict.levels import RESOLUTION, exact_levels, noisy_levels
from .accept import Acceptance
from .series import Point, Series


@dataclass(frozen=True)
class Level:
    first: Point
    last: Point
    value: float


@dataclass(frozen=True)
class Move:
    """From one level to the next. It came after run `good`, and by run `bad`."""

    good: int
    bad: int
    before: float
    after: float
    accepted: str | None
    """The user's reason."""


@dataclass(frozen=True)
class Change:
    series: Series
    shape: Literal["step", "drift"]
    status: Literal["standing", "accepted", "recovered"]
    moves: tuple[Move, ...]

    @property
    def good(self) -> int:
        return self.moves[0].good

    @property
    def bad(self) -> int:
        return self.moves[-1].bad

    @property
    def before(self) -> float:
        """A drift leaves out the steps within it, so this need not be a value that was seen."""
        return self.after - sum(move.after - move.before for move in self.moves)

    @property
    def after(self) -> float:
        return self.moves[-1].after

    def spans(self) -> list[tuple[int, int]]:
        """The runs before and after each stretch of its moves that no step interrupts."""
        spans = [(self.good, self.moves[0].bad)]
        for earlier, move in pairwise(self.moves):
            start = spans.pop()[0] if earlier.after == move.before else move.good
            spans.append((start, move.bad))
        return spans


def levels_of(series: Series) -> list[Level]:
    points = series.points
    values = [point.value for point in points]
    if series.measure.exact:
        stretches = exact_levels(values)
    else:
        stretches = noisy_levels(values, [point.error for point in points])
    return [
        Level(points[s[0]], points[s[-1]], statistics.median(values[s.start : s.stop]))
        for s in stretches
    ]


def changes_in(
    series: Series, levels: Sequence[Level], acceptances: Sequence[Acceptance]
) -> list[Change]:
    """Each move past the bound is a step. What the other moves add up to may be a drift."""
    moves = []
    for old, new in pairwise(levels):
        good, bad = old.last.run, new.first.run
        reasons = (one.reason for one in acceptances if one.covers(good, bad))
        moves.append(Move(good, bad, old.value, new.value, next(reasons, None)))
    changes, others = [], []
    for number, move in enumerate(moves):
        past_bound = series.measure.worse(move.before, move.after)
        if move.accepted:
            if past_bound:
                changes.append(Change(series, "step", "accepted", (move,)))
        elif past_bound and not _recovers(series, move, moves[number + 1 :]):
            changes.append(Change(series, "step", "standing", (move,)))
        else:
            others.append(move)
            if past_bound:
                changes.append(Change(series, "step", "recovered", (move,)))
    if drift := _drift(series, others):
        changes.append(Change(series, "drift", "standing", drift))
    return changes


def _recovers(series: Series, step: Move, later: Sequence[Move]) -> bool:
    value = step.after
    for move in later:
        if not move.accepted or series.measure.worse(move.after, move.before):
            value += move.after - move.before
        if not series.measure.worse(step.before, value):
            return True
    return False


def _drift(series: Series, moves: Sequence[Move]) -> tuple[Move, ...]:
    """The moves from the best level to today's, if today's is past the bound of that one."""
    if not moves:
        return ()
    # The levels as they would have been without the moves that are accounted for.
    values = [moves[-1].after]
    for move in reversed(moves):
        values.append(values[-1] - (move.after - move.before))
    values.reverse()
    today = values[-1]
    losses = {n: abs(today - v) for n, v in enumerate(values) if series.measure.worse(v, today)}
    if not losses:
        return ()
    same = RESOLUTION * today
    best = max(losses.values())
    start = max(n for n, loss in losses.items() if loss >= best - same)
    end = next(
        n
        for n in range(start + 1, len(values))
        if abs(values[n] - today) <= same and series.measure.worse(values[start], values[n])
    )
    return tuple(moves[start:end])
