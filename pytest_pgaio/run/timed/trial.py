"""A comparison of two variants against a bound, while it is being sampled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...record.gate import SUBJECT, Basis, Check, Estimate
from ...record.measures import Metric
from ...record.sample import Sample
from ...verdict.judge import FALSE_PASS, SequentialTest, estimate
from ..scheduler import FAIR_PAIRS, RED_PAIRS

GAIN_PAIRS = 24
"""A gate that has passed goes on to this many pairs, if that looks like proving a gain."""


@dataclass(frozen=True)
class Limit:
    """`variant` may cost at most `bound` times what `against` does. Under 1 is a speed-up."""

    basis: Basis
    against: str | None
    bound: float | None
    judged: bool = True
    variant: str = SUBJECT
    stored_cost: float = math.nan
    """Stands in for the other side where `against` is None."""
    measure: str = Metric.TIME
    enough: float | None = None
    """A wider bound, whose clearing passes a ratio that does not look to be over `bound`."""

    @property
    def sides(self) -> tuple[str, ...]:
        return (self.variant, self.against) if self.against else (self.variant,)


class Trial:
    def __init__(self, limit: Limit, alpha: float) -> None:
        self.limit = limit
        self.test = SequentialTest(limit.bound or 1, alpha)
        self._wider = SequentialTest(limit.enough, alpha) if limit.enough else None
        self.suspicion = 0.0
        self.spared = False
        """Both sides run the same code, so it passes unless it looks to be over its bound."""
        # The other way round: it "fails" if the reference is slower. A run's gates share 5%.
        self._gain = SequentialTest(1, min(5 * alpha, FALSE_PASS))

    @property
    def judged(self) -> bool:
        limit = self.limit
        # Other testbeds' ratios can only raise an alarm; staying under them proves nothing.
        if limit.basis == "elsewhere":
            return self.suspicion > 0
        return limit.judged and limit.bound is not None

    @property
    def cleared(self) -> bool:
        """Whether it passes by the wider bound alone, or by being spared."""
        if self.test.outcome != "inconclusive" or self.suspicion > 0:
            return False
        return self.spared or (self._wider is not None and self._wider.outcome == "pass")

    @property
    def open(self) -> bool:
        return self.judged and self.test.outcome == "inconclusive" and not self.cleared

    @property
    def pairs_to_settle(self) -> float:
        return min(test.pairs_to_settle() or math.inf for test in self._deciding)

    @property
    def fewest_pairs(self) -> float:
        return min(test.fewest_pairs_to_settle() for test in self._deciding)

    def wants_more(self, pairs_left: int) -> bool:
        """Stopping early changes no error bound. It only leaves the ratio inconclusive."""
        if not self.open:
            return self._gain_is_near and not self.spared
        patience = RED_PAIRS if self.suspicion > 0 else FAIR_PAIRS
        return len(self.test.logs) < patience or self.fewest_pairs <= pairs_left

    @property
    def _deciding(self) -> list[SequentialTest]:
        return [self.test, self._wider] if self._wider and self.suspicion <= 0 else [self.test]

    @property
    def _gain_is_near(self) -> bool:
        gain, pairs = self._gain, len(self._gain.logs)
        if not pairs or gain.outcome != "inconclusive" or gain.suspicion() <= 0:
            return False
        return (gain.pairs_to_settle() or GAIN_PAIRS) <= min(10, GAIN_PAIRS - pairs)

    def add(self, samples: Mapping[str, Sample]) -> None:
        """Take a round's samples, if it had the measure on both sides."""
        limit = self.limit
        costs = {name: sample.value(limit.measure) for name, sample in samples.items()}
        ours = costs.get(limit.variant)
        theirs = costs.get(limit.against) if limit.against else limit.stored_cost
        if not (ours and theirs):
            return
        for test in filter(None, (self.test, self._wider)):
            test.add(ours, theirs)
        self.suspicion = self.test.suspicion()
        if limit.basis == "build" and limit.measure == Metric.TIME:
            self._gain.add(theirs, ours)

    def check(self) -> Check:
        limit = self.limit
        outcome = "pass" if self.cleared else self.test.outcome
        return Check(
            kind=limit.basis,
            measure=limit.measure,
            cleared=limit.enough if self.cleared and not self.spared else None,
            variant=limit.variant,
            against=limit.against,
            bound=limit.bound,
            outcome=outcome if self.judged else None,
            ratio=estimate_of(self.test.logs),
            alpha=self.test.alpha,
            more_pairs=self.test.pairs_to_settle() if self.open else None,
            gain=self._gain.outcome == "fail",
        )


def estimate_of(logs: Sequence[float]) -> Estimate:
    value, low, high = estimate(logs)
    return Estimate(value=value, low=low, high=high if high < math.inf else None, pairs=len(logs))
