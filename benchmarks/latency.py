"""Checks the delayed disk with fio, and the latency gates against two builds of 18.

python benchmarks/latency.py
python benchmarks/latency.py --stock BINDIR [--capped BINDIR] [--harmless BINDIR] [--runs N]

The capped build has max_ios at most 8, and the harmless one has the edit in plants.py.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pytest_pgaio.builds.conda import tool
from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.disks.plain import probe_file
from pytest_pgaio.disks.stack import Disks
from pytest_pgaio.options.storage import DiskSpec
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.system.workspace import Workspace, machine_lock

QUICK_GATES = 36
"""So that each gate is judged as strictly as in a whole run."""

missed = []


def check(name: str, value: float, low: float, high: float) -> None:
    print(f"{name:48}{value:8.2f}  from {low:g} to {high:g}", flush=True)
    if not low <= value <= high:
        missed.append(name)


def disk() -> None:
    cache = Cache(print)
    with machine_lock(print), closing(Workspace()) as workspace:

        def fio(file: Path, depth: int) -> tuple[float, float]:
            flags = ["--name=it", f"--filename={file.name}", "--direct=1", "--rw=randread"]
            flags += ["--bs=8k", "--ioengine=libaio", f"--iodepth={depth}", "--runtime=1"]
            command = [tool(cache, "fio"), *flags, "--time_based", "--output-format=json"]
            reads = json.loads(workspace.run(command, cwd=file.parent))["jobs"][0]["read"]
            return reads["lat_ns"]["mean"] / 1e6, reads["iops"]

        slow = Disks(workspace, cache).get(DiskSpec(latency=0.001))
        print(f"the proof: {slow.delay}")
        usual, _ = fio(probe_file(workspace.path), 1)
        file = probe_file(slow.path)
        (delayed, alone), (_, together) = fio(file, 1), fio(file, 16)
    print(f"fio: {usual:.2f} and {delayed:.2f} ms; {alone:,.0f} and {together:,.0f} reads a second")
    check("a direct 8 kB read takes longer by, ms", delayed - usual, 1, 1.5)
    check("reads at depth 16 over depth 1", together / alone, 8, 16)


def gates(name: str, bindir: Path, stock: Path, code: int) -> float:
    options = {"bindir": bindir.absolute(), "reference": stock.absolute(), "json": "run.json"}
    command = suite_command(options | {"share": QUICK_GATES}, "-k", "latency")
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - started
        for gate in read_record(Path(folder) / "run.json").gates:
            print(f"  {gate.name}: {gate.verdict} in {gate.seconds:.1f} s: {gate.message}")
    check(f"{name}: exit code", done.returncode, code, code)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for build in ("stock", "capped", "harmless"):
        parser.add_argument(f"--{build}", type=Path, metavar="BINDIR")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    if not given.stock:
        disk()
    if given.stock and given.capped:
        gates("max_ios capped at 8", given.capped, given.stock, 1)
    for _ in range(given.runs if given.stock and given.harmless else 0):
        check("harmless: seconds", gates("harmless", given.harmless, given.stock, 0), 0, 45)
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
