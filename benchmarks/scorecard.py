"""Plants changes in a copy of PostgreSQL 18, builds each, and runs the default suite on it.

python benchmarks/scorecard.py SOURCE_TREE
python benchmarks/scorecard.py SOURCE_TREE --only harmless --runs 3 --disturb --anew both
python benchmarks/scorecard.py SOURCE_TREE --exact
python benchmarks/scorecard.py GIT_CHECKOUT --revision REL_18_STABLE --exact
"""

import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from plants import (
    EXACT,
    FURTHER,
    FURTHER_EXACT,
    PLANTS,
    git,
    own_copy,
    plant,
    planting_parser,
)

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.measures import Metric
from pytest_pgaio.record.run_record import RunRecord, read_record
from pytest_pgaio.report.explain import failure
from pytest_pgaio.system.cache import Cache

CHANGES = PLANTS | FURTHER | EXACT | FURTHER_EXACT
SHOWN_GAINS = 3


def disturb(folder: Path, seed: int, parent: int) -> None:
    """Bursts of 0.2 to 2 s of CPU work or flushed writes, with pauses of 0.2 to 3 s."""
    rng = random.Random(seed)
    while os.getppid() == parent:
        time.sleep(rng.uniform(0.2, 3))
        end, writing = time.monotonic() + rng.uniform(0.2, 2), rng.random() < 0.5
        while time.monotonic() < end:
            if writing:
                with (folder / f"burst-{seed}").open("wb") as file:
                    file.write(bytes(2**23))
                    os.fsync(file.fileno())


def largest_change(run: RunRecord) -> str:
    """On a change that does nothing, this is how well the counts repeat."""
    changes = {
        gate.name: change.after / change.before - 1
        for gate in run.gates
        if gate.exact and gate.counted
        for change in gate.counted.changes
        if change.measure == Metric.INSTRUCTIONS
    }
    if not changes:
        return "no instructions were compared"
    name = max(changes, key=lambda name: abs(changes[name]))
    return f"largest change in instructions: {changes[name]:+.3%} in {name}"


def run_suite(name: str, tree: Path, output: Path, extra: list[str]) -> bool:
    """Prints a row of the scorecard, and returns whether it is as expected."""
    record, change = Path(f"{output}.json"), CHANGES[name]
    command = suite_command({"source": tree, "json": record}, *extra)
    record.unlink(missing_ok=True)
    started = time.monotonic()
    with open(f"{output}.log", "w") as log:
        code = subprocess.run(command, stdout=log, stderr=log).returncode
    seconds = time.monotonic() - started
    if not record.exists():
        sys.exit(f"{name}: no gate ran; see {output}.log")
    run = read_record(record)
    failed = [gate for gate in run.gates if gate.verdict in ("fail", "error")]
    unfit = [g for g in failed if g.verdict == "error" or not re.search(change.gates, g.name)]
    gains = [f"{g.name}: {n}" for g in run.gates for n in g.notes if n.startswith("changed")]
    accounts = [" ".join([gate.name, *failure(gate)]) for gate in failed] + gains
    said = not change.says or any(re.search(change.says, account) for account in accounts)
    unsure = [gate for gate in run.gates if gate.exact and gate.verdict == "inconclusive"]
    expected = change.exit_code in (None, code) and said and not unfit and not unsure
    counts = ", ".join(f"{count} {verdict}" for verdict, count in run.counts().items())
    print(f"{name}: exit {code} in {seconds:.0f} s; {counts}{'' if expected else '; UNEXPECTED'}")
    if run.first_timed_seconds:
        print(f"    {run.seconds - run.first_timed_seconds:.0f} s from the first timed sample")
    if not said:
        print(f"    NO GATE SAYS: {change.says}")
    for line in (largest_change(run), *gains[:SHOWN_GAINS]):
        print(f"    {line}")
    for gate in failed + unsure:
        mark = "DOES NOT FIT: " if gate in unfit else ""
        print(f"    {mark}{gate.name}: {gate.message}")
    sys.stdout.flush()
    return expected


def main() -> int:
    parser = planting_parser(__doc__, CHANGES)
    parser.add_argument("--exact", action="store_true", help="the exact gates and their plants")
    parser.add_argument("--timed", action="store_true", help="leave out the exact gates")
    parser.add_argument("--gate", action="append", default=[], help="run only this gate")
    parser.add_argument("--disturb", action="store_true", help="add a bursty CPU and disk load")
    parser.add_argument("--anew", choices=("changed", "both"), help="builds to count in every run")
    parser.add_argument("-x", action="store_true", help="stop each run at its first failure")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    as_expected = True
    extra = [f"--pgaio-gate={gate}" for gate in given.gate]
    if given.exact:
        extra.append("--pgaio-exact")
    if given.timed:
        extra += ["-k", "not (counters or instructions or regress)"]
    if given.x:
        extra.append("-x")
    with tempfile.TemporaryDirectory() as scratch:
        tree = own_copy(given.source, given.revision, Path(scratch))
        for name in given.only or (EXACT if given.exact else PLANTS):
            git(tree, "checkout", "--quiet", ".")
            plant(tree, CHANGES[name])
            with closing(Cache(lambda line: print(line, file=sys.stderr))) as cache:
                builds = [compile_tree(cache, Checkout.at(tree), at) for at in ("HEAD", None)]
                counts = cache.folder("counts")
            anew = {"both": builds, "changed": builds[1:]}.get(given.anew, [])
            loads = [
                multiprocessing.Process(target=disturb, args=(Path(scratch), seed, os.getpid()))
                for seed in range(2 if given.disturb else 0)
            ]
            try:
                for load in loads:
                    load.start()
                for number in range(given.runs):
                    for build in anew:
                        for folder in counts.glob(f"{build.info.digest}-*"):
                            shutil.rmtree(folder)
                    output = given.output / f"{name}-{number + 1}"
                    as_expected &= run_suite(name, tree, output, extra)
            finally:
                for load in loads:
                    load.terminate()
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
