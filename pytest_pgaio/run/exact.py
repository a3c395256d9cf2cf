"""Exact gates: count each build, and count again before believing a difference."""

from collections.abc import Mapping
from typing import ClassVar

from ..hosts.host import Variant
from ..patch.coverage import Costs, name_line
from ..probes.base import CountResult, Mode
from ..record.counts import Change, Counted, Counts
from ..record.gate import REFERENCE, STORED, SUBJECT, Basis, Evidence, Finding
from ..record.measures import MEASURES, Measure, Metric, measure_of
from ..system.errors import NothingToCompare, PgaioError
from ..verdict import counts as judge
from ..verdict import wording
from ..verdict.recount import (
    ON_ORDINARY_SERVERS,
    UNDER_CALLGRIND,
    Repeats,
    counts_needed,
    moved_measures,
)
from ..workloads.paths import CODE_PATHS
from .case import GateCase
from .experiment import Experiment
from .scheduler import Standing

TOOLCHAINS_ON_PURPOSE = "to compare two toolchains, give --pgaio-without=instructions"
CONTENDED_SHARE = 1.5
"""The bound on the workers' share against stored counts, where a backend reads for itself when the
workers' queue is locked. How often that happens depends on the machine."""


class ExactExperiment(Experiment):
    mode: Mode
    repeats: ClassVar[Repeats]
    fewest_runs: int
    """Of the build under test."""

    def __init__(self, case: GateCase) -> None:
        if not case.counter:
            raise NothingToCompare("counts can be taken only on a server that we start")
        super().__init__(case.host, case.variants(timed=False), case.answers)
        self.case = case
        self.runs: dict[str, list[Counts]] = {name: [] for name in self.variants}
        self._counter = case.counter
        self._first_results: dict[str, CountResult] = {}
        self._gaps: dict[str, None] = {}
        self._changes: list[Change] = []

    def take(self, variant: Variant, result: CountResult) -> None:
        """Use what only this kind of count gives, before it joins `runs`."""

    def moved_bounds(self) -> Mapping[str, Measure]:
        return {}

    def explain(self, counted: Counted) -> None:
        """Add to its changes what only this kind of count knows."""

    def standing(self) -> Standing | None:
        return Standing(self.rounds, owed=True) if self._wanted() else None

    def step(self) -> None:
        wanted = self._wanted()
        submit = self._counter.submit
        counts = [submit(self.variants[name], self.mode, len(self.runs[name])) for name in wanted]
        for name, count in zip(wanted, counts, strict=True):
            variant, result = self.variants[name], count.result()
            self.note(variant, result.answer, result.settings, result.sample)
            self.take(variant, result)
            self.runs[name].append(result.counts)
            self.sampling_seconds += result.seconds
            self._first_results.setdefault(name, result)
            self._gaps |= dict.fromkeys(result.gaps)
        self.first.append(wanted[0])
        self._changes = judge.compare(
            self._other_side()[1], self.runs[SUBJECT], self.moved_bounds()
        )
        if not self._wanted():
            self._update_cache()

    def evidence(self) -> Evidence:
        against, theirs = self._other_side()
        counted = judge.counted(self.runs[SUBJECT], theirs, against, self.moved_bounds())
        self.explain(counted)
        unchecked = [*self._gaps, *self._toolchain_gap()]
        evidence = Evidence(
            sides=self.sides,
            first=self.first,
            counted=counted,
            findings=self._findings("build" if against == REFERENCE else "exact", counted),
            notes=judge.notes(counted.changes),
            gaps=list(unchecked),
            blocking_gaps=unchecked if self.case.reference else [],
        )
        if not theirs and not self.case.terms.recording:
            evidence.gaps = [*unchecked, self.case.no_baseline]
        elif against == STORED and not self._toolchain_gap():
            new = _only_in(counted.subject.steady(), theirs[0])
            said = evidence.gaps if Metric.INSTRUCTIONS in new else evidence.notes
            if new:
                said.append(f"no stored count until --update-baselines: {', '.join(new)}")
        return evidence

    def _wanted(self) -> list[str]:
        """The sides that need another count."""
        if not self.rounds:
            return list(self.variants)
        needed = counts_needed(self._changes, list(self.runs.values()), self.repeats)
        if self.case.terms.recording:
            needed = max(needed, self.repeats.confirming)
        least = {SUBJECT: max(needed, self.fewest_runs)}
        return [name for name, runs in self.runs.items() if len(runs) < least.get(name, needed)]

    def _update_cache(self) -> None:
        """A count is kept once it has repeated, or has agreed with the other side's."""
        agreed = any(change.outcome for change in self._changes)
        for name, runs in self.runs.items():
            counts, result = judge.combined(runs), self._first_results.pop(name)
            if not all(counts.repeated(m) for m in counts.totals if measure_of(m).judged):
                self._counter.forget(self.variants[name], self.mode)
            elif len(runs) > 1 or agreed:
                self._counter.remember(self.variants[name], self.mode, result)

    def _other_side(self) -> tuple[str, list[Counts]]:
        """The reference before what is stored, and the same toolchain before either."""
        toolchain, stored = self.runs[SUBJECT][0].toolchain, self.case.stored
        sides = [(REFERENCE, self.runs[REFERENCE])] if REFERENCE in self.runs else []
        if stored and not self.case.terms.recording and (counts := stored.counts_for(toolchain)):
            sides.append((STORED, [counts]))
        return min(sides, key=lambda side: side[1][0].toolchain != toolchain, default=("", []))

    def _toolchain_gap(self) -> list[str]:
        ours, (against, theirs) = self.runs[SUBJECT][0].toolchain, self._other_side()
        if REFERENCE in self.runs:
            against, theirs = REFERENCE, self.runs[REFERENCE]
        if not theirs or theirs[0].toolchain == ours:
            return []
        gap = wording.toolchain_gap(theirs[0].toolchain, ours, against)
        return [f"{gap}; {TOOLCHAINS_ON_PURPOSE}" if against == REFERENCE else gap]

    def _findings(self, basis: Basis, counted: Counted) -> list[Finding]:
        totals = counted.subject.totals
        if not any(map(_shows_work, filter(None, (counted.subject, counted.other)))):
            text = "it counted nothing: the workload read and wrote no page"
            return [Finding(basis=basis, outcome="inconclusive", text=text)]
        if any(change.outcome for change in counted.changes):
            return judge.findings(basis, counted.changes)
        name = next(iter(totals))
        text = f"{wording.value(name, totals[name])} {name}"
        return [Finding(basis=basis, outcome=None, text=text)]


