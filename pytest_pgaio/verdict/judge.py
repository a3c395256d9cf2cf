"""The sequential judge: is the typical ratio of paired costs over or under a bound?

It is a test by betting (Shafer 2021, "Testing by betting"; Waudby-Smith and Ramdas 2024,
"Estimating means of bounded random variables by betting"). A gambler stakes part of their wealth
on the side of the bound that each pair falls on. If log-ratios are symmetric about a ratio that is
not on that side, no bet gains on average, so by Ville's inequality wealth ever reaches 1 / alpha
with a chance of at most alpha. That holds whenever we stop, and however heavy the tails are.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..record.counts import Outcome

FALSE_PASS = 0.05
# (scale of a log-ratio, stake). Wealth is split over a quiet machine, a noisy one, and one
# whose bursts throw pairs far to either side and would ruin a high stake. The payoff
# tanh(x / scale) is the best bet against a Gaussian shift, and bounds what one stall costs.
BETS = ((0.04, 0.9), (0.25, 0.85), (0.1, 0.4))
# Real pairs are never perfectly fair: an excess of half a percent is not evidence of a failure.
SLACK = 0.005


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    ratio: float
    """The typical ratio: where bets on "higher" and on "lower" do equally well."""
    low: float
    """`low` and `high` each err with a chance of at most 5%. They start at 0 and infinity."""
    high: float
    pairs: int


def judge(
    pairs: Iterable[tuple[float, float]], bound: float = 1.10, alpha: float = 0.002
) -> Judgement:
    """Read `(subject, control)` costs until their ratio is clearly over or under `bound`.

    A false fail has a chance of at most `alpha`, and a false pass of at most 5%.
    """
    test = SequentialTest(bound, alpha)
    for subject, control in pairs:
        if test.add(subject, control) != "inconclusive":
            break
    return test.judgement()


class SequentialTest:
    """`judge`, one pair at a time. Pairs after the decision only narrow the interval."""

    def __init__(self, bound: float, alpha: float) -> None:
        if not 0 < bound < math.inf:
            raise ValueError(f"bound must be a finite number above 0, got {bound}")
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, got {alpha}")
        self.bound = bound
        self.alpha = alpha
        self.outcome: Outcome = "inconclusive"
        self.logs: list[float] = []
        self._over = self._under = [0.0] * len(BETS)

    def add(self, subject: float, control: float) -> Outcome:
        if not (0 < subject < math.inf and 0 < control < math.inf):
            raise ValueError(
                f"pair {len(self.logs) + 1} is ({subject}, {control}); "
                "costs must be finite and above 0"
            )
        self.logs.append(math.log(subject) - math.log(control))
        excess = self.logs[-1] - math.log(self.bound)
        self._over = _bet(self._over, excess - SLACK)
        self._under = _bet(self._under, -excess)
        if _mean(self._over) >= -math.log(self.alpha):
            # While sampling goes on, a fail may follow a pass. Its error bound is unaffected.
            self.outcome = "fail"
        elif self.outcome == "inconclusive" and _mean(self._under) >= -math.log(FALSE_PASS):
            self.outcome = "pass"
        return self.outcome

    def judgement(self) -> Judgement:
        return Judgement(self.outcome, *estimate(self.logs), len(self.logs))

    def suspicion(self) -> float:
        """How far bets on "over" lead those on "under". Above 0, the ratio is over the bound."""
        centre = math.log(self.bound)
        return _wealth(self.logs, centre) - _wealth([-value for value in self.logs], -centre)

    def pairs_to_settle(self) -> int | None:
        """How many more pairs like those so far would decide it; None if they never would."""
        needed = []
        for wealths, target in ((self._over, self.alpha), (self._under, FALSE_PASS)):
            if (best := max(wealths)) > 0:
                whole = math.log(len(BETS) / target) / best * len(self.logs)
                needed.append(max(1, math.ceil(whole) - len(self.logs)))
        return min(needed, default=None)

    def fewest_pairs_to_settle(self) -> float:
        """The same, should the ratio lie a standard error further from the bound than it seems."""
        if len(self.logs) < 2:
            return 1
        excesses = [value - math.log(self.bound) for value in self.logs]
        luck = statistics.stdev(excesses) / math.sqrt(len(excesses))
        sides = (
            (self._over, self.alpha, [excess - SLACK + luck for excess in excesses]),
            (self._under, FALSE_PASS, [luck - excess for excess in excesses]),
        )
        needed = [math.inf]
        for wealths, target, hoped in sides:
            for wealth, (scale, stake) in zip(wealths, BETS, strict=True):
                gain = statistics.fmean(math.log1p(stake * math.tanh(x / scale)) for x in hoped)
                if gain > 0:
                    needed.append((math.log(len(BETS) / target) - wealth) / gain)
        return max(1, min(needed))


def estimate(logs: Sequence[float], error: float = FALSE_PASS) -> tuple[float, float, float]:
    """The typical ratio, and the range of ratios that the bets have not ruled out."""
    if not logs:
        return math.nan, 0, math.inf
    mirrored = [-value for value in logs]
    target = -math.log(error)

    def crossing(values: Sequence[float], gap: bool = False) -> float:
        """The largest centre for which betting on "higher" wins; wealth falls as it rises."""
        low, high = min(values) - 5, max(values) + 5
        if not gap and _wealth(values, low) < target:
            return -math.inf
        for _ in range(36):
            middle = (low + high) / 2
            rival = _wealth(mirrored, -middle) if gap else target
            low, high = (middle, high) if _wealth(values, middle) >= rival else (low, middle)
        return low

    ends = (crossing(logs, gap=True), crossing(logs), -crossing(mirrored))
    ratio, low, high = (math.exp(end) if end < 700 else math.inf for end in ends)
    return ratio, min(low, ratio), max(high, ratio)


def _bet(wealths: list[float], excess: float) -> list[float]:
    return [
        wealth + math.log1p(stake * math.tanh(excess / scale))
        for wealth, (scale, stake) in zip(wealths, BETS, strict=True)
    ]


def _wealth(values: Sequence[float], centre: float) -> float:
    return _mean(
        [
            sum(math.log1p(stake * math.tanh((value - centre) / scale)) for value in values)
            for scale, stake in BETS
        ]
    )


def _mean(logs: list[float]) -> float:
    """The logarithm of the mean of wealths that are given as logarithms."""
    top = max(logs)
    return top + math.log(sum(math.exp(value - top) for value in logs) / len(logs))
