"""One workload on its way from a task to its part of the record."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg

from ..builds.build import Build
from ..record.comparison import DATA_MB, KIND
from ..record.gate import Evidence, Fault, GateRecord, Verdict
from ..run.answers import Answers
from ..servers.host import Host, Variant
from ..servers.settings import Setup
from ..system.errors import PgaioError, Unavailable, Undecided
from ..workloads.base import Workload
from .experiment import ToPrecision
from .lineup import Lineup
from .tasks import Task, fitted


class Heat:
    """A fault ends this workload and becomes part of its record. The others go on."""

    def __init__(
        self,
        host: Host,
        task: Task,
        lineup: Lineup,
        builds: Mapping[str, Build],
        *,
        precision: float,
        error: float,
    ) -> None:
        self.task = task
        self.seconds = 0.0
        self.notes: list[str] = []
        self.experiment: ToPrecision | None = None
        self._host, self._lineup, self._builds = host, lineup, builds
        self._fault: Fault | None = None
        self._parameters: dict[str, Any] = task.workload.parameters()
        with self._faults():
            workload, megabytes = fitted(host, self._variants(task.workload)[0])
            self._parameters = workload.parameters() | {DATA_MB: megabytes}
            self.experiment = ToPrecision(
                host,
                self._variants(workload),
                Answers(self.notes.append),
                lineup.pairs,
                precision=precision,
                error=error,
            )

    @property
    def open(self) -> bool:
        return bool(self.experiment and self.experiment.standing())

    def advance(self) -> None:
        started = time.monotonic()
        with self._faults():
            if self.experiment:
                self.experiment.step()
        self.seconds += time.monotonic() - started

    def finish(self, noise: Mapping[str, float]) -> GateRecord:
        evidence = self.experiment.evidence() if self.experiment else Evidence(fault=self._fault)
        verdict: Verdict = "inconclusive" if self.open else "pass"
        if self._fault:
            verdict = "error" if self._fault.kind == "error" else "skipped"
        self._host.release(self.task.name)
        return GateRecord(
            **dict(evidence.model_copy(update={"notes": self.notes, "noise": noise})),
            id=self.task.name,
            name=self.task.name,
            kind=KIND,
            verdict=verdict,
            message=self._fault.text if self._fault else "",
            parameters=self._parameters,
            unit=self.task.workload.unit,
            seconds=self.seconds,
            sampling_seconds=self.experiment.sampling_seconds if self.experiment else 0,
        )

    def _variants(self, workload: Workload) -> list[Variant]:
        return [
            Variant(
                name,
                name,
                self._builds[contender.build],
                Setup.named(contender.setup),
                dataclasses.replace(workload, settings={**workload.settings, **contender.settings}),
                self.task.name,
            )
            for name, contender in self._lineup.contenders.items()
        ]

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (Unavailable, Undecided) as error:
            self._fault, self.experiment = Fault(kind="skipped", text=str(error)), None
        except (PgaioError, psycopg.Error, OSError) as error:
            self._fault, self.experiment = Fault(kind="error", text=str(error)), None
