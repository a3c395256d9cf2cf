"""Does `pgaio search` find changes that need an unusual case, and nothing in a harmless edit?

    python benchmarks/search.py CHECKOUT WORK_FOLDER [--revision REV] [--seeds 5] [NAME ...]

The slips are written for PostgreSQL 18; the harmless edit fits master too. The findings' scripts
stay in WORK_FOLDER. With --gates, the exact gates of `quick` run first, and must pass.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from plants import PLANTS, STREAM, before, clone_revision, git, plant

from pytest_pgaio.record.run import read_record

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
    tree, misses = given.work / "tree", 0
    if not tree.exists():
        clone_revision(given.source, given.revision, tree)
    for name in given.names or CHANGES:
        git(tree, "checkout", "--quiet", "--", ".")
        plant(tree, change := CHANGES[name])
        if given.gates:
            suite = ("pytest", "--pyargs", "pytest_pgaio.suite", "--io-method=all", "--pgaio-exact")
            code = pgaio(*suite, f"--pgaio-source={tree}")
            print(f"{name}: the exact gates exit with {code}", flush=True)
            misses += code == 1
        right = 0
        for seed in range(1, given.seeds + 1):
            folder = given.work / f"{name}-{seed}"
            options = [f"--source={tree}", f"--seed={seed}", f"--time-limit={given.time_limit}"]
            options += [f"--save={folder}", f"--json={folder}.json"]
            code = pgaio("pytest_pgaio.cli", "search", *options)
            search = read_record(Path(f"{folder}.json")).search
            assert search
            first = f"{search.found[0].case}: {search.found[0].text}" if search.found else "nothing"
            if name in SLIPS:
                right += code == 1 and bool(re.search(change.says, first))
            else:
                right += code == 0 and not search.found
            print(f"{name}, seed {seed}: exit {code}, {search.cases} cases, {first}", flush=True)
        print(f"{name}: right for {right} of {given.seeds} seeds", flush=True)
        misses += right < (0.8 if name in SLIPS else 1) * given.seeds
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
