"""Which of several candidates is best over several workloads, if the evidence says so."""

import itertools
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence

from ..record.comparison import VariantInfo
from .precision import ERROR, Interval, interval

SMALLEST_GAIN = 1.02
_UNITS = {"MB": 2**10, "GB": 2**20, "TB": 2**30, "us": 1e-3, "s": 1e3, "min": 6e4, "h": 3.6e6}

Pair = tuple[str, str]
Logs = Mapping[Pair, Sequence[float]]
"""For two candidates, the logarithm of the first's cost over the second's in each round."""


class Ranking:
    def __init__(self, workloads: Mapping[str, Logs]) -> None:
        # Among many comparisons some win by luck, so they share one chance of error.
        error = ERROR / sum(map(len, workloads.values()))
        self._ratios = {
            name: _completed({pair: interval(logs, error) for pair, logs in pairs.items()})
            for name, pairs in workloads.items()
        }
        pairs = (pair for ratios in self._ratios.values() for pair in ratios)
        self.candidates = list(dict.fromkeys(name for pair in pairs for name in pair))

    def ratios(self, ours: str, theirs: str) -> dict[str, Interval]:
        """On each workload that has both."""
        found = self._ratios.items()
        return {name: ratios[ours, theirs] for name, ratios in found if (ours, theirs) in ratios}

    def beats(self, ours: str, theirs: str) -> bool:
        """Faster for certain somewhere, slower for certain nowhere, and ahead on the whole."""
        ratios = self.ratios(ours, theirs).values()
        return (
            any(ratio.high < 1 / SMALLEST_GAIN for ratio in ratios)
            and not any(ratio.low > SMALLEST_GAIN for ratio in ratios)
            and self.overall(ours, theirs) < 1
        )

    def overall(self, ours: str, theirs: str) -> float:
        ratios = [found.ratio for found in self.ratios(ours, theirs).values()]
        return statistics.geometric_mean(ratios) if ratios else 1

    def in_order(self, base: str) -> list[str]:
        return sorted(self.candidates, key=lambda name: self.overall(name, base))

    def unbeaten(self) -> list[str]:
        names = self.candidates
        return [name for name in names if not any(self.beats(other, name) for other in names)]

    def choice(self, default: str, distance: Callable[[str], tuple[float, ...]]) -> str | None:
        """Of those that none beats, the nearest to the default that was shown to beat it."""

        def preference(name: str) -> tuple[object, ...]:
            unproven = not self.beats(name, default)
            return name != default, unproven, distance(name), self.overall(name, default)

        return min(self.unbeaten(), key=preference, default=None)

    def winner(self) -> str | None:
        """The one that beats every other, and so the runner-up and the default."""
        for name in self.candidates:
            if all(self.beats(name, other) for other in self.candidates if other != name):
                return name
        return None


def distance(one: VariantInfo, other: VariantInfo) -> tuple[float, ...]:
    """Whether the method differs, in how many values they differ, and by what factor in all."""
    methods, _, workers = zip(*(each.setup.partition("-") for each in (one, other)), strict=True)
    pairs = [(value, other.settings.get(name, "")) for name, value in one.settings.items()]
    differing = [pair for pair in [*pairs, workers] if pair[0] != pair[1] and all(pair)]
    factors = (abs(_magnitude(ours) - _magnitude(theirs)) for ours, theirs in differing)
    return methods[0] != methods[1], len(differing), round(sum(factors), 9)


def _magnitude(value: str) -> float:
    """The logarithm of a number with any of PostgreSQL's units. Words are all alike."""
    found = re.fullmatch(r"(\d+\.?\d*) *([a-zA-Z]*)", value)
    return math.log(max(0.01, float(found[1])) * _UNITS.get(found[2], 1)) if found else 0


def _completed(measured: Mapping[Pair, Interval]) -> dict[Pair, Interval]:
    """With each inverse, and with the pairs that met only through others.

    If all the measured intervals hold, then so does any product of them.
    """
    ratios = dict(measured)
    for (ours, theirs), found in measured.items():
        inverse = Interval(
            1 / found.ratio, 1 / found.high, 1 / found.low if found.low else math.inf
        )
        ratios.setdefault((theirs, ours), inverse)
    names = dict.fromkeys(name for pair in measured for name in pair)
    for via, ours, theirs in itertools.permutations(names, 3):
        if (ours, theirs) not in ratios and (ours, via) in ratios and (via, theirs) in ratios:
            first, second = ratios[ours, via], ratios[via, theirs]
            ratios[ours, theirs] = Interval(
                first.ratio * second.ratio, first.low * second.low, first.high * second.high
            )
    return ratios
