"""An experiment on its way into the record. Whatever goes wrong becomes part of its evidence."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import psycopg

from ..hosts.host import Host
from ..hosts.machine import watch_noise
from ..record.gate import Evidence, Fault, GateRecord
from ..system.errors import NothingToCompare, PgaioError, Unavailable, Undecided
from ..system.signals import check_stop, stopping
from ..verdict.policy import Policy, decide
from ..verdict.wording import message
from .experiment import Experiment
from .scheduler import Standing

FAULTS = (PgaioError, psycopg.Error, OSError)


@dataclass(frozen=True)
class Label:
    """What a task is known by."""

    id: str
    name: str
    kind: str
    exact: bool = False
    rerun: str = ""


def judged(label: Label, evidence: Evidence, policy: Policy, **facts: Any) -> GateRecord:
    decision = decide(evidence, policy)
    return GateRecord(
        **vars(label),
        **dict(evidence),
        **facts,
        acceptance=policy.acceptance,
        verdict=decision.verdict,
        reasons=list(decision.reasons),
        message=message(decision.reasons),
    )


class Task(ABC):
    """A gate, a cell of a comparison or a search. The scheduler gives it its turns."""

    def __init__(self, label: Label, host: Host, policy: Policy) -> None:
        self.label = label
        self.host = host
        self.policy = policy
        self.standing: Standing | None = Standing()
        self.experiment: Experiment | None = None
        self.fault: Fault | None = None
        self._seconds = 0.0
        self._noise: Counter[str] = Counter()

    @abstractmethod
    def start(self) -> Experiment:
        """Called just before the first round."""

    def facts(self) -> dict[str, Any]:
        """Keys of its record beside the evidence, such as `parameters` and `unit`."""
        return {}

    def advance(self, rounds: int) -> None:
        started = time.monotonic()
        try:
            with nullcontext() if self.label.exact else self._watching_noise():
                self._take(rounds)
        except FAULTS as error:
            check_stop()
            self.experiment = None
            self.recover(error)
        finally:
            self._seconds += time.monotonic() - started

    def recover(self, error: Exception) -> None:
        """End with the fault. A subclass may start again with what can still be measured."""
        self.fault, self.standing = fault_of(error), None

    def evidence(self) -> Evidence:
        experiment = self.experiment
        found = experiment.evidence() if experiment and experiment.rounds else Evidence()
        noise = {name: total / self._seconds for name, total in self._noise.items()}
        return found.model_copy(update={"fault": self.fault, "noise": noise})

    def finish(self) -> GateRecord:
        """Ends it with the rounds that it has had."""
        started, experiment, evidence = time.monotonic(), self.experiment, self.evidence()
        if experiment and self._is_suspect(evidence) and not stopping():
            notes = experiment.diagnose()
            evidence = self.evidence()
            evidence = evidence.model_copy(update={"notes": evidence.notes + notes})
        self.host.release(self.label.name)
        return self._record(evidence, time.monotonic() - started)

    def so_far(self) -> GateRecord:
        """Its record as it stands between two rounds."""
        return self._record(self.evidence(), 0)

    def _record(self, evidence: Evidence, more_seconds: float) -> GateRecord:
        return judged(
            self.label,
            evidence,
            self.policy,
            **self.facts(),
            seconds=self._seconds + more_seconds,
            sampling_seconds=self.experiment.sampling_seconds if self.experiment else 0,
        )

    def _take(self, rounds: int) -> None:
        self.experiment = experiment = self.experiment or self.start()
        self.standing = experiment.standing()
        for _ in range(rounds):
            if self.standing:
                experiment.step()
                self.standing = experiment.standing()

    def _is_suspect(self, evidence: Evidence) -> bool:
        """What is undecided under its bound has nothing to explain."""
        over_bound = any(finding.over_bound for finding in evidence.findings)
        return over_bound and decide(evidence, self.policy).verdict in ("fail", "inconclusive")

    @contextmanager
    def _watching_noise(self) -> Iterator[None]:
        started, noise = time.monotonic(), watch_noise()
        yield
        seconds = time.monotonic() - started
        self._noise.update({name: share * seconds for name, share in noise().items()})


def fault_of(error: Exception) -> Fault:
    if isinstance(error, NothingToCompare):
        return Fault(kind="moot", text=str(error))
    if isinstance(error, Unavailable):
        return Fault(kind="skipped", text=str(error))
    return Fault(kind="undecided" if isinstance(error, Undecided) else "error", text=str(error))
