"""One workload under every contender, sampled until each ratio is known well enough."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..record.gate import Check, Estimate, Evidence
from ..record.sample import Sample
from ..run.answers import Answers
from ..run.experiment import Experiment
from ..run.scheduler import Standing
from ..servers.host import Host, Variant
from ..verdict.precision import Interval, interval
from .lineup import Pair

SAMPLE_SECONDS = 0.3
MOST_RUNS = 8


class ToPrecision(Experiment):
    def __init__(
        self,
        host: Host,
        variants: Sequence[Variant],
        answers: Answers,
        pairs: Sequence[Pair],
        *,
        precision: float,
        error: float,
    ) -> None:
        """`error` is each pair's share of the table's."""
        super().__init__(host, variants, answers)
        self._precision = precision
        self._error = error
        self._logs: dict[Pair, list[float]] = {pair: [] for pair in pairs}
        self._intervals = dict.fromkeys(pairs, Interval(1, 0, math.inf))

    def standing(self) -> Standing | None:
        return Standing(rounds=self.rounds) if self._open() else None

    def step(self) -> None:
        """A contender whose ratios are all settled sits out, which leaves the time to the rest."""
        samples = self.take_round(self.shuffled(name for pair in self._open() for name in pair))
        for (ours, theirs), logs in self._logs.items():
            if ours in samples and theirs in samples:
                logs.append(math.log(samples[ours].cost / samples[theirs].cost))
                self._intervals[ours, theirs] = interval(logs, self._error)
        # Even the plainest difference needs about half this many rounds, so they come first.
        if self.rounds == round(4 * math.log(2 / self._error)):
            self._lengthen_samples()

    def evidence(self) -> Evidence:
        checks = [self._check(pair) for pair, logs in self._logs.items() if logs]
        return Evidence(sides=self.sides, first=self.first, checks=checks)

    def _lengthen_samples(self) -> None:
        """A start costs more than a short run, so several runs a server narrow intervals faster."""
        longest = max(min(map(length, side.samples)) for side in self.sides.values())
        runs = min(MOST_RUNS, max(1, round(SAMPLE_SECONDS / longest)))
        if all(map(_can_run_again, self.variants.values())):
            self.variants = {name: replace(v, runs=runs) for name, v in self.variants.items()}

    def _open(self) -> list[Pair]:
        return [pair for pair, seen in self._intervals.items() if not seen.settled(self._precision)]

    def _check(self, pair: Pair) -> Check:
        seen = self._intervals[pair]
        high = seen.high if seen.high < math.inf else None
        ours, theirs = (self.variants[name].build for name in pair)
        return Check(
            kind="fixed" if ours is theirs else "build",
            variant=pair[0],
            against=pair[1],
            bound=None,
            outcome=None,
            ratio=Estimate(value=seen.ratio, low=seen.low, high=high, pairs=len(self._logs[pair])),
            alpha=self._error,
        )


def length(sample: Sample) -> float:
    """One run's seconds. A throughput's cost is only that of one transaction."""
    return sample.interval * len(sample.series) or sample.cost


def _can_run_again(variant: Variant) -> bool:
    workload = variant.workload
    return variant.build.has_module("pg_buffercache") and (workload.restores or not workload.writes)
