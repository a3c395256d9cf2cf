"""One gate's task: which build is to blame for a fault, and what can still be compared."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..record.gate import REFERENCE, SUBJECT, Evidence, Fault, GateRecord
from ..system.errors import BuildFault, Lacking, NoThreshold, OverLimit, Undecided
from ..verdict.policy import Policy
from .case import GateCase
from .experiment import Experiment
from .kinds import KINDS
from .scheduler import Standing
from .task import FAULTS, Label, Task


class GateTask(Task):
    def __init__(
        self,
        label: Label,
        case: GateCase,
        policy: Policy,
        *,
        parameters: dict[str, Any],
        admit: Callable[[GateCase], GateCase],
        gaps: list[str],
        blocking_gaps: list[str],
    ) -> None:
        """`admit` raises if a side cannot run. The gaps are those known in advance."""
        super().__init__(label, case.host, policy)
        self.case = case
        self._parameters = parameters
        self._admit = admit
        self._gaps, self._blocking_gaps = list(gaps), list(blocking_gaps)

    def start(self) -> Experiment:
        return self._experiment_for(self._admit(self.case))

    def facts(self) -> dict[str, Any]:
        unit = self.case.plan.workload.unit
        return {"parameters": self._parameters, "unit": unit, "testbed": self.case.testbed}

    def finish(self) -> GateRecord:
        record = super().finish()
        if self.label.exact:  # The rest was spent waiting for a core.
            record.seconds = record.sampling_seconds
        return record

    def evidence(self) -> Evidence:
        found = super().evidence()
        remarks = self.host.remarks(self.case.plan.workload, found.sides)
        return found.model_copy(
            update={
                "gaps": self._gaps + found.gaps,
                "blocking_gaps": self._blocking_gaps + found.blocking_gaps,
                "notes": [*found.notes, *remarks, *_differing_settings(found)],
            }
        )

    def recover(self, error: Exception) -> None:
        case = self.case
        if not case.reference or self.fault:
            super().recover(error)
            return
        blamed = error.build if isinstance(error, BuildFault) else None
        if blamed == case.subject.info.digest or isinstance(error, NoThreshold):
            if self._reference_can():
                text = f"the build under test cannot do what the reference can: {error}"
                self.fault, self.standing = Fault(kind="incapable", text=text), None
                return
        elif blamed and isinstance(error, Lacking):
            self._block(f"not compared with the reference, in which {error}")
            self.case, self.standing = replace(case, reference=None), Standing()
            return
        super().recover(error)
        if isinstance(error, Undecided):
            self._compare_builds_alone()
        elif self._could_have_been_compared(error):
            self._block(f"not compared with the reference: {error}")

    def _experiment_for(self, case: GateCase) -> Experiment:
        against = self.host.control(case.plan.workload, case.plan.against)
        case = replace(case, plan=replace(case.plan, against=against))
        return KINDS[case.plan.kind].experiment(case)

    def _reference_can(self) -> bool:
        """Whether the gate takes a round with the reference in the place of the subject."""
        assert self.case.reference
        try:
            swapped = replace(self.case, subject=self.case.reference, reference=None)
            self._experiment_for(swapped).step()
        except FAULTS:
            return False
        return True

    def _compare_builds_alone(self) -> None:
        """A patch that moves io_uring's threshold spoils the control, and may well cost time."""
        workload = self.case.plan.workload
        if hasattr(workload, "goes_async"):
            workload = replace(workload, goes_async=None)  # type: ignore[call-arg]
        plan = replace(self.case.plan, workload=workload, against=None)
        self.case, self.standing = replace(self.case, plan=plan), Standing()

    def _could_have_been_compared(self, error: Exception) -> bool:
        """A tool or a module can be installed. The limits of a machine hold for any build."""
        if isinstance(error, OverLimit) or not self.fault or self.fault.kind != "skipped":
            return False
        return self.label.exact or isinstance(error, Lacking)

    def _block(self, gap: str) -> None:
        self._gaps.append(gap)
        self._blocking_gaps.append(gap)


def _differing_settings(evidence: Evidence) -> Iterator[str]:
    if REFERENCE in evidence.sides:
        ours, theirs = (evidence.sides[name].settings for name in (SUBJECT, REFERENCE))
        if differing := [name for name in ours if theirs.get(name, ours[name]) != ours[name]]:
            changes = (f"{name} {theirs[name]} -> {ours[name]}" for name in differing)
            yield f"the builds differ in settings: {', '.join(changes)}"
