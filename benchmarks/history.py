"""Checks `pgaio history` on real commits and on one build, and times it on 1,000 records.

python benchmarks/history.py commits SOURCE_TREE FOLDER
python benchmarks/history.py steady FOLDER
python benchmarks/history.py speed RECORD.json

Records that are already in FOLDER are kept, so an interrupted run can be resumed.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from plants import STREAM, copy_as_repository, git

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.cli.common import suite_command
from pytest_pgaio.record.run_record import read_record

GATE = "instructions[seq-wide-cached-sync]"
STEADY_GATES = (GATE, "scan_counters[seq-worker-3]", "scan[seq-cached-worker-3]")
COMMITS, STEP, SLIPS = 20, 6, range(12, 17)
RECORDS, TARGET_SECONDS = 1_000, 30
TRIAL_NOPS = 100

ANCHOR = "#ifndef READ_STREAM_DISABLE_FAST_PATH\n\n\t/*\n\t * A fast path for all-cached scans."
WASTE = """
static pg_noinline void {name}(void) {{ __asm__ volatile(".rept {nops}; nop; .endr"); }}
"""


def measure(record: Path, gates: tuple[str, ...], **options: object) -> None:
    if record.exists() and read_record(record).finished:
        return
    options |= {"reference": "none", "json": record}
    chosen = [f"--pgaio-gate={gate}" for gate in gates]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(suite_command(options, *chosen), cwd=scratch, capture_output=True)
    if not record.exists():
        sys.exit((done.stdout + done.stderr).decode())
    print(f"measured {record.name}", flush=True)


def history(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pytest_pgaio.cli", "history", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True)


def plant(tree: Path, plain: str, *, step: int = 0, slip: int = 0, edit: int = 0) -> None:
    """Each buffer of a stream calls two functions that waste so many instructions."""
    include = '#include "postgres.h"\n'
    functions = WASTE.format(name="planted_step", nops=step)
    functions += WASTE.format(name="planted_slip", nops=slip)
    text = plain.replace(include, include + functions)
    text = text.replace(ANCHOR, f"planted_step(); planted_slip();\n{ANCHOR}")
    harmless = f"static int edit __attribute__((used)) = {edit};\n"
    (tree / "src" / "backend" / STREAM).write_text(text + harmless)


def make_commits(source: Path, folder: Path) -> None:
    tree, plain = folder / "postgresql", (source / "src" / "backend" / STREAM).read_text()
    if not tree.exists():
        copy_as_repository(source, tree)
    totals = []
    for nops in (0, TRIAL_NOPS):
        plant(tree, plain, step=nops)
        measure(trial := folder / f"trial-{nops}.json", (GATE,), source=tree)
        totals.append(read_record(trial).gates[0].counted.subject.totals["instructions"])
    one_percent = totals[0] / 100 / ((totals[1] - totals[0]) / TRIAL_NOPS)
    for number in range(1, COMMITS + 1):
        step = round(3 * one_percent) if number >= STEP else 0
        slip = round(0.6 * one_percent * sum(number >= each for each in SLIPS))
        plant(tree, plain, step=step, slip=slip, edit=number)
        git(tree, "commit", "--quiet", "--all", f"--message=Commit {number}")
    git(tree, "tag", "last")


def commits(source: Path, folder: Path) -> bool:
    tree, records = folder / "postgresql", folder / "records"
    if not (tree / ".git" / "refs" / "tags" / "last").exists():
        make_commits(source, folder)
    names = Checkout(tree).git("rev-list", "--reverse", "last").split()
    # Out of order, so that only the commits can put the records right.
    for number in random.Random(0).sample(range(1, COMMITS + 1), COMMITS):
        git(tree, "switch", "--quiet", "--detach", names[number])
        measure(records / f"{names[number][:10]}.json", (GATE,), source=tree)
    done = history(records, "-o", folder / "history.html")
    print(done.stdout)
    _, step, drift, last = done.stdout.split("\n\n")
    return (
        done.returncode == 1
        and step.startswith(f"step at commit {names[STEP][:10]}")
        and drift.startswith(f"drift in {names[SLIPS[0] - 1][:10]}..{names[SLIPS[-1]][:10]}")
        and "planted_step" in step
        and "planted_slip" in drift
        and last.startswith("FAIL: 1 step and 1 drift")
    )


def steady(folder: Path) -> bool:
    for number in range(COMMITS):
        measure(folder / f"{number}.json", STEADY_GATES, profile="smoke")
    done = history(folder)
    print(done.stdout)
    return done.returncode == 0 and " step " not in done.stdout.rpartition("PASS")[0]


def speed(record: Path) -> bool:
    """Copies of a real record in which, as on a living branch, every count and ratio wanders."""
    run, rng = read_record(record).model_dump(mode="json"), random.Random(0)
    ratios = [check["ratio"] for gate in run["gates"] for check in gate["checks"]]
    counts = [gate["counted"]["subject"] for gate in run["gates"] if gate.get("counted")]
    plain = [dict(ratio) for ratio in ratios]
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(1, RECORDS + 1):
            run["subject"] |= {"commit": rng.randbytes(20).hex(), "depth": number}
            for each in counts:
                each["instructions"] = round(each["instructions"] * rng.gauss(1, 0.0005))
            for ratio, was in zip(ratios, plain, strict=True):
                noise = rng.lognormvariate(0, 0.05)
                ratio |= {end: was[end] * noise for end in ("value", "low", "high") if was[end]}
            Path(scratch, f"{number}.json").write_text(json.dumps(run, separators=(",", ":")))
        size = Path(scratch, "1.json").stat().st_size // 1000
        started = time.monotonic()
        done = history(scratch, "-o", Path(scratch, "history.html"))
        seconds = time.monotonic() - started
    print(done.stdout.splitlines()[-1])
    print(f"{RECORDS} records of {len(run['gates'])} gates and {size} kB: {seconds:.1f} s")
    return seconds < TARGET_SECONDS


if __name__ == "__main__":
    check = {"commits": commits, "steady": steady, "speed": speed}[sys.argv[1]]
    sys.exit(not check(*(Path(argument).absolute() for argument in sys.argv[2:])))
