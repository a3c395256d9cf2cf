"""A comparison of two variants against a bound, while it is being sampled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...record.gate import SUBJECT, Basis, Check, Estimate
from ...verdict.judge import FALSE_PASS, SequentialTest, estimate

SHOWN_PAIRS = 6
"""The fewest pairs that give a useful interval."""
GAIN_PAIRS = 24
"""A gate that has passed goes on to this many pairs, if that looks like proving a gain."""


@dataclass(frozen=True)
class Comparison:
    """`variant` may cost at most `bound` times what `against` does. Under 1 is a speed-up."""

    basis: Basis
    against: str | None
    bound: float | None
    judged: bool = True
    variant: str = SUBJECT
    stored_cost: float = math.nan
    """Stands in for the other side where `against` is None."""

    @property
    def sides(self) -> tuple[str, ...]:
        return (self.variant, self.against) if self.against else (self.variant,)


class Trial:
    def __init__(self, comparison: Comparison, alpha: float) -> None:
        self.comparison = comparison
        self.test = SequentialTest(comparison.bound or 1, alpha)
        self.suspicion = 0.0
        # The other way round: it "fails" if the reference is slower. A run's gates share 5%.
        self._gain = SequentialTest(1, min(5 * alpha, FALSE_PASS))

    @property
    def judged(self) -> bool:
        comparison = self.comparison
        # Other testbeds' ratios can only raise an alarm; staying under them proves nothing.
        if comparison.basis == "elsewhere":
            return self.suspicion > 0
        return comparison.judged and comparison.bound is not None

    @property
    def open(self) -> bool:
        return self.judged and self.test.outcome == "inconclusive"

    @property
    def wants_more(self) -> bool:
        unshown = not self.judged and len(self.test.logs) < SHOWN_PAIRS
        return self.open or unshown or self._gain_is_near

    @property
    def _gain_is_near(self) -> bool:
        gain, pairs = self._gain, len(self._gain.logs)
        if not pairs or gain.outcome != "inconclusive" or gain.suspicion() <= 0:
            return False
        return (gain.pairs_to_settle() or GAIN_PAIRS) <= min(10, GAIN_PAIRS - pairs)

    def add(self, costs: Mapping[str, float]) -> None:
        """Take a round's costs, if it had both sides."""
        comparison = self.comparison
        if all(name in costs for name in comparison.sides):
            other = costs[comparison.against] if comparison.against else comparison.stored_cost
            self.test.add(costs[comparison.variant], other)
            self.suspicion = self.test.suspicion()
            if comparison.basis == "build":
                self._gain.add(other, costs[comparison.variant])

    def check(self) -> Check:
        comparison = self.comparison
        return Check(
            kind=comparison.basis,
            variant=comparison.variant,
            against=comparison.against,
            bound=comparison.bound,
            outcome=self.test.outcome if self.judged else None,
            ratio=estimate_of(self.test.logs),
            alpha=self.test.alpha,
            more_pairs=self.test.pairs_to_settle() if self.open else None,
            gain=self._gain.outcome == "fail",
        )


def estimate_of(logs: Sequence[float]) -> Estimate:
    value, low, high = estimate(logs)
    return Estimate(value=value, low=low, high=high if high < math.inf else None, pairs=len(logs))
