"""Seeing that an elastic pool of I/O workers grows. That needs no reference and no baseline."""

from ..record.gate import SUBJECT, Evidence, Finding
from ..record.measures import Metric
from .case import GateCase
from .experiment import Experiment
from .scheduler import Standing

RUNS = 3


class GrowthExperiment(Experiment):
    def __init__(self, case: GateCase) -> None:
        super().__init__(case.host, case.variants(timed=False)[:1], case.answers)

    def standing(self) -> Standing | None:
        return None if self._added() or self.rounds >= RUNS else Standing(self.rounds, owed=True)

    def step(self) -> None:
        self.take_round([SUBJECT])

    def evidence(self) -> Evidence:
        if added := self._added():
            finding = Finding(basis="fixed", outcome="pass", text=f"the pool grew by {added:.0f}")
        else:
            seconds = sum(sample.cost for sample in self.sides[SUBJECT].samples)
            text = f"the pool of I/O workers did not grow in {seconds:.0f} s of cold scans"
            finding = Finding(basis="fixed", outcome="fail", text=text, over_bound=True)
        return Evidence(sides=self.sides, first=self.first, findings=[finding])

    def _added(self) -> float:
        samples = self.sides[SUBJECT].samples
        return max((sample.metrics[Metric.WORKERS_ADDED] for sample in samples), default=0)
