"""Does `pgaio compare` prove a real gain in time, and claim none where there is none?

python benchmarks/comparison.py gain CHECKOUT [REVISION]    a build that skips checksums
python benchmarks/comparison.py grid CHECKOUT [REVISION]    the same build, in 12 cells
python benchmarks/comparison.py same [SECONDS]              20 comparisons of a build with itself
python benchmarks/comparison.py same_grid [SECONDS] [RUNS]  the same, in the 12 cells
python benchmarks/comparison.py advice [OPTION...]          three runs of pgaio advise

CHECKOUT is a git clone of PostgreSQL, and REVISION one of version 18 (default: HEAD).
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from plants import Plant, git, plant

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.record.gate import Check
from pytest_pgaio.record.run_record import RunRecord, read_record
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.verdict.precision import Interval

VERIFYING = "if (DataChecksumsEnabled())\n\t\t{\n\t\t\tchecksum = pg_checksum_page("
NO_CHECKSUMS = Plant(
    "storage/page/bufpage.c", VERIFYING, VERIFYING.replace("DataChecksumsEnabled()", "false")
)
GATE = "--gate=scan[seq-cached-sync]"
FILES = Path(__file__).parent / "checksums"
GRID = [f"--setup={FILES / 'setup.sql'}", f"--sql={FILES / 'pages.sql'}", "--io-method=sync"]
GRID += ["--cache=hot,cached", "--vary=io_combine_limit=32kB,128kB", "-Dpages=1500,3000,6000"]
ITSELF = ["--build=18", "--build=18"]


def pgaio(*arguments: str) -> tuple[str, float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "pytest_pgaio.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 10):
        sys.exit(done.stdout + done.stderr)
    return done.stdout, time.monotonic() - started


def compare(scratch: Path, *arguments: str) -> tuple[RunRecord, str, float]:
    text, seconds = pgaio("compare", f"--json={scratch / 'run.json'}", *arguments)
    return read_record(scratch / "run.json"), text, seconds


def claim(check: Check) -> str:
    """`faster`, `slower`, or nothing."""
    ratio = check.ratio
    finding = Interval(ratio.value, ratio.low, ratio.high or float("inf")).finding(0.02)
    return finding if finding in ("faster", "slower") else ""


def two_builds(scratch: Path, source: str, revision: str) -> list[str]:
    """The options for a plain build and one that skips checksums. Both stay in the cache."""
    checkout, tree = Checkout.at(Path(source)), scratch / "postgresql"
    git(scratch, "clone", "--quiet", "--shared", "--no-checkout", str(checkout.path), str(tree))
    git(tree, "checkout", "--quiet", "--detach", checkout.commit(revision))
    plant(tree, NO_CHECKSUMS)
    git(tree, "commit", "--quiet", "--all", "--message=Skip checksums")
    with closing(Cache(print)) as cache:
        builds = [compile_tree(cache, Checkout.at(tree), commit) for commit in ("HEAD^", "HEAD")]
    return [f"--build={build.bindir}" for build in builds]


def gain(scratch: Path, source: str, revision: str = "HEAD") -> bool:
    record, text, seconds = compare(scratch, GATE, *two_builds(scratch, source, revision))
    check = record.gates[0].checks[0]
    width = (check.ratio.high or float("inf")) - check.ratio.low
    print(f"{text}\nthe interval is {width:.1%} wide after {seconds:.0f} s")
    return claim(check) == "faster" and width < 0.05 and seconds <= 60


def grid(scratch: Path, source: str, revision: str = "HEAD", *options: str) -> bool:
    builds = two_builds(scratch, source, revision)
    record, text, seconds = compare(scratch, *GRID, *builds, *options)
    claims: dict[str, list[str]] = {"hot": [], "cached": []}
    for gate in record.gates:
        claims[gate.parameters["cache"]].append(claim(gate.checks[0]))
    gains, false_claims = claims["cached"].count("faster"), sum(map(bool, claims["hot"]))
    print(f"{text}\nafter {seconds:.0f} s, a gain in {gains} of the 6 cells that miss,")
    print(f"and a difference in {false_claims} of the 6 that hit")
    return gains == 6 and not false_claims and seconds <= 180


def few_claims(scratch: Path, runs: int, *options: str) -> bool:
    """A claim is an interval that excludes no change, or a count that is said to differ."""
    claiming = 0
    for number in range(1, runs + 1):
        record, _, seconds = compare(scratch, *ITSELF, *options)
        checks = [(gate, check) for gate in record.gates for check in gate.checks]
        claims = [f"{gate.name}: {claim(check)}" for gate, check in checks if claim(check)]
        for gate, check in checks:
            claims += [f"{gate.name}: {each.measure}" for each in check.changes if each.reported]
        bounded = sum(bool(check.ratio.high) for _, check in checks)
        said = "; ".join(claims) or "no claim"
        print(f"{number}: {bounded} intervals in {seconds:.0f} s, {said}", flush=True)
        claiming += bool(claims)
    print(f"{claiming} of {runs} claim a difference")
    return claiming <= runs / 10


def same(scratch: Path, limit: str = "10") -> bool:
    return few_claims(scratch, 20, GATE, "--no-instructions", f"--time-limit={limit}")


def same_grid(scratch: Path, limit: str = "120", runs: str = "20") -> bool:
    return few_claims(scratch, int(runs), *GRID, f"--time-limit={limit}")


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
    parts = {part.__name__: part for part in (gain, grid, same, same_grid, advice)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not parts[sys.argv[1]](Path(folder), *sys.argv[2:]))
