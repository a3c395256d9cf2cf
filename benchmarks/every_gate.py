"""Runs each gate of `full` for one round at small sizes, and lists those that measured nothing.

python benchmarks/every_gate.py [PYTEST_OPTION...]    such as --pgaio-shard=2/8
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.options.profiles import PROFILES
from pytest_pgaio.record.run_record import read_record

SMALLER = {"scan_mb": 16, "pgbench_scale": 1, "full_scan_scale": 1, "fio_mb": 32}


def main() -> int:
    smoke = {name: size for name, size in PROFILES["smoke"].sizes.items() if isinstance(size, int)}
    sizes = [f"--pgaio-size={name}={size}" for name, size in (smoke | SMALLER).items()]
    options = {"profile": "full", "max-pairs": 1, "reference": "none", "json": "run.json"}
    # Without --pgaio-absolute, a gate that is its own control would not run.
    command = suite_command(options, "--pgaio-absolute", "-q", *sizes, *sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, stdout=sys.stderr)
        run = read_record(Path(folder) / "run.json")
    faults = Counter(gate.fault.kind for gate in run.gates if gate.fault)
    for gate in run.gates:
        if gate.fault or gate.verdict == "fail":
            print(f"{gate.verdict} {gate.name}: {gate.message}")
    sampled = sum(bool(gate.sides) for gate in run.gates)
    print(f"{sampled} of {len(run.gates)} gates ran in {run.seconds:.0f} s; faults: {dict(faults)}")
    return 1 if faults["error"] or not run.finished else 0


if __name__ == "__main__":
    sys.exit(main())
