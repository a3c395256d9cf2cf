"""Interleaved rounds: every side once, in random order, until the verdict is clear."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .judge import SequentialTest, estimate
from .record import Check, Estimate, Role

SHOWN_PAIRS = 6
"""The fewest pairs that give a useful interval."""
GREEN_PAIRS = 10
"""Taken however late the run is."""
RED_PAIRS = 60
"""Taken however late the run is, by a gate that is heading over its bound."""


@dataclass
class Trial:
    """A check while it is being sampled."""

    kind: Literal["fixed", "stored", "build", "time"]
    against: Role | None
    bound: float | None
    judged: bool = True
    alpha: float = 0.002
    stored_cost: float = math.nan
    """Stands in for the other side where `against` is None."""
    test: SequentialTest = field(init=False)

    def __post_init__(self) -> None:
        self.test = SequentialTest(self.bound or 1, self.alpha)
        self.judged = self.judged and self.bound is not None

    @property
    def open(self) -> bool:
        return self.judged and self.test.outcome == "inconclusive"

    def check(self) -> Check:
        return Check(
            kind=self.kind,
            against=self.against,
            bound=self.bound,
            outcome=self.test.outcome if self.judged else None,
            ratio=estimate_of(self.test.logs),
            alpha=self.alpha,
            more_pairs=self.test.pairs_to_settle() if self.open else None,
        )


@dataclass(frozen=True)
class Limits:
    seconds: float
    min_pairs: int
    max_pairs: int


def estimate_of(logs: Sequence[float]) -> Estimate:
    value, low, high = estimate(logs)
    return Estimate(value=value, low=low, high=high if high < math.inf else None, pairs=len(logs))


def run_rounds(
    sample: Callable[[Role], float],
    trials: Sequence[Trial],
    limits: Limits,
    *,
    rng: random.Random,
    clock: Callable[[], float] = time.monotonic,
    progress: Callable[[int], None] = lambda pairs: None,
) -> list[Role]:
    """Returns the side that ran first in each round. A side stops once its checks are decided."""
    deadline = clock() + limits.seconds
    first: list[Role] = []
    extended: list[Trial] = []
    while len(first) < limits.max_pairs:
        pairs = len(first)
        if pairs < limits.min_pairs:
            live = list(trials)
        elif any(trial.judged and trial.test.outcome == "fail" for trial in trials):
            break
        else:
            live = [t for t in trials if t.open or (not t.judged and pairs < SHOWN_PAIRS)]
            if pairs >= GREEN_PAIRS and clock() > deadline:
                # A side that has stopped cannot come back: its samples would not line up.
                live = [t for t in live if len(t.test.logs) == pairs]
                heading = [t for t in live if estimate(t.test.logs)[0] > t.test.bound]
                extended += heading
                live = [t for t in live if t in heading or (t in extended and pairs < RED_PAIRS)]
            if not live:
                break
        roles: list[Role] = ["subject", *{t.against: None for t in live if t.against}]
        rng.shuffle(roles)
        costs = {role: sample(role) for role in roles}
        for trial in trials:
            if trial.against is None or trial.against in costs:
                other = costs[trial.against] if trial.against else trial.stored_cost
                trial.test.add(costs["subject"], other)
        first.append(roles[0])
        progress(len(first))
    return first


class Budget:
    """Shares a run's time among its gates. What one gate leaves, later ones may use."""

    def __init__(self, seconds: float, gates: int) -> None:
        self._left = seconds
        self._gates = gates
        self._granted = 0.0

    def grant(self) -> float:
        gates = max(1, self._gates)
        # Most gates need less than an even share, so any one may take up to three.
        self._granted = self._left * min(3 / gates, (gates + 1) / (2 * gates))
        return self._granted

    def charge(self, seconds: float, *, over_bound: bool) -> None:
        """What a gate over its bound took past its grant is not held against the others."""
        self._left = max(0, self._left - (min(seconds, self._granted) if over_bound else seconds))
        self._gates -= 1
        self._granted = 0
