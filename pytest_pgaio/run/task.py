"""One gate on its way from a plan to a record. Whatever goes wrong becomes part of its evidence."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import psycopg

from ..kinds import KINDS
from ..kinds.base import Case
from ..record.gate import REFERENCE, SUBJECT, Evidence, Fault, GateRecord
from ..report.verdict import message
from ..servers.machine import watch_noise
from ..system.errors import (
    BuildFault,
    Lacking,
    NothingToCompare,
    NoThreshold,
    PgaioError,
    Unavailable,
    Undecided,
)
from ..verdict.policy import Policy, decide
from ..workloads.query import Reader
from .experiment import Experiment
from .scheduler import Standing

_FAULTS = (PgaioError, psycopg.Error, OSError)


@dataclass(frozen=True)
class Label:
    """What a gate is known by."""

    id: str
    name: str
    kind: str
    rerun: str


def judged(label: Label, evidence: Evidence, policy: Policy, **facts: Any) -> GateRecord:
    decision = decide(evidence, policy)
    return GateRecord(
        **vars(label),
        **dict(evidence),
        **facts,
        exact=KINDS[label.kind].exact,
        verdict=decision.verdict,
        reasons=list(decision.reasons),
        message=message(decision.reasons),
    )


class GateRun:
    """A task for the scheduler."""

    def __init__(
        self,
        label: Label,
        case: Case,
        policy: Policy,
        *,
        parameters: dict[str, Any],
        admit: Callable[[Case], None],
        gaps: list[str],
        missed: list[str],
    ) -> None:
        """`admit` raises if a side cannot run. `gaps` and `missed` are those known in advance."""
        self.label = label
        self.kind = KINDS[label.kind]
        self.standing: Standing | None = Standing()
        self._case = case
        self._policy = policy
        self._parameters = parameters
        self._admit = admit
        self._gaps, self._missed = list(gaps), list(missed)
        self._experiment: Experiment | None = None
        self._fault: Fault | None = None
        self._seconds = 0.0
        self._noise: Counter[str] = Counter()

    def advance(self, rounds: int) -> None:
        started = time.monotonic()
        try:
            with nullcontext() if self.kind.exact else self._watching_noise():
                self._take(rounds)
        except _FAULTS as error:
            self._experiment = None
            self._recover(error)
        finally:
            self._seconds += time.monotonic() - started

    def evidence(self) -> Evidence:
        case, experiment = self._case, self._experiment
        found = experiment.evidence() if experiment and experiment.rounds else Evidence()
        remarks = case.host.remarks(case.plan.workload, found.sides)
        return found.model_copy(
            update={
                "fault": self._fault,
                "gaps": self._gaps + found.gaps,
                "missed": self._missed + found.missed,
                "notes": [*found.notes, *remarks, *_differing_settings(found)],
                "noise": {name: total / self._seconds for name, total in self._noise.items()},
            }
        )

    def finish(self) -> GateRecord:
        """Ends the gate with the rounds that it has had."""
        started, experiment, evidence = time.monotonic(), self._experiment, self.evidence()
        if experiment and _is_suspect(evidence, self._policy):
            notes = experiment.diagnose()
            evidence = self.evidence()
            evidence = evidence.model_copy(update={"notes": evidence.notes + notes})
        self._case.host.release(self.label.name)
        return judged(
            self.label,
            evidence,
            self._policy,
            parameters=self._parameters,
            unit=self._case.plan.workload.unit,
            testbed=self._case.testbed,
            seconds=self._seconds + time.monotonic() - started,
            sampling_seconds=experiment.sampling_seconds if experiment else 0,
        )

    def _take(self, rounds: int) -> None:
        if not self._experiment:
            self._admit(case := self._case)
            against = case.host.control(case.plan.workload, case.plan.against)
            case = replace(case, plan=replace(case.plan, against=against))
            self._experiment = self.kind.experiment(case)
        self.standing = self._experiment.standing()
        for _ in range(rounds):
            if self.standing:
                self._experiment.step()
                self.standing = self._experiment.standing()

    def _recover(self, error: Exception) -> None:
        """Start again with what can still be compared, or end the gate with its fault."""
        case = self._case
        comparing = case.reference is not None and not self._fault
        culprit = error.build if comparing and isinstance(error, BuildFault) else None
        if culprit == case.subject.info.digest or (comparing and isinstance(error, NoThreshold)):
            if self._reference_can():
                text = f"the build under test cannot do what the reference can: {error}"
                self._fault, self.standing = Fault(kind="incapable", text=text), None
                return
        elif culprit and isinstance(error, Lacking):
            gap = f"not compared with the reference, in which {error}"
            self._gaps.append(gap)
            self._missed.append(gap)
            self._case, self.standing = replace(case, reference=None), Standing()
            return
        self._fault, self.standing = _fault(error), None
        if comparing and isinstance(error, Undecided):
            # A patch that moves io_uring's threshold spoils the control, and may well cost time.
            workload = case.plan.workload
            if isinstance(workload, Reader):
                workload = replace(workload, goes_async=None)
            plan = replace(case.plan, workload=workload, against=None)
            self._case, self.standing = replace(case, plan=plan), Standing()

    def _reference_can(self) -> bool:
        """Whether the reference build can take the place of the subject on every side."""
        *ours, reference = self._case.variants(timed=False)
        try:
            for variant in ours:
                self._case.host.sample([replace(variant, build=reference.build)])
        except _FAULTS:
            return False
        return True

    @contextmanager
    def _watching_noise(self) -> Iterator[None]:
        started, noise = time.monotonic(), watch_noise()
        yield
        seconds = time.monotonic() - started
        self._noise.update({name: share * seconds for name, share in noise().items()})


def _fault(error: Exception) -> Fault:
    if isinstance(error, NothingToCompare):
        return Fault(kind="moot", text=str(error))
    if isinstance(error, Unavailable):
        return Fault(kind="skipped", text=str(error))
    return Fault(kind="undecided" if isinstance(error, Undecided) else "error", text=str(error))


def _is_suspect(evidence: Evidence, policy: Policy) -> bool:
    """A gate that is undecided under its bound has nothing to explain."""
    over_bound = any(finding.over_bound for finding in evidence.findings)
    return over_bound and decide(evidence, policy).verdict in ("fail", "inconclusive")


def _differing_settings(evidence: Evidence) -> Iterator[str]:
    if REFERENCE in evidence.sides:
        ours, theirs = (evidence.sides[name].settings for name in (SUBJECT, REFERENCE))
        if differing := [name for name in ours if theirs.get(name, ours[name]) != ours[name]]:
            changes = (f"{name} {theirs[name]} -> {ours[name]}" for name in differing)
            yield f"the builds differ in settings: {', '.join(changes)}"
