"""Steps and drift in one series, as a pure function of its values."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ..record.gate import Acceptance
from ..record.measures import Measure
from ..verdict.levels import RESOLUTION, exact_levels, noisy_levels
from .accept import AcceptedRange, Carried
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
class Shift:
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


def _levels(series: Series) -> list[Level]:
    points = series.points
    values = [point.value for point in points]
    if series.quantity.measure.exact:
        stretches = exact_levels(values)
    else:
        stretches = noisy_levels(values, [point.error for point in points])
    return [
        Level(points[s[0]], points[s[-1]], statistics.median(values[s.start : s.stop]))
        for s in stretches
    ]


def shifts_in(series: Series, ranges: Sequence[AcceptedRange], carried: Carried) -> list[Shift]:
    """Each move past the bound is a step. What the other moves add up to may be a drift."""
    measure, moves = series.quantity.measure, []
    for old, new in pairwise(_levels(series)):
        good, bad = old.last.run, new.first.run
        reasons = (one.reason for one in ranges if one.covers(good, bad))
        moves.append(Move(good, bad, old.value, new.value, next(reasons, None)))
    for acceptance, runs in carried:
        if excused := _excused(measure, moves, acceptance, runs):
            moves[moves.index(excused)] = replace(excused, accepted=acceptance.reason)
    shifts, others = [], []
    for number, move in enumerate(moves):
        past_bound = measure.is_worse(move.before, move.after)
        if move.accepted:
            if past_bound:
                shifts.append(Shift(series, "step", "accepted", (move,)))
        elif past_bound and not _recovers(measure, move, moves[number + 1 :]):
            shifts.append(Shift(series, "step", "standing", (move,)))
        else:
            others.append(move)
            if past_bound:
                shifts.append(Shift(series, "step", "recovered", (move,)))
    if drift := _drift(measure, others):
        shifts.append(Shift(series, "drift", "standing", drift))
    return shifts


def _excused(
    measure: Measure, moves: Sequence[Move], acceptance: Acceptance, runs: Sequence[int]
) -> Move | None:
    """One move, however many runs repeat the acceptance: its first step, or else its first loss."""
    covered = [
        move
        for move in moves
        if not move.accepted
        and measure.loss(move.before, move.after) > 0
        and acceptance.covers(measure.name, measure.times_worse(move.before, move.after))
        and any(move.good < run <= move.bad for run in runs)
    ]
    steps = [move for move in covered if measure.is_worse(move.before, move.after)]
    return next(iter(steps or covered), None)


def _recovers(measure: Measure, step: Move, later: Sequence[Move]) -> bool:
    value = step.after
    for move in later:
        if not move.accepted or measure.is_worse(move.after, move.before):
            value += move.after - move.before
        if not measure.is_worse(step.before, value):
            return True
    return False


def _drift(measure: Measure, moves: Sequence[Move]) -> tuple[Move, ...]:
    """The moves from the best level to today's, if today's is past the bound of that one."""
    if not moves:
        return ()
    # The levels as they would have been without the moves that are accounted for.
    values = [moves[-1].after]
    for move in reversed(moves):
        values.append(values[-1] - (move.after - move.before))
    values.reverse()
    today = values[-1]
    losses = {n: abs(today - v) for n, v in enumerate(values) if measure.is_worse(v, today)}
    if not losses:
        return ()
    same = RESOLUTION * today
    best = max(losses.values())
    start = max(n for n, loss in losses.items() if loss >= best - same)
    end = next(
        n
        for n in range(start + 1, len(values))
        if abs(values[n] - today) <= same and measure.is_worse(values[start], values[n])
    )
    return tuple(moves[start:end])
