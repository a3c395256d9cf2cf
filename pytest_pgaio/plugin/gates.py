"""What the `gate` and `counter_gate` fixtures give a test."""

from collections.abc import Callable

from ..measure.plan import Plan
from ..options.parse import positive
from ..server.settings import Setup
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
        self._submit(Plan("timed", workload, self._setup, _control(against), bound, enforce))

    def sustained(self, workload: Workload, *, against: str | Workload = "sync") -> None:
        """Fail if the workload's throughput collapses over time and the control's does not."""
        self._submit(Plan("sustained", workload, self._setup, _control(against)))


class CounterGate:
    def __init__(self, submit: Submit, setup: Setup) -> None:
        self._submit = submit
        self._setup = setup

    def __call__(self, workload: Workload) -> None:
        """Compare the workload's I/O counters with the reference build's, or the stored ones."""
        self._submit(Plan("counter", workload, self._setup))


def _control(against: str | Workload | None) -> Setup | Workload | None:
    return Setup.named(against) if isinstance(against, str) else against
