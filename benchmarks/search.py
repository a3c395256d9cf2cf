"""Does `pgaio search` find changes that need an unusual case, and nothing in a harmless edit?

    python benchmarks/search.py CHECKOUT WORK_FOLDER [--revision REV] [--seeds 5] [NAME ...]

The slips are written for PostgreSQL 18; the harmless edit fits master too. The findings' scripts
stay in WORK_FOLDER, and the first runs in psql on both builds. With --gates, the exact gates of
`quick` run first, on all the changes at once, and must pass.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from plants import PLANTS, STREAM, before, clone_revision, git, plant

from pytest_pgaio.builds.build import Build
from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.patch.find import find_changes
from pytest_pgaio.record.run_record import read_record
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.cache import Cache

SLIPS = {
    # A bitmap scan that is started again before it has ended first runs to its end.
    "rescan-drains-bitmap": before(
        "executor/nodeBitmapHeapscan.c",
        "\tif (scan)\n\t{\n\t\t/*\n\t\t * End iteration on iterators saved",
        "if (node->initialized && !TupIsNull(node->ss.ss_ScanTupleSlot))\n"
        "\twhile (!TupIsNull(BitmapHeapNext(node)));",
        says="Bitmap|heap|hash_search|Buffer|reads|lock",
    ),
    # Going backward, an index-only scan lets go of both its pages after each visit to the heap.
    "backward-index-only-unpins": before(
        "executor/nodeIndexonlyscan.c",
        "\t\t\tInstrCountTuples2(node, 1);",
        "if (ScanDirectionIsBackward(direction) && BufferIsValid(node->ioss_VMBuffer))\n"
        "{\n\tReleaseBuffer(node->ioss_VMBuffer);\n\tnode->ioss_VMBuffer = InvalidBuffer;\n"
        "\ttable_index_fetch_reset(scandesc->xs_heapfetch);\n}",
        says="Buffer|hash_search|lock|LWLock",
    ),
    # Under an odd combine limit, a read that a hit cuts short is followed by a long walk.
    "odd-limit-short-read": before(
        STREAM,
        "\tstream->forwarded_buffers = forwarded;",
        "if (forwarded > 0 && stream->io_combine_limit == 3)\n"
        "\tfor (volatile int spin = 0; spin < 10000; spin++);",
        says="read_stream_",
    ),
}
CHANGES = SLIPS | {"harmless": PLANTS["harmless"]}


def pgaio(*arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", *arguments], capture_output=True).returncode


def apply(tree: Path, names: Sequence[str]) -> None:
    git(tree, "checkout", "--quiet", "--", ".")
    for name in names:
        plant(tree, CHANGES[name])


def search_is_right(name: str, tree: Path, folder: Path, seed: int, seconds: str) -> bool:
    options = [f"--source={tree}", f"--seed={seed}", f"--time-limit={seconds}"]
    options += [f"--save={folder}", f"--json={folder}.json"]
    code = pgaio("pytest_pgaio.cli", "search", *options)
    search = read_record(Path(f"{folder}.json")).search
    assert search
    first = f"{search.found[0].case}: {search.found[0].text}" if search.found else "nothing"
    print(f"{name}, seed {seed}: exit {code}, {search.cases} cases, {first}", flush=True)
    if name in SLIPS:
        return code == 1 and bool(re.search(CHANGES[name].says, first))
    return code == 0 and not search.found


def in_psql(cache: Cache, build: Build, script: Path) -> str:
    """The time and the figures that it prints, on a server that is started as it says."""
    settings = dict(re.findall(r"-c (\w+)=(\S+)", script.read_text()))
    setup = Setup(settings.pop("io_method"))
    with ExitStack() as stack:
        host = Hosts(Options(), cache, build, stack).local
        server = stack.enter_context(host.throwaway(build, setup, settings))
        command = [build.bindir / "psql", "-XAq", "-vON_ERROR_STOP=1", "-Pfooter=off", "-f", script]
        shown = server.run_client(command, build.env)
    return " ".join(shown[shown.index("Time: ") :].split())


def look_closer(tree: Path, scripts: Sequence[Path]) -> None:
    with closing(Cache(print)) as cache:
        checkout = Checkout.at(tree)
        old, new = (compile_tree(cache, checkout, at) for at in ("HEAD", None))
        started = time.monotonic()
        lines = len(find_changes(cache, new, old).places)
        print(f"    finding its {lines} changed lines takes {time.monotonic() - started:.1f} s")
        for script in scripts:
            for side, build in (("before", old), ("after", new)):
                print(f"    in psql, {side}: {in_psql(cache, build, script)}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CHANGES))
    parser.add_argument("--revision", default="origin/REL_18_STABLE")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--time-limit", default="120")
    parser.add_argument("--gates", action="store_true")
    given = parser.parse_intermixed_args()
    work, names = given.work.resolve(), given.names or list(CHANGES)
    tree, misses = work / "tree", 0
    if not tree.exists():
        clone_revision(given.source, given.revision, tree)
    if given.gates:
        apply(tree, names)
        suite = ("pytest", "--pyargs", "pytest_pgaio.suite", "--io-method=all", "--pgaio-exact")
        code = pgaio(*suite, f"--pgaio-source={tree}", f"--pgaio-json={work}/gates.json")
        print(f"the exact gates exit with {code}", flush=True)
        misses += code == 1
    for name in names:
        apply(tree, [name])
        right = sum(
            search_is_right(name, tree, work / f"{name}-{seed}", seed, given.time_limit)
            for seed in range(1, given.seeds + 1)
        )
        print(f"{name}: right for {right} of {given.seeds} seeds", flush=True)
        misses += right < (0.8 if name in SLIPS else 1) * given.seeds
        look_closer(tree, sorted(work.glob(f"{name}-*/loss_1.sql"))[:1])
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
