"""Sustained gates: does throughput collapse over time, and is the setting to blame?"""

from ..record.counts import Outcome
from ..record.gate import CONTROL, SUBJECT, Evidence, Finding
from ..system.errors import NothingToCompare, PgaioError
from ..verdict import wording
from ..verdict.collapse import blame, collapse
from .case import GateCase
from .experiment import Experiment
from .scheduler import Standing


class SustainedExperiment(Experiment):
    """A collapse must show twice, with the order reversed, before the setting is blamed."""

    def __init__(self, case: GateCase) -> None:
        if not case.plan.has_control:
            raise NothingToCompare("a sustained gate needs a control other than itself")
        super().__init__(case.host, case.variants(timed=True), case.answers)
        self._unit = case.plan.workload.unit
        self._order = self.shuffled(self.variants)

    def standing(self) -> Standing | None:
        if self.rounds and self._outcome():
            return None
        return Standing(self.rounds, suspicion=self.rounds, rounds_to_go=1, owed=True)

    def step(self) -> None:
        if len(self.take_round(self._order)[SUBJECT].series) < 4:
            raise PgaioError("a sustained gate needs at least 4 intervals; raise its duration")
        self._order.reverse()

    def evidence(self) -> Evidence:
        outcome, text = self._outcome() or ("inconclusive", "it did not finish")
        finding = Finding(basis="fixed", outcome=outcome, text=text)
        return Evidence(sides=self.sides, first=self.first, findings=[finding])

    def _outcome(self) -> tuple[Outcome, str] | None:
        """None while a collapse waits to be seen again."""
        ours, theirs = self.sides[SUBJECT], self.sides[CONTROL]
        falls = [fall for sample in ours.samples if (fall := collapse(sample.series))]
        if not falls:
            return "pass", "no collapse"
        before, during = map(wording.figure, falls[-1])
        text = f"throughput collapsed from {before} to {during} {self._unit}"
        if len(falls) < self.rounds:
            return "inconclusive", f"{text} only once"
        if blame(ours.samples[-1].series, theirs.samples[-1].series) == "storage":
            text += f", and so did {theirs.label}: blame the storage, not the setting"
            return "inconclusive", text
        return ("fail", f"{text} twice, while {theirs.label} held") if len(falls) > 1 else None
