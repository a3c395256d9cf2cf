"""Times `quick` under this checkout and under a released one, each with no counts in the cache.

python benchmarks/against_release.py RELEASED_CHECKOUT
python benchmarks/against_release.py RELEASED_CHECKOUT --bindir HARMLESS/bin --reference PLAIN/bin

The released code's dependencies must be installed too.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.system.cache import Cache

ALONE, WITH_A_REFERENCE = 2 / 3, 1 / 2
"""The most that this code may take, as a share of the released code's time."""


def seconds_under(checkout: Path, options: dict[str, Path], output: Path) -> float:
    with closing(Cache(print)) as cache:
        shutil.rmtree(cache.folder("counts"))
    command = suite_command({**options, "json": output})
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, output.with_suffix(".log").open("w") as log:
        done = subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log)
    seconds = time.monotonic() - started
    run = read_record(output)
    timed = [gate for gate in run.gates if not gate.exact]
    verdicts = dict(Counter(gate.verdict for gate in run.gates))
    print(f"{checkout}: exit {done.returncode} in {seconds:.0f} s; {verdicts}")
    print(f"    {run.first_timed_seconds:.0f} s before the first timed sample")
    print(f"    {sum(len(gate.first) for gate in timed)} rounds in {len(timed)} timed gates")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("released", type=Path)
    parser.add_argument("--bindir", type=Path)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--output", type=Path, default=Path("pgaio-results"))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    builds = {"bindir": given.bindir, "reference": given.reference}
    options = {name: path.resolve() for name, path in builds.items() if path}
    checkouts = {"ours": Path(__file__).parents[1], "released": given.released}
    ours, released = (
        seconds_under(checkout, options, given.output.resolve() / f"{name}.json")
        for name, checkout in checkouts.items()
    )
    target = WITH_A_REFERENCE if given.reference else ALONE
    print(f"{ours / released:.0%} of the released code's time; the target is {target:.0%}")
    return int(ours / released > target)


if __name__ == "__main__":
    sys.exit(main())
