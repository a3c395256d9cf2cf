"""Checks that some code path reaches each place in the source that begins a read stream.

python benchmarks/read_streams.py SOURCE_TREE
"""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from plants import copy_as_repository

from pytest_pgaio.builds.checkout import Checkout
from pytest_pgaio.builds.source import compile_tree
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.workloads.read_paths import PATHS

OUT_OF_REACH = {"autoprewarm_database_main 1"}
"""It runs in a background worker that no statement waits for."""
CALL = re.compile(r"= read_stream_begin_\w+\(")


def mark_callers(tree: Path) -> list[str]:
    """Has each call log its function, which is numbered where it makes several."""
    callers = []
    for path in (*tree.glob("src/backend/**/*.c"), *tree.glob("contrib/**/*.c")):
        if not CALL.search(text := path.read_text(errors="surrogateescape")):
            continue
        lines, function, calls = [], "", Counter()
        for line in text.splitlines(keepends=True):
            if definition := re.match(r"(\w+)\(", line):
                function = definition[1]
            if CALL.search(line):
                calls[function] += 1
                callers.append(f"{function} {calls[function]}")
                lines.append(f'elog(LOG, "stream of {callers[-1]}");\n')
            lines.append(line)
        path.write_text("".join(lines), errors="surrogateescape")
    return callers


def reached(tree: Path) -> dict[str, set[str]]:
    """The code paths whose statement, leaving its reset aside, reaches each caller."""
    paths = defaultdict(set)
    with closing(Cache(print)) as cache, ExitStack() as stack:
        build = compile_tree(cache, Checkout.at(tree))
        variant = Variant("all", "all", build, Setup("sync"), PATHS["copy"], timed=False)
        server = stack.enter_context(Hosts(Options(), cache, build, stack).local.serving(variant))
        for name, path in PATHS.items():
            if path.dataset() != variant.workload.dataset():
                continue
            path.reset(server)
            start = server.log.stat().st_size
            path.execute(server)
            log = server.log.read_bytes()[start:].decode()
            for caller in re.findall(r"stream of (\w+ \d+)", log):
                paths[caller].add(name)
    return paths


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a PostgreSQL source tree")
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        copy_as_repository(source, tree := Path(scratch) / "postgresql")
        callers, paths = mark_callers(tree), reached(tree)
    for caller in sorted(callers):
        print(f"{caller}: {', '.join(sorted(paths[caller])) or 'not reached'}")
    return 0 if all(paths[caller] for caller in set(callers) - OUT_OF_REACH) else 1


if __name__ == "__main__":
    sys.exit(main())
