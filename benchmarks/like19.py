"""Runs the suite on PostgreSQL 18 with the patches in like19/, which imitate 19.

python benchmarks/like19.py SOURCE_TREE
python benchmarks/like19.py SOURCE_TREE --only threshold quick
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from plants import EXACT, PLANTS, WORKER, Plant, copy_as_repository, git, plant

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.run import read_record
from pytest_pgaio.system.cache import Cache

PATCHES = sorted(Path(__file__).with_name("like19").glob("*.patch"))
TRY_LOCK = "if (!LWLockConditionalAcquire(AioWorkerSubmissionQueueLock, LW_EXCLUSIVE))"
AGAINST_HEAD = "--pgaio-reference=HEAD"


class Trial(NamedTuple):
    arguments: list[str]
    exit_code: int
    change: Plant | None = None
    patches: list[Path] = PATCHES


TRIALS = {
    "threshold": Trial(
        [AGAINST_HEAD, "--io-method=io_uring", "--pgaio-strict", "--pgaio-gate=threshold"],
        0,
        patches=PATCHES[:1],
    ),
    "quick": Trial(["--io-method=all"], 0),
    "harmless": Trial(
        [AGAINST_HEAD, "--io-method=all", "-k", "counters or grow"], 0, PLANTS["harmless"]
    ),
    "synchronous-reads": Trial(
        [AGAINST_HEAD, "--pgaio-gate=scan_counters[seq-*"], 1, Plant(WORKER, TRY_LOCK, "if (true)")
    ),
    "eight-reads-in-flight": Trial(
        [AGAINST_HEAD, "--pgaio-gate=scan_counters[seq-*"], 1, EXACT["eight-reads-in-flight"]
    ),
    "fixed-pool": Trial(["-k", "grow"], 1, Plant(WORKER, "if (backlog && ", "if (false && ")),
}


def prepare(tree: Path, trial: Trial) -> None:
    """HEAD gets the patches, and the working tree the planted change too."""
    git(tree, "checkout", "--quiet", "--force", "--detach", "master")
    git(tree, "apply", *map(str, trial.patches))
    git(tree, "commit", "--quiet", "--all", "--message=Imitate 19")
    if trial.change:
        plant(tree, trial.change)
    with closing(Cache(lambda line: print(line, file=sys.stderr))) as cache:
        for revision in ("HEAD", None):
            compile_tree(cache, Checkout.at(tree), revision)


def run(name: str, tree: Path, output: Path) -> bool:
    trial, record = TRIALS[name], output / f"like19-{name}.json"
    command = suite_command({"source": tree, "json": record}, *trial.arguments)
    record.unlink(missing_ok=True)
    started = time.monotonic()
    with record.with_suffix(".log").open("w") as log:
        code = subprocess.run(command, stdout=log, stderr=log).returncode
    if not record.exists():
        sys.exit(f"{name}: no gate ran; see {record.with_suffix('.log')}")
    result = read_record(record)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in result.counts().items())
    expected = code == trial.exit_code and "error" not in (gate.verdict for gate in result.gates)
    seconds = time.monotonic() - started
    print(f"{name}: exit {code} in {seconds:.0f} s; {counts}{'' if expected else '; UNEXPECTED'}")
    for gate in result.gates:
        if gate.verdict in ("fail", "error", "inconclusive"):
            print(f"    {gate.name}: {gate.message}", flush=True)
    return expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a PostgreSQL 18 source tree")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--output", type=Path, default=Path("pgaio-results"))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    as_expected = True
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / "postgresql"
        copy_as_repository(given.source, tree)
        for name in given.only:
            prepare(tree, TRIALS[name])
            as_expected &= run(name, tree, given.output)
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