class CounterExperiment(ExactExperiment):
    """On ordinary servers. Shared ones can show that nothing differs; only new ones show what does.

    A patch may leave behind what we cannot clear away, such as the buffers of abandoned reads.
    """

    mode = Mode.SHARED
    repeats = ON_ORDINARY_SERVERS
    fewest_runs = 4  # A build may misbehave in only some of its backends.
    _shared = False

    def take(self, variant: Variant, result: CountResult) -> None:
        if not result.counts.totals:
            raise PgaioError(f"{type(variant.workload).__name__} reports no I/O counters")
        self._shared |= result.shared

    def step(self) -> None:
        super().step()
        if self._shared and not self._wanted() and moved_measures(self._changes):
            self.mode, self._shared = Mode.ORDINARY, False
            self.first.clear()
            for name, runs in self.runs.items():
                runs.clear()
                self.sides[name].samples.clear()

    def moved_bounds(self) -> Mapping[str, Measure]:
        if REFERENCE in self.runs or "io_min_workers" not in self.sides[SUBJECT].settings:
            return {}
        return {Metric.WORKER_SHARE: MEASURES[Metric.WORKER_SHARE].with_bound(CONTENDED_SHARE)}


class InstructionExperiment(ExactExperiment):
    """Under callgrind, on warm servers that the gates share."""

    mode = Mode.CALLGRIND
    repeats = UNDER_CALLGRIND

    def __init__(self, case: GateCase) -> None:
        super().__init__(case)
        self._changed_code: Costs = {}
        # Nothing is known of a user's workload, so its runs must show how far they can be trusted.
        self.fewest_runs = 1 if case.plan.workload in CODE_PATHS.values() else self.repeats.most

    def take(self, variant: Variant, result: CountResult) -> None:
        self.host.resources.logs.keep_callgrind_files(variant.gate, variant.name, result.files)
        self.case.steps[variant.name] = result.steps
        if (coverage := self.case.coverage) and variant.name == SUBJECT and not self.rounds:
            self._changed_code = coverage.costs_in(result.files.values(), result.counts)
            coverage.add(self._changed_code, self.case.name)

    def moved_bounds(self) -> Mapping[str, Measure]:
        return judge.with_bound(self.case.terms.build_bound)

    def explain(self, counted: Counted) -> None:
        if counted.against == REFERENCE:
            before, after = (self.runs[name][0] for name in (REFERENCE, SUBJECT))
            name_line(counted.changes, self._changed_code, before, after)


def _shows_work(counts: Counts) -> bool:
    return any(total and measure_of(name).shows_work for name, total in counts.totals.items())


def _only_in(ours: Counts, theirs: Counts) -> list[str]:
    return [name for name in ours.totals if name not in theirs.totals and measure_of(name).judged]
