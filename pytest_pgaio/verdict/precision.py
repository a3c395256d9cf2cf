"""Sampling to a precision: an interval for the typical ratio that holds whenever sampling stops.

It is a confidence sequence by betting (Waudby-Smith and Ramdas 2024, "Estimating means of bounded
random variables by betting"). For each candidate ratio, one gambler bets that pairs fall above it
and another that they fall below. If log-ratios are symmetric about the candidate, then by Ville's
inequality each ever multiplies their wealth by 2 / error with a chance of at most error / 2. The
interval holds the candidates at which neither has.

The judge bets high, to tell a large change from a bound in a few pairs. A narrow interval needs
small stakes over many pairs, and a payoff that fits the noise at hand.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

ERROR = 0.05
"""The chance that any interval of a table misses its ratio."""
STATEMENTS_SHARE = 0.1
"""Of a pair's error, for the statements of an SQL file or the latencies of a pgbench script."""
STAKES = np.array([[0.98], [0.6], [0.35], [0.2]])
"""Wealth is split evenly over these, which do best after about 10, 50, 150 and 500 pairs."""
FIRST_SCALE = 0.05
SMALLEST_SCALE = 0.001
MEMORY = 30
SLACK = 0.005
"""Real pairs are never perfectly fair, so half a percent is not called a difference."""
PLAIN_GAP = 2
PLAIN_PRODUCT = 25
"""So two rounds must be 5 times apart, three 2.9 times, and five or more twice."""
PLAIN_SECONDS = 0.05
"""One wait for a core can make a shorter sample many times longer."""

Finding = Literal["faster", "slower", "within", "unsettled"]


@dataclass(frozen=True)
class Interval:
    """A ratio of costs. Its ends are 0 and infinity until there are enough pairs."""

    ratio: float
    low: float
    high: float

    def finding(self, precision: float) -> Finding:
        if 1 - precision <= self.low and self.high <= 1 + precision:
            return "within"
        if self.high < 1 - SLACK:
            return "faster"
        if self.low > 1 + SLACK:
            return "slower"
        return "unsettled"

    def settled(self, precision: float) -> bool:
        """Whether it gives a finding, and reaches no further than `precision` to either side."""
        narrow = self.high <= self.low * (1 + precision) ** 2
        return narrow and self.finding(precision) != "unsettled"


def interval(logs: Sequence[float], error: float = ERROR) -> Interval:
    """`logs` are the logarithms of paired ratios, in the order in which they were taken."""
    values, scales = np.array(logs), _scales(logs)

    def wealth(centre: float, direction: int) -> float:
        payoffs = np.tanh(direction * (values - centre) / scales)
        wealths = np.log1p(STAKES * payoffs).sum(axis=1)
        return float(np.logaddexp.reduce(wealths)) - math.log(len(STAKES))

    target = math.log(2 / error)
    far_below, far_above = min(logs) - 5, max(logs) + 5
    centre = _last(lambda at: wealth(at, 1) >= wealth(at, -1), far_below, far_above)
    low, high = -math.inf, math.inf
    if wealth(far_below, 1) >= target and wealth(far_above, -1) >= target:
        low = _last(lambda at: wealth(at, 1) >= target, far_below, centre)
        high = _last(lambda at: wealth(at, -1) >= target, far_above, centre)
    return Interval(math.exp(centre), math.exp(low), math.exp(high))


def plain(
    ours: Sequence[float], theirs: Sequence[float], seconds: float
) -> tuple[float, float] | None:
    """The range of the paired ratios, if the two sides' costs lie further apart than noise goes.

    `seconds` is how long the slower side's samples last.
    """
    if len(ours) < 2 or seconds < PLAIN_SECONDS:
        return None
    gap = max(min(ours) / max(theirs), min(theirs) / max(ours))
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    is_plain = gap >= max(PLAIN_GAP, PLAIN_PRODUCT ** (1 / len(ours)))
    return (min(ratios), max(ratios)) if is_plain else None


def _scales(logs: Sequence[float]) -> np.ndarray:
    """The noise before each pair. A bet may depend on earlier pairs, but never on its own."""
    steps = [FIRST_SCALE, FIRST_SCALE, *np.abs(np.diff(logs))]
    scales = []
    for count in range(1, len(logs) + 1):
        recent = sorted(steps[max(0, count - MEMORY) : count])
        scales.append(max(SMALLEST_SCALE, recent[len(recent) // 2]))
    return np.array(scales)


def _last(holds: Callable[[float], bool], start: float, end: float) -> float:
    """The last point from `start` to `end` at which `holds` does, by bisection."""
    for _ in range(24):
        middle = (start + end) / 2
        if holds(middle):
            start = middle
        else:
            end = middle
    return start
