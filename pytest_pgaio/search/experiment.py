"""The search: count batches of cases, count each finding again, and at the end shrink it."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from ..hosts.host import Host, Variant
from ..record.gate import Evidence, Finding
from ..record.search import Kind
from ..run.answers import Answers
from ..run.experiment import Experiment
from ..run.scheduler import Standing
from ..system.errors import PgaioError
from .case import CHOICES, Case, ServerKind
from .counting import CaseCounting
from .drawing import Drawing
from .result import FAULTS, CaseResult, result_of

BATCH = 8
"""Cases for each pair of cores."""
CASES_A_SERVER = 24
"""Servers take long to start, so one more kind of them joins after each so many cases."""
KEPT_SHARE = 0.7
"""Of its effect, which a simpler case must keep."""
DRAWING_SHARE = 0.7
"""Of the time, once there is something to shrink."""
SHRINKING_SHARE = 0.2


class SearchExperiment(Experiment):
    """Its servers stay warm between its rounds."""

    def __init__(
        self,
        host: Host,
        variants: Sequence[Variant],
        counting: CaseCounting,
        drawing: Drawing,
        methods: Sequence[str],
        seconds: float,
    ) -> None:
        super().__init__(host, variants, Answers())
        self.cases = 0
        self.doing = "starting servers"
        self.started = time.monotonic()
        self._counting = counting
        self._drawing = drawing
        self._seconds = seconds
        self._findings: list[CaseResult] = []
        self._errors: list[str] = []
        self._pairs_of_cores = max(1, len(os.sched_getaffinity(0)) // 2)
        kinds = [(method, small) for small in (False, True) for method in methods]
        self._kinds = sorted(kinds, key=lambda kind: methods.index(kind[0]) + 1.5 * kind[1])
        self._rounds: Iterator[str] | None = self._work()

    @property
    def findings(self) -> list[CaseResult]:
        """The worst first. Shrinking may show that two have one cause."""
        order = get_args(Kind)
        ranked = sorted(self._findings, key=lambda found: (order.index(found.kind), -found.loss))
        return [one for n, one in enumerate(ranked) if not any(map(one.shares_cause, ranked[:n]))]

    def standing(self) -> Standing | None:
        return Standing(self.rounds, owed=True) if self._rounds else None

    def step(self) -> None:
        assert self._rounds
        self.first.append(next(iter(self.variants)))  # Even half a round may have findings.
        if (doing := next(self._rounds, None)) is None:
            self._rounds = None
        else:
            self.doing = doing

    def evidence(self) -> Evidence:
        findings = [
            Finding(basis="build", outcome="fail", text=f"{found.case}: {found.text}")
            for found in self.findings
            if found.kind in ("crash", "rows", "loss")
        ]
        passed = Finding(basis="build", outcome="pass", text=f"{self.cases} cases")
        notes = []
        if self._errors:
            first = self._errors[0].splitlines()[0]
            notes.append(f"the reference could not run {len(self._errors)} cases, such as {first}")
        return Evidence(sides=self.sides, findings=findings or [passed], notes=notes)

    def _work(self) -> Iterator[str]:
        """It yields what it is doing, often enough for Ctrl-C to be prompt."""
        while not self.cases or self.share_used() < (DRAWING_SHARE if self._findings else 1):
            batch = self._drawing.batch(BATCH * self._pairs_of_cores, self._open_kinds())
            for result in self._count(batch):
                self._take(result)
            if not self.cases:
                raise PgaioError(f"the reference ran no case: {self._errors[0]}")
            yield "drawing cases"
        until = max(DRAWING_SHARE, self.share_used()) + SHRINKING_SHARE
        for finding in self.findings:
            yield from self._shrink(finding, until)

    def share_used(self) -> float:
        return (time.monotonic() - self.started) / self._seconds

    def _open_kinds(self) -> list[ServerKind]:
        return self._kinds[: self._pairs_of_cores + self.cases // CASES_A_SERVER]

    def _count(self, cases: Sequence[Case]) -> list[CaseResult]:
        counted = zip(cases, self._counting.count(cases), strict=True)
        return [result_of(case, [run]) for case, run in counted]

    def _count_again(self, first: CaseResult) -> CaseResult:
        """The first count is left out, since it is the worst of many. A fault never is."""
        runs = list(first.runs) if first.kind in FAULTS else []
        while True:
            runs += self._counting.count([first.case], again=True)
            result = result_of(first.case, runs)
            if result.error:
                return first if first.kind in FAULTS else result
            if len(runs) >= result.counts_needed():
                return result

    def _take(self, result: CaseResult) -> None:
        """Count it again if it has a new cause, or is far beyond the known case of its cause."""
        if result.error:
            self._errors.append(f"{result.case}: {result.error}")
            return
        self.cases += 1
        if result.kind and self._is_news(result):
            result = self._count_again(result)
            if result.kind and self._is_news(result):
                others = [found for found in self._findings if not found.shares_cause(result)]
                self._findings = [*others, result]
        self._drawing.learn(result.case, result.loss, result.reached)

    def _is_news(self, result: CaseResult) -> bool:
        known = (found for found in self._findings if found.shares_cause(result))
        return all(KEPT_SHARE * abs(result.loss) > abs(found.loss) for found in known)

    def _shrink(self, finding: CaseResult, until: float) -> Iterator[str]:
        """Field by field. The simplest case replaces the finding only if it too repeats."""

        def keeps_effect(result: CaseResult) -> bool:
            enough = abs(result.loss) >= KEPT_SHARE * abs(finding.loss)
            return result.shares_cause(finding) and enough

        simplest, tried = finding, set()
        for name in reversed(CHOICES):
            for simpler in simplest.case.simpler(name):
                if self.share_used() > until or simpler in tried:
                    continue
                tried.add(simpler)
                yield "shrinking"
                if simpler.server in self._open_kinds() and keeps_effect(
                    found := self._count([simpler])[0]
                ):
                    simplest = found
                    break
        if simplest is not finding and keeps_effect(result := self._count_again(simplest)):
            self._findings = [result if found is finding else found for found in self._findings]
