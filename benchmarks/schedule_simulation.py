"""The error rates of whole runs under the scheduler, on simulated noise with heavy tails.

python benchmarks/schedule_simulation.py [RUNS]
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from simulation import BUILD, Gate, noisy

from pytest_pgaio.run.scheduler import Scheduler
from pytest_pgaio.verdict.judge import FALSE_PASS
from pytest_pgaio.verdict.policy import RUN_ALPHA

GATES = 30
SAMPLES = 2400
"""The budget: about what a two-build `quick` run can take."""

runs = int(sys.argv[1]) if len(sys.argv) > 1 else 300


def simulate(factor: float, **terms: bool) -> tuple[float, float]:
    """The share of runs that fail a gate, and of gates that pass, if all are slower by `factor`."""
    outcomes, red_runs = Counter(), 0
    for seed in range(runs):
        machine = noisy({f"g{n}": factor for n in range(GATES)}, 0.1, seed)
        held = {"at_most": None, "reference": BUILD, "alpha": RUN_ALPHA / GATES, **terms}
        gates = [Gate(machine, f"g{n}", **held) for n in range(GATES)]
        run = Counter(gate.outcome for gate in Scheduler(SAMPLES, GATES, machine.clock).run(gates))
        outcomes += run
        red_runs += run["fail"] > 0
    return red_runs / runs, outcomes["pass"] / outcomes.total()


# A gate that is exactly at a bound is the worst case for the errors at that bound.
failing, passing = simulate(1.10)
print(f"at 1.10x: {failing:.1%} of {runs} runs failed a gate, {passing:.1%} of gates passed")
failing_unchanged, _ = simulate(1.10, counts_unchanged=True)
print(f"at 1.10x with unchanged counts: {failing_unchanged:.1%} of runs failed a gate")
_, cleared = simulate(1.25, counts_unchanged=True)
print(f"at 1.25x with unchanged counts: {cleared:.1%} of gates passed")
sys.exit(max(failing, failing_unchanged) > RUN_ALPHA or max(passing, cleared) > FALSE_PASS)
