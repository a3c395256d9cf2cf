"""What the gate fixtures give a test."""

from collections.abc import Callable
from typing import Any

from ..options.values import positive
from ..run.kinds import KINDS, SUSTAINED, TIMED, Kind
from ..run.plan import Plan
from ..servers.settings import Setup
from ..workloads.base import Workload

Submit = Callable[[Plan], None]


class Gate:
    def __init__(self, submit: Submit, setup: Setup) -> None:
        self._submit = submit
        self._setup = setup

    def __call__(
        self,
        workload: Workload,
        *,
        against: str | Workload | None = "sync",
        at_most: float | None = None,
        enforce: bool = True,
    ) -> None:
        """Time `workload` and end the test with the verdict.

        `against` is the control: a method such as `sync` or `worker-3`, another workload under
        the same method, or None to compare only builds. `at_most` is the fixed bound on the ratio
        of costs; with `enforce=False` it is only shown, unless --pgaio-bound names the gate.
        """
        bound = None if at_most is None else positive(at_most, "a bound")
        self._submit(Plan(TIMED.name, workload, self._setup, _control(against), bound, enforce))

    def sustained(self, workload: Workload, *, against: str | Workload = "sync") -> None:
        """Fail if the workload's throughput collapses over time and the control's does not."""
        self._submit(Plan(SUSTAINED.name, workload, self._setup, _control(against)))


class WorkloadGate:
    """For every kind whose gates take nothing but a workload."""

    def __init__(self, submit: Submit, setup: Setup, kind: str) -> None:
        self._submit = submit
        self._setup = setup
        self._kind = kind

    def __call__(self, workload: Workload) -> None:
        """Compare the workload's counts with the reference build's, or with the stored ones."""
        self._submit(Plan(self._kind, workload, self._setup))


CounterGate = WorkloadGate
InstructionGate = WorkloadGate


def front(fixture: str, submit: Submit, setup: Setup) -> Any:
    """What the fixture of this name gives a test."""
    kind = kind_for(fixture)
    return (
        Gate(submit, setup) if kind.name == TIMED.name else WorkloadGate(submit, setup, kind.name)
    )


def kind_for(fixture: str) -> Kind:
    return next(kind for kind in KINDS.values() if kind.fixture == fixture)


def _control(against: str | Workload | None) -> Setup | Workload | None:
    return Setup.named(against) if isinstance(against, str) else against
