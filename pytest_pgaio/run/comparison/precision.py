"""One cell's variants, sampled until each ratio of their times is known well enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...hosts.host import Host, Variant
from ...record.counts import Change
from ...record.gate import Basis, Check, Estimate, Evidence, Finding
from ...record.measures import Metric
from ...record.sample import Sample
from ...verdict import wording
from ...verdict.precision import STATEMENTS_SHARE, Interval, interval, plain
from ..answers import Answers
from ..experiment import Experiment
from ..scheduler import Standing
from .grid import Pair

SAMPLE_SECONDS = 0.3
MOST_RUNS = 8
MOST_OWED_ROUNDS = 30
ERROR_SHARES = {
    Metric.TIME: 1 - STATEMENTS_SHARE,
    Metric.LATENCY_P50: STATEMENTS_SHARE / 2,
    Metric.LATENCY_P99: STATEMENTS_SHARE / 2,
}
"""What gets an interval where the samples have it, and its share of a pair's error."""


class PrecisionExperiment(Experiment):
    def __init__(
        self,
        host: Host,
        variants: Sequence[Variant],
        pairs: Sequence[Pair],
        *,
        precision: float,
        error: float,
    ) -> None:
        """`error` is each pair's share of the table's."""
        self.notes: list[str] = []
        super().__init__(host, variants, Answers(self.notes.append))
        self.changes: dict[Pair, list[Change]] = {pair: [] for pair in pairs}
        """How the exact counts of each pair differ, once they have been taken."""
        self._precision = precision
        self._error = error
        self._unsettled = list(pairs)

    def standing(self) -> Standing | None:
        if not self._unsettled:
            return None
        owed = self.rounds < MOST_OWED_ROUNDS and not all(map(self._is_stated, self._unsettled))
        return Standing(self.rounds, even=True, owed=owed)

    def step(self) -> None:
        """A variant whose ratios are all settled sits out, which leaves the time to the rest."""
        self.take_round(self.shuffled(name for pair in self._unsettled for name in pair))
        seen = {pair: self._interval(pair, Metric.TIME) for pair in self.changes}
        self._unsettled = [pair for pair in seen if not seen[pair].settled(self._precision)]
        # Even the plainest difference needs about half this many rounds, so they come first.
        if self.rounds == round(4 * math.log(2 / self._error)):
            self._lengthen_samples()

    def check_answers(self, variants: Sequence[Variant]) -> None:
        """Run each once, outside any round."""
        for variant, taken in zip(variants, self.host.sample(variants), strict=True):
            self.note(variant, taken.sample.answer, taken.settings, None)

    def evidence(self) -> Evidence:
        checks = list(self._checks())
        return Evidence(
            sides=self.sides,
            first=self.first,
            checks=checks,
            findings=[self._finding(check) for check in checks if check.measure == Metric.TIME],
            notes=self.notes,
        )

    def _lengthen_samples(self) -> None:
        """A start costs more than a short run, so several runs a server narrow intervals faster."""
        longest = max(min(map(length, side.samples)) for side in self.sides.values())
        runs = min(MOST_RUNS, max(1, round(SAMPLE_SECONDS / longest)))
        if all(map(_can_run_again, self.variants.values())):
            self.variants = {name: replace(v, runs=runs) for name, v in self.variants.items()}

    def _paired(self, pair: Pair, measure: str) -> tuple[list[float], list[float]]:
        ours, theirs = (
            {sample.round: value for sample in samples if (value := sample.value(measure))}
            for samples in (self.sides[name].samples for name in pair)
        )
        rounds = [number for number in ours if number in theirs]
        return [ours[number] for number in rounds], [theirs[number] for number in rounds]

    def _logs(self, pair: Pair, measure: str) -> list[float]:
        return [math.log(a / b) for a, b in zip(*self._paired(pair, measure), strict=True)]

    def _interval(self, pair: Pair, measure: Metric) -> Interval:
        return interval(self._logs(pair, measure), self._error * ERROR_SHARES[measure])

    def _plain(self, pair: Pair, measure: str) -> tuple[float, float] | None:
        ours, theirs = self._paired(pair, measure)
        seconds = max(min(map(length, self.sides[name].samples)) for name in pair)
        return plain(ours, theirs, seconds)

    def _is_stated(self, pair: Pair) -> bool:
        if not self.rounds:
            return False
        return self._interval(pair, Metric.TIME).high < math.inf or bool(
            self._plain(pair, Metric.TIME)
        )

    def _checks(self) -> Iterator[Check]:
        for measure, share in ERROR_SHARES.items():
            for pair, changes in self.changes.items():
                if not (rounds := len(self._logs(pair, measure))):
                    continue
                seen = self._interval(pair, measure)
                high = seen.high if seen.high < math.inf else None
                yield Check(
                    kind=self._basis(pair),
                    measure=str(measure),
                    variant=pair[0],
                    against=pair[1],
                    bound=None,
                    outcome=None,
                    ratio=Estimate(value=seen.ratio, low=seen.low, high=high, pairs=rounds),
                    plain=None if high else self._plain(pair, measure),
                    alpha=self._error * share,
                    changes=changes if measure == Metric.TIME else [],
                )

    def _basis(self, pair: Pair) -> Basis:
        ours, theirs = (self.variants[name].build for name in pair)
        return "fixed" if ours is theirs else "build"

    def _finding(self, check: Check) -> Finding:
        """A comparison has no bound to fail. It passes once it has reached its precision."""
        result = wording.check_change(check, self._precision)
        return Finding(
            basis=check.kind,
            outcome="inconclusive" if (check.variant, check.against) in self._unsettled else "pass",
            text=f"{check.variant} against {check.against}: {result}",
        )


def length(sample: Sample) -> float:
    """One run's seconds. A throughput's cost is only that of one transaction."""
    return sample.interval * len(sample.series) or sample.cost


def _can_run_again(variant: Variant) -> bool:
    workload = variant.workload
    return variant.build.has_module("pg_buffercache") and (workload.restores or not workload.writes)
