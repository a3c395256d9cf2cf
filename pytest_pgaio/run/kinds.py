"""The kinds of gate: which fixture makes one, and which experiment measures it."""

from collections.abc import Callable
from dataclasses import dataclass

from ..record import gate
from ..workloads.paths import CODE_PATHS
from ..workloads.pool import PoolGrowth
from .case import GateCase
from .exact import CounterExperiment, InstructionExperiment
from .experiment import Experiment
from .growth import GrowthExperiment
from .plan import Plan
from .statements import StatementsExperiment
from .sustained import SustainedExperiment
from .timed.experiment import TimedExperiment

RESTART_SECONDS = 0.1
USUAL_PAIRS = 8
TEST_FILE_SECONDS = 25
CALLGRIND_START_SECONDS = 4
CALLGRIND_PATH_SECONDS = 0.6
CALLGRIND_SLOWDOWN = 200
"""For all the runs of a workload that is no code path."""


@dataclass(frozen=True)
class Kind:
    name: str
    fixture: str
    experiment: Callable[[GateCase], Experiment]
    seconds: Callable[[Plan, int], float]
    """A rough time for a whole gate on so many builds, for the estimate and for sharding."""
    exact: bool = False
    """A busy machine does not move it. Such gates run first, side by side in threads."""
    compares_builds: bool = True


def _counter_experiment(case: GateCase) -> Experiment:
    grows = isinstance(case.plan.workload, PoolGrowth)
    return GrowthExperiment(case) if grows else CounterExperiment(case)


def _counter_seconds(plan: Plan, builds: int) -> float:
    runs = CounterExperiment.fewest_runs + builds - 1
    return runs * 2 * (RESTART_SECONDS + plan.workload.seconds())


def _instruction_seconds(plan: Plan, builds: int) -> float:
    if plan.workload in CODE_PATHS.values():
        return builds * CALLGRIND_PATH_SECONDS
    return builds * (CALLGRIND_START_SECONDS + CALLGRIND_SLOWDOWN * plan.workload.seconds())


def _timed_seconds(plan: Plan, builds: int) -> float:
    sides = builds + plan.has_control
    return USUAL_PAIRS * sides * (RESTART_SECONDS + plan.workload.seconds()) if sides > 1 else 0


def _sustained_seconds(plan: Plan, builds: int) -> float:
    return 2 * plan.workload.seconds() if plan.has_control else 0


COUNTER = Kind("counter", "counter_gate", _counter_experiment, _counter_seconds, exact=True)
INSTRUCTIONS = Kind(
    "instructions", "instruction_gate", InstructionExperiment, _instruction_seconds, exact=True
)
REGRESS = Kind(
    gate.REGRESS, "regress_gate", StatementsExperiment, lambda *_: TEST_FILE_SECONDS, exact=True
)
TIMED = Kind("timed", "gate", TimedExperiment, _timed_seconds)
SUSTAINED = Kind(
    "sustained", "gate", SustainedExperiment, _sustained_seconds, compares_builds=False
)
KINDS = {kind.name: kind for kind in (COUNTER, INSTRUCTIONS, REGRESS, TIMED, SUSTAINED)}
