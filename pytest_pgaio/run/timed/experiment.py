"""Interleaved rounds: each side that is still needed once, in random order."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from ...probes.base import Mode
from ...probes.waits import diagnose
from ...record.counts import Counted
from ...record.gate import CONTROL, REFERENCE, SUBJECT, Check, Evidence, Finding
from ...record.measures import Metric
from ...record.sample import Sample
from ...system.errors import NothingToCompare, PgaioError, Unavailable, Undecided
from ...verdict import counts, wording
from ..case import GateCase
from ..experiment import Experiment
from ..scheduler import Standing
from . import bounds
from .straddle import resettled
from .trial import Trial

LONGEST_DIAGNOSED = 60
LONGEST_COUNTED = 2
"""Seconds of a workload. Under callgrind it takes some 50 times as long."""
COUNTING_SECONDS = 30
"""Once a run has spent this long on the functions behind failures, further ones go without."""


class TimedExperiment(Experiment):
    def __init__(self, case: GateCase) -> None:
        terms = case.terms
        if not (case.plan.has_control or case.reference or terms.recording or terms.absolute):
            raise NothingToCompare("it has no control, so it runs only against a reference build")
        super().__init__(case.host, case.variants(timed=True), case.answers)
        self._case = case
        self._counted: Counted | None = None
        self._notes: list[str] = []
        limits = list(bounds.limits(case))
        # Two bounds on one ratio cost one share: whatever fails the higher fails the lower.
        ratios = len({(one.sides, one.measure) for one in limits if one.judged and one.bound}) or 1
        self._trials = [Trial(limit, terms.alpha / ratios) for limit in limits]

    def standing(self) -> Standing | None:
        if not self._needed():
            return None
        undecided = [trial for trial in self._trials if trial.open]
        return Standing(
            self.rounds,
            max((trial.suspicion for trial in undecided), default=-math.inf),
            max((trial.pairs_to_settle for trial in undecided), default=1),
            min((trial.fewest_pairs for trial in undecided), default=1),
            owed=self.rounds < self._case.terms.min_pairs,
            preferred=self._case.terms.runs_changed_code,
        )

    def step(self) -> None:
        try:
            samples = self._round_without_changed_code() or self.take_round(
                self.shuffled(self._needed())
            )
        except Undecided:
            if self.rounds or not (found := resettled(self.host, self.variants)):
                raise
            self.variants, note = found
            self._notes.append(note)
            samples = self.take_round(self.shuffled(self._needed()))
        for trial in self._trials:
            trial.add(samples)
        # A workload of the user's own may report no latencies.
        self._trials = [trial for trial in self._trials if trial.test.logs]

    def _round_without_changed_code(self) -> dict[str, Sample] | None:
        """The first round, if no trap fires in it. One that does takes time, and spoils it."""
        if self.rounds or not (traps := self._case.traps):
            return None
        order = self.shuffled(self._needed())
        variants = [self.variants[name] for name in order]
        armed = [
            v if v.name == REFERENCE else replace(v, env={**v.env, **traps.env}) for v in variants
        ]
        taken = self.sample(armed)
        try:
            if traps.take():
                return None
        except Unavailable:
            return None
        for trial in self._trials:
            trial.spared = True
        return self.keep_round(order, taken)

    def evidence(self) -> Evidence:
        case, timing = self._case, bounds.timing_of(self._case)
        # An alarm that was not raised is no part of the account.
        trials = [t for t in self._trials if t.judged or t.limit.basis != "elsewhere"]
        measured = Evidence(
            sides=self.sides,
            first=self.first,
            spared=any(trial.spared for trial in self._trials),
            counted=self._counted,
            checks=[trial.check() for trial in trials],
            stored_ratio=timing.ratio if timing else None,
            stored_cost=timing.cost if timing else None,
            stored_elsewhere={} if timing else bounds.ratios_of(case),
        )
        judged = [check for check in measured.checks if check.outcome]
        findings = [_finding(case, measured, check) for check in judged or measured.checks[:1]]
        no_time = case.terms.absolute and not case.terms.recording and not timing
        no_ratio = bounds.uses_stored_ratio(case) and not (timing and timing.ratio)
        return measured.model_copy(
            update={
                "findings": findings or [Finding(basis="time", outcome=None, text="")],
                "gaps": [case.no_baseline] if no_time or no_ratio else [],
                "blocking_gaps": [case.no_baseline] if no_time else [],
                "notes": [*self._notes, *_stalls(measured)],
            }
        )

    def diagnose(self) -> list[str]:
        if self._case.plan.workload.seconds() > LONGEST_DIAGNOSED or self.host.same_for_all_builds:
            return []
        try:
            for name, variant in self.variants.items():
                self.sides[name].diagnosis = diagnose(self.host, variant)
        except PgaioError as error:
            return [f"the untimed round failed: {error}"]
        if other := self._side_with_other_code():
            try:
                self._counted = self._count_functions(other)
            except PgaioError as error:
                return [f"its functions were not counted: {error}"]
        return []

    def _count_functions(self, other: str) -> Counted:
        """Under the gate's own settings, where counts explain and need not repeat."""
        counter, sides = self._case.counter, [self.variants[SUBJECT], self.variants[other]]
        if not counter:
            raise PgaioError("the server is not ours")
        if self._case.plan.workload.seconds() > LONGEST_COUNTED:
            raise PgaioError("the workload would take too long; use a smaller size")
        if counter.seconds_explaining > COUNTING_SECONDS:
            raise PgaioError("earlier failures took the time for that; run this gate alone")
        started = time.monotonic()
        try:
            ours, theirs = counter.count(sides, Mode.AS_TIMED)
        finally:
            counter.seconds_explaining += time.monotonic() - started
        for side, result in zip(sides, (ours, theirs), strict=True):
            self.host.resources.logs.keep_callgrind_files(side.gate, side.name, result.files)
        return counts.counted([ours.counts], [theirs.counts], other)

    def _side_with_other_code(self) -> str | None:
        """What to count beside a subject that failed. A fixed bound alone blames no change."""
        failed = {trial.limit.basis for trial in self._trials if _fails_the_gate(trial)}
        if failed and REFERENCE in self.variants:
            return REFERENCE
        return CONTROL if "stored" in failed else None

    def _needed(self) -> list[str]:
        """The sides of the next round. A side stops once its checks are decided."""
        terms = self._case.terms
        if self.rounds >= terms.max_pairs:
            return []
        # Even with nothing to compare, one round proves that it runs and finds what is missing.
        if self.rounds < max(1, terms.min_pairs):
            return list(self.variants)
        if any(_fails_the_gate(trial) for trial in self._trials):
            return []
        left = terms.max_pairs - self.rounds
        return [name for t in self._trials if t.wants_more(left) for name in t.limit.sides]


