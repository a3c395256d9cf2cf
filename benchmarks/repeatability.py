"""Counts every code path several times on one build, and prints how far the counts differ.

python benchmarks/repeatability.py [--bindir DIR] [--runs N] [--io-method METHOD ...]
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from pytest_pgaio.kinds.instructions.counting import PATHS, Counter
from pytest_pgaio.kinds.instructions.runs import count_paths

from pytest_pgaio.builds.conda import provision
from pytest_pgaio.builds.keep import keep
from pytest_pgaio.options.table import Options
from pytest_pgaio.servers.host import Variant
from pytest_pgaio.servers.hosts import Hosts
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.workloads.paths import CODE_PATHS

TARGET = 0.001


def spreads(hosts: Hosts, method: str, runs: int) -> dict[str, tuple[float, int]]:
    """For each path, the range of its instructions as a share, and that of its system calls."""
    variant = Variant("subject", method, hosts.subject, Setup.named(method), PATHS[0], timed=False)
    valgrind = Counter(hosts.local).valgrind()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rounds = pool.map(lambda _: count_paths(hosts.local, valgrind, variant, PATHS), range(runs))
    names = {repr(path): name for name, path in CODE_PATHS.items()}
    found = {}
    for path, *tallies in zip(PATHS, *rounds, strict=True):
        for error in (tally for tally in tallies if isinstance(tally, Exception)):
            raise error
        instructions = [tally.counts.instructions for tally in tallies]
        calls = [tally.counts.system_calls for tally in tallies]
        share = max(instructions) / min(instructions) - 1
        found[names[repr(path)]] = share, max(calls) - min(calls)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bindir", type=Path, help="default: conda-forge's server")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--io-method", nargs="+", default=["sync", "worker", "io_uring"])
    given = parser.parse_args()
    within = True
    with ExitStack() as stack:
        cache = stack.enter_context(closing(Cache(print)))
        build = keep(cache, given.bindir) if given.bindir else provision(cache)
        hosts = Hosts(Options(), cache, build, stack)
        for method in given.io_method:
            found = spreads(hosts, method, given.runs)
            worst = sorted(found, key=lambda name: -found[name][0])[:3]
            most = max(found, key=lambda name: found[name][1])
            shares = ", ".join(f"{found[name][0]:.3%} in {name}" for name in worst)
            print(f"{method}: instructions {shares}; system calls {found[most][1]} in {most}")
            within &= found[worst[0]][0] <= TARGET
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
