"""The error rates of whole runs under the scheduler, on simulated noise with heavy tails.

python benchmarks/schedule_simulation.py [RUNS]
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from simulation import Gate, noisy

from pytest_pgaio.run.scheduler import Scheduler
from pytest_pgaio.verdict.judge import FALSE_PASS
from pytest_pgaio.verdict.policy import RUN_ALPHA

GATES = 30
SAMPLES = 2400
"""The budget: about what a two-build `quick` run can take."""

runs = int(sys.argv[1]) if len(sys.argv) > 1 else 300
outcomes, red_runs = Counter(), 0
for seed in range(runs):
    # Every gate is exactly at its bound, which is the worst case for both errors.
    machine = noisy({f"g{n}": 1.10 for n in range(GATES)}, 0.1, seed)
    gates = [Gate(machine, f"g{n}", alpha=RUN_ALPHA / GATES) for n in range(GATES)]
    run = Counter(gate.outcome for gate in Scheduler(SAMPLES, GATES, machine.clock).run(gates))
    outcomes += run
    red_runs += run["fail"] > 0
failing, passing = red_runs / runs, outcomes["pass"] / outcomes.total()
print(f"{runs} runs: {failing:.1%} failed a gate (at most {RUN_ALPHA:.0%})")
print(f"{outcomes.total()} gates: {passing:.1%} passed (at most {FALSE_PASS:.0%})")
sys.exit(failing > RUN_ALPHA or passing > FALSE_PASS)