def _fails_the_gate(trial: Trial) -> bool:
    conclusive = trial.limit.basis != "elsewhere"
    return trial.judged and conclusive and trial.test.outcome == "fail"


def _finding(case: GateCase, evidence: Evidence, check: Check) -> Finding:
    # Ratios between methods depend on free cores, so a busy machine is another testbed.
    remembered = check.kind in ("stored", "time")
    acceptable = check.kind == "build" and check.outcome == "fail"
    return Finding(
        basis=check.kind,
        outcome=check.outcome,
        text=wording.check_sentence(evidence, check),
        measure=check.measure,
        over_bound=check.bound is not None and check.ratio.value > check.bound,
        times_worse=check.ratio.value if acceptable else None,
        needs_free_cores=remembered or (check.kind == "fixed" and _needs_a_second_core(case)),
    )


def _needs_a_second_core(case: GateCase) -> bool:
    """Handing reads to kernel threads pays only if they have a core to run on."""
    parameters = case.plan.workload.parameters()
    asynchronous = "goes_async" in parameters or "force_async" in parameters
    return asynchronous and not case.plan.workload.one_core


def _stalls(evidence: Evidence) -> Iterator[str]:
    for check in evidence.checks:
        bound = check.cleared or check.bound
        if check.outcome == "pass" and check.measure == Metric.TIME and check.against and bound:
            pairs = evidence.sides[check.variant].paired_with(evidence.sides[check.against])
            total = sum(ours for ours, _ in pairs) / sum(theirs for _, theirs in pairs)
            if total > bound >= check.ratio.value:
                yield (
                    f"the typical pair passed, but total time is {total:.2f}x "
                    f"{wording.other_side(evidence, check)}, over {bound:.2f}x: "
                    "it had rare stalls"
                )
