"""Plants changes in a copy of PostgreSQL 18, builds each, and runs the default suite on it.

python benchmarks/scorecard.py SOURCE_TREE
python benchmarks/scorecard.py SOURCE_TREE --only harmless --runs 3 --disturb
"""

import argparse
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.cache import Cache
from pytest_pgaio.measure.record import read_record
from pytest_pgaio.report.explain import explain


class Plant(NamedTuple):
    file: str
    old: str
    new: str
    exit_code: int | None


STREAM = "storage/aio/read_stream.c"
ASYNC_RULE = "if (in_flight_before > 4 && (ioh->flags & PGAIO_HF_BUFFERED))"
PLANTS = {
    "no-combining": Plant(
        STREAM, "stream->io_combine_limit = io_combine_limit;", "stream->io_combine_limit = 1;", 1
    ),
    "no-look-ahead": Plant(STREAM, "max_ios = Min(max_ios, PG_INT16_MAX);", "max_ios = 0;", 1),
    "sleepy-workers": Plant(
        "storage/aio/method_worker.c",
        "\t\t\tpgaio_io_perform_synchronously(ioh);",
        "\t\t\tpg_usleep(500);\n\t\t\tpgaio_io_perform_synchronously(ioh);",
        1,
    ),
    "unbuffered-copy": Plant(
        "commands/copyfrom.c", "MAX_BUFFERED_TUPLES\t\t1000", "MAX_BUFFERED_TUPLES\t\t1", 1
    ),
    "slow-commit": Plant(
        "access/transam/xact.c",
        "\t\tXLogFlush(XactLastRecEnd);",
        "\t\tpg_usleep(400);\n\t\tXLogFlush(XactLastRecEnd);",
        1,
    ),
    "never-async": Plant("storage/aio/method_io_uring.c", ASYNC_RULE, "if (false)", None),
    "always-async": Plant("storage/aio/method_io_uring.c", ASYNC_RULE, "if (true)", None),
    "harmless": Plant(
        STREAM,
        "max_ios = Min(max_ios, PG_INT16_MAX);",
        'max_ios = Min(max_ios, PG_INT16_MAX);\n\telog(DEBUG5, "stream of %d", max_ios);',
        0,
    ),
}


def git(tree: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=scorecard", "-c", "user.email=scorecard@example.invalid"]
    subprocess.run(["git", "-C", tree, *identity, *arguments], check=True)


def copy_as_repository(source: Path, tree: Path) -> None:
    shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    git(tree, "init", "--quiet", "--initial-branch=master")
    git(tree, "add", "--all", "--force")
    git(tree, "commit", "--quiet", "--message=Plain PostgreSQL")


def plant(tree: Path, change: Plant) -> None:
    path = tree / "src" / "backend" / change.file
    text = path.read_text()
    if text.count(change.old) != 1:
        sys.exit(f"{path} does not hold {change.old!r} once; expected PostgreSQL 18")
    path.write_text(text.replace(change.old, change.new))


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


def run_suite(name: str, tree: Path, output: Path, extra: list[str]) -> bool:
    """Prints a row of the scorecard, and returns whether the exit code was the expected one."""
    command = [sys.executable, "-m", "pytest", "--pyargs", "pytest_pgaio.suite", "--io-method=all"]
    command += [f"--pgaio-source={tree}", f"--pgaio-json={output}.json", *extra]
    started = time.monotonic()
    with open(f"{output}.log", "w") as log:
        code = subprocess.run(command, stdout=log, stderr=log).returncode
    seconds = time.monotonic() - started
    run = read_record(Path(f"{output}.json"))
    failed = [gate for gate in run.gates if gate.verdict in ("fail", "error")]
    print(f"{name}: exit {code} in {seconds:.0f} s, {dict(run.counts())}")
    for gate in failed:
        why = explain(gate)
        print(f"    {gate.name}: {gate.message}. {why.lead if why else ''}")
    sys.stdout.flush()
    return PLANTS[name].exit_code in (None, code)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a PostgreSQL 18 source tree")
    parser.add_argument("--only", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--runs", type=int, default=1, help="runs of each change")
    parser.add_argument("--disturb", action="store_true", help="add a bursty CPU and disk load")
    parser.add_argument("-x", action="store_true", help="stop each run at its first failure")
    parser.add_argument("--output", type=Path, default=Path("pgaio-results"))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    as_expected = True
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / "postgresql"
        copy_as_repository(given.source, tree)
        for name in given.only:
            git(tree, "checkout", "--quiet", ".")
            plant(tree, PLANTS[name])
            with closing(Cache(lambda line: print(line, file=sys.stderr))) as cache:
                for revision in ("HEAD", None):
                    compile_tree(cache, Checkout.at(tree), revision)
            loads = [
                multiprocessing.Process(target=disturb, args=(Path(scratch), seed, os.getpid()))
                for seed in range(2 * given.disturb)
            ]
            try:
                for load in loads:
                    load.start()
                for number in range(given.runs):
                    output = given.output / f"{name}-{number + 1}"
                    as_expected &= run_suite(name, tree, output, ["-x"] * given.x)
            finally:
                for load in loads:
                    load.terminate()
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main())
