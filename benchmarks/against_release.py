"""Times whole runs under this checkout and under a released one, with no counts in the cache.

python benchmarks/against_release.py RELEASED_CHECKOUT SOURCE_CHECKOUT
python benchmarks/against_release.py RELEASED_CHECKOUT SOURCE_CHECKOUT --only search --side ours

SOURCE_CHECKOUT is a git checkout of PostgreSQL 18. The released code's dependencies must be
installed too. It gets a cache of its own, beside the usual one. Figures are kept in the output
folder, so the two sides can be run apart.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from plants import COLD, EXACT, Plant, clone_revision, plant

from pytest_pgaio.system.cache import Cache

GATES = (
    "-m",
    "pytest",
    "--pyargs",
    "pytest_pgaio.suite",
    "--io-method=all",
    "--pgaio-json=run.json",
)
PATCHED = (*GATES, "--pgaio-source=postgresql")
SEARCH = ("-m", "pytest_pgaio.cli", "search", "--source=postgresql", "--seed=1", "--json=run.json")
FIRST_FAILURE_SECONDS = 30
OURS = Path(__file__).parents[1]


class Job(NamedTuple):
    arguments: tuple[str, ...]
    edit: Plant | None
    target: float
    """The most that this code may take, as a share of the released code's time."""


JOBS = {
    "harmless": Job((*PATCHED, "--pgaio-exact"), EXACT["harmless"], 1 / 2),
    "second-lookup": Job((*PATCHED, "--pgaio-exact"), EXACT["double-lookup"], 1 / 3),
    "cold-function": Job(PATCHED, COLD, 0.4),
    "readme": Job(GATES, None, 2 / 3),
    "search": Job(SEARCH, EXACT["harmless"], 1 / 2),
}


class DiskWatch(threading.Thread):
    """The most that a file system holds beyond what it held at the start."""

    def __init__(self, folder: Path) -> None:
        super().__init__(daemon=True)
        self._folder, self._ended = folder, threading.Event()
        self._used = [shutil.disk_usage(folder).used]
        self.start()

    def run(self) -> None:
        while not self._ended.wait(0.5):
            self._used.append(shutil.disk_usage(self._folder).used)

    def stop(self) -> float:
        self._ended.set()
        return (max(self._used) - self._used[0]) / 2**20


def measure(job: Job, checkout: Path, folder: Path, log: Path) -> dict[str, float]:
    """A search's `seconds` are those of one case. A run that builds or loads data is repeated."""
    with closing(Cache(print)) as cache:
        own_cache = f"{cache.root}{'' if checkout == OURS else '-released'}"
    shutil.rmtree(Path(own_cache, "counts"), ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "PGAIO_CACHE": own_cache}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    figures, lines, started = {}, [], time.monotonic()
    command = [sys.executable, *job.arguments]
    disk = DiskWatch(folder)
    with subprocess.Popen(command, cwd=folder, env=environment, **streams) as process:
        for line in process.stdout:
            lines.append(f"{time.monotonic() - started:5.0f} {line}")
            if line.startswith("pgaio: fail:"):
                figures.setdefault("first failure", time.monotonic() - started)
    figures |= {"seconds": time.monotonic() - started, "exit code": process.returncode}
    figures["peak MB"] = disk.stop()
    log.write_text("".join(lines))
    if process.returncode not in (0, 1, 10):
        sys.exit(f"the run gave no verdict; see {log}")
    shutil.copy(folder / "run.json", log.with_suffix(".run.json"))
    if any("generating the data" in line or "building " in line for line in lines):
        return measure(job, checkout, folder, log)
    if search := json.loads((folder / "run.json").read_text()).get("search"):
        figures |= {"seconds": search["time_limit"] / search["cases"], "cases": search["cases"]}
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("released", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--side", choices=("ours", "released"))
    parser.add_argument("--output", type=Path, default=Path("pgaio-results"))
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    checkouts, within = {"ours": OURS, "released": given.released}, True
    for name in given.only:
        job, files = JOBS[name], {side: given.output / f"{name}-{side}.json" for side in checkouts}
        with tempfile.TemporaryDirectory() as scratch:
            if job.edit:
                clone_revision(given.source, "HEAD", Path(scratch, "postgresql"))
                plant(Path(scratch, "postgresql"), job.edit)
            for side in [given.side] if given.side else checkouts:
                found = measure(
                    job, checkouts[side], Path(scratch), files[side].with_suffix(".log")
                )
                files[side].write_text(json.dumps(found))
                print(f"{name}, {side}:", ", ".join(f"{k} {v:.4g}" for k, v in found.items()))
        if all(file.exists() for file in files.values()):
            ours, released = (json.loads(file.read_text()) for file in files.values())
            share = ours["seconds"] / released["seconds"]
            print(
                f"{name}: {share:.0%} of the released code's time; the target is {job.target:.0%}"
            )
            within &= share <= job.target and ours.get("first failure", 0) <= FIRST_FAILURE_SECONDS
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
