"""Does `pgaio compare` prove a real gain in a minute, and claim none where there is none?

python benchmarks/comparison.py gain SOURCE_TREE     a build that skips checksums
python benchmarks/comparison.py same [SECONDS]       20 comparisons of a build with itself
python benchmarks/comparison.py advice [OPTION...]   three runs of pgaio advise
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from plants import Plant, copy_as_repository, git, plant

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.record.run import read_record
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.verdict.precision import Interval

VERIFYING = "if (DataChecksumsEnabled())\n\t\t{\n\t\t\tchecksum = pg_checksum_page("
NO_CHECKSUMS = Plant(
    "storage/page/bufpage.c", VERIFYING, VERIFYING.replace("DataChecksumsEnabled()", "false")
)
GATE = "--gate=scan[seq-cached-sync]"


def pgaio(*arguments: str) -> tuple[str, float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "pytest_pgaio.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 10):
        sys.exit(done.stdout + done.stderr)
    return done.stdout, time.monotonic() - started


def compare(scratch: Path, *arguments: str) -> tuple[Interval, str, float]:
    text, seconds = pgaio("compare", GATE, f"--json={scratch / 'run.json'}", *arguments)
    ratio = read_record(scratch / "run.json").gates[0].checks[0].ratio
    return Interval(ratio.value, ratio.low, ratio.high or float("inf")), text, seconds


def gain(scratch: Path, source: str) -> bool:
    tree = scratch / "postgresql"
    copy_as_repository(Path(source), tree)
    plant(tree, NO_CHECKSUMS)
    git(tree, "commit", "--quiet", "--all", "--message=Skip checksums")
    with closing(Cache(print)) as cache:
        builds = [compile_tree(cache, Checkout.at(tree), commit) for commit in ("HEAD^", "HEAD")]
    found, text, seconds = compare(scratch, *(f"--build={build.bindir}" for build in builds))
    width = found.high - found.low
    print(f"{text}\nthe interval is {width:.1%} wide after {seconds:.0f} s")
    return found.finding(0.02) == "faster" and width < 0.05 and seconds <= 60


def same(scratch: Path, limit: str = "10") -> bool:
    claims = 0
    for _ in range(20):
        options = ("--build=18", "--build=18", "--no-instructions", f"--time-limit={limit}")
        found, _, _ = compare(scratch, *options)
        print(f"{found.low:.3f} to {found.high:.3f}: {found.finding(0.02)}", flush=True)
        claims += found.finding(0.02) in ("faster", "slower")
    print(f"{claims} of 20 claim a difference")
    return claims <= 2


def advice(scratch: Path, *options: str) -> bool:
    endings, longest = set(), 0.0
    for _ in range(3):
        text, seconds = pgaio("advise", *options)
        print(f"{text}{seconds:.0f} s\n", flush=True)
        endings.add(text.rpartition("\n\n")[2])
        longest = max(longest, seconds)
    print("the three agree" if len(endings) == 1 else "they differ")
    return len(endings) == 1 and "postgresql.conf" in endings.pop() and longest <= 300


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gain, same, advice)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not parts[sys.argv[1]](Path(folder), *sys.argv[2:]))
