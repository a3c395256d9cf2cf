"""Counting a workload's I/O, against the reference build or the stored counts."""

from collections.abc import Iterator
from dataclasses import replace

from ...record.gate import REFERENCE, SUBJECT, Basis, CounterCheck, Evidence, Finding
from ...record.sample import Metric
from ...run.experiment import Experiment
from ...run.scheduler import Standing
from ...servers import writes
from ...system.errors import PgaioError
from ...verdict import wording
from ..base import Case
from . import checks
from .probes import counted
from .rules import CONTENDED, RULES


class CounterExperiment(Experiment):
    def __init__(self, case: Case) -> None:
        quiet = writes.QUIET if case.plan.workload.writes else {}
        variants = [
            replace(variant, defaults={**quiet, **variant.defaults}, probe=counted)
            for variant in case.variants(timed=False)
        ]
        super().__init__(case.host, variants, case.answers)
        self._case = case

    def standing(self) -> Standing | None:
        return Standing(self.rounds, owed=True) if self.rounds < self._runs_needed() else None

    def step(self) -> None:
        if not checks.counters_of(self.take_round(list(self.variants))[SUBJECT].metrics):
            raise PgaioError(f"{type(self._case.plan.workload).__name__} reports no I/O counters")

    def evidence(self) -> Evidence:
        case, samples, compared = self._case, self.sides[SUBJECT].samples, self._compared()
        basis: Basis = "build" if REFERENCE in self.sides else "exact"
        gaps = []
        if self._expected() is None:
            finding = Finding(basis=basis, outcome=None, text=headline(samples[0].metrics))
            gaps = [] if case.terms.recording else [case.no_baseline]
        else:
            finding = _finding(basis, compared)
        return Evidence(
            sides=self.sides,
            first=self.first,
            counters=compared,
            steady_counters=checks.steady(samples),
            findings=[finding],
            notes=list(self._notes(compared)),
            gaps=gaps,
        )

    def _runs_needed(self) -> int:
        """One run that gives the expected counts is enough. A difference has to repeat."""
        if self._expected() is None:
            return checks.RUNS
        compared = self._compared()
        if all(check.outcome == "same" for check in compared):
            return 1
        varying = set().union(*(checks.varying(side.samples) for side in self.sides.values()))
        worse = (check.name for check in compared if check.outcome == "worse")
        doubtful = any(RULES[name].raced or name in varying for name in worse)
        return checks.MOST_RUNS if doubtful else checks.RUNS

    def _expected(self) -> dict[str, float] | None:
        if REFERENCE in self.sides:
            return checks.worst(self.sides[REFERENCE].samples)
        stored = self._case.stored
        return stored.counters if stored and not self._case.terms.recording else None

    def _compared(self) -> list[CounterCheck]:
        subject, expected = self.sides[SUBJECT], self._expected() or {}
        if REFERENCE not in self.sides:
            # The lock that a backend may give up on came with the elastic pool.
            rules = CONTENDED if "io_min_workers" in subject.settings else RULES
            return checks.compare(expected, subject.samples, rules)
        # Doing better than the reference's worst run is no improvement.
        varying = checks.varying(self.sides[REFERENCE].samples)
        return [
            check.model_copy(update={"outcome": "same"})
            if check.outcome == "better" and check.name in varying
            else check
            for check in checks.compare(expected, subject.samples)
        ]

    def _notes(self, compared: list[CounterCheck]) -> Iterator[str]:
        if better := wording.counter_sentence(compared, "better"):
            yield f"improved: {better}"
        if unsteady := wording.counter_sentence(compared, "unsteady"):
            yield f"not judged, since it did not repeat: {unsteady}"
        if (expected := self._expected()) is None:
            return
        seen = checks.counters_of(self.sides[SUBJECT].samples[0].metrics)
        if Metric.BUFFERS_TAKEN in expected.keys() - seen.keys():
            yield "look-ahead and buffers were not counted, since that needs PostgreSQL's contrib"
        if REFERENCE not in self.sides and (new := [name for name in seen if name not in expected]):
            yield f"not judged until --update-baselines stores them: {', '.join(new)}"


def headline(counts: dict[str, float]) -> str:
    """The one figure that stands for a gate in a table."""
    name = Metric.READS if Metric.READS in counts else Metric.WRITES
    return f"{counts[name]:,.0f} {name}" if name in counts else ""


def _finding(basis: Basis, compared: list[CounterCheck]) -> Finding:
    if worse := wording.counter_sentence(compared, "worse"):
        return Finding(basis=basis, outcome="fail", text=worse, over_bound=True, acceptable=True)
    if all(check.outcome == "unsteady" for check in compared):
        return Finding(
            basis=basis, outcome="inconclusive", text="no counter repeated in three runs"
        )
    return Finding(basis=basis, outcome="pass", text="")
