"""Change points: cutting a series into stretches that each keep one level.

The fit is the Potts model with absolute errors (Friedrich, Kempe, Liebscher and Winkler 2008,
"Complexity penalized M-estimation"), solved by the Viterbi algorithm over the values that occur
(Storath, Weinmann and Unser 2017, "Jump-penalized least absolute values estimation of scalar or
circle-valued signals"). A level is a median, so a stray run hardly moves it. The price of a cut
is set from what is known about the noise.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

RESOLUTION = 0.002
"""Exact counts that differ by less than this share are the same. They repeat within half of it."""
LEAST_NOISE = 0.01
# The median of |a - b| for two Gaussian values, in standard deviations of one.
MEDIAN_GAP = 0.954


def exact_levels(counts: Sequence[float]) -> list[range]:
    """Stretches of counts that repeat. One record is enough to make a level."""
    return _fit([math.log(count + 1e-3) for count in counts], RESOLUTION)  # A count may be 0.


def noisy_levels(ratios: Sequence[float], errors: Sequence[float]) -> list[range]:
    """Stretches of timed ratios. `errors` are the half-widths of their log-intervals.

    Runs differ by more than their intervals say, so the gaps between neighbours count too, once
    there are enough of them that one step is not taken for the noise.
    """
    logs = [math.log(ratio) for ratio in ratios]
    gaps = [abs(after - before) for before, after in pairwise(logs)]
    noise = max(statistics.median(errors) / 2, LEAST_NOISE)
    if len(gaps) >= 3:
        noise = max(noise, statistics.median(gaps) / MEDIAN_GAP)
    # As in the Bayesian information criterion, the price grows with the log of the length.
    return _fit(logs, noise * (3 + math.log(len(logs))))


def _fit(values: list[float], price: float) -> list[range]:
    if max(values) - min(values) <= RESOLUTION:
        return [range(len(values))]
    # A median is one of the values, and those that are much closer than the price are alike.
    grain = price / 50
    levels = np.unique(np.round(np.array(values) / grain)) * grain
    # For each level: the least cost of a fit that ends on it, and where its last stretch starts.
    costs, starts = np.zeros(len(levels)), np.zeros(len(levels), dtype=int)
    best, best_starts = 0, []
    for place, value in enumerate(values):
        with_a_cut = costs[best] + price
        starts[costs > with_a_cut] = place
        costs = np.minimum(costs, with_a_cut) + np.abs(levels - value)
        best = int(costs.argmin())
        best_starts.append(int(starts[best]))
    cuts = [len(values)]
    while cuts[-1]:
        cuts.append(best_starts[cuts[-1] - 1])
    return [range(start, end) for start, end in pairwise(reversed(cuts))]
