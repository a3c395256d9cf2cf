"""Counts every code path on one build in shuffled orders, and prints how far the counts differ.

python benchmarks/repeatability.py [--bindir DIR] [--runs N] [--io-method METHOD ...]
"""

import argparse
import random
import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from pytest_pgaio.builds.conda import provision
from pytest_pgaio.builds.keep import keep
from pytest_pgaio.hosts.host import Variant
from pytest_pgaio.hosts.hosts import Hosts
from pytest_pgaio.options.table import Options
from pytest_pgaio.probes.base import Mode
from pytest_pgaio.probes.counter import Counter
from pytest_pgaio.record.counts import Counts
from pytest_pgaio.record.measures import MEASURES, Metric
from pytest_pgaio.servers.settings import Setup
from pytest_pgaio.system.cache import Cache
from pytest_pgaio.system.workspace import machine_lock
from pytest_pgaio.verdict.counts import combined
from pytest_pgaio.workloads.paths import CODE_PATHS


def count_all(hosts: Hosts, method: str, runs: int, pattern: str) -> dict[str, Counts]:
    """For each path, its typical counts with their ranges. Each run has new servers."""
    setup, rng = Setup.named(method), random.Random(1)
    names = [name for name in CODE_PATHS if re.search(pattern, name)]
    counts: dict[str, list[Counts]] = {name: [] for name in names}
    counter = Counter(hosts.local)
    for _ in range(runs):
        variants = [
            Variant("subject", method, hosts.subject, setup, CODE_PATHS[name], name, timed=False)
            for name in names
        ]
        try:
            for name, result in zip(names, counter.count(variants, Mode.CALLGRIND), strict=True):
                counts[name].append(result.counts)
        finally:
            counter.stop()
        rng.shuffle(names)
    return {name: combined(found) for name, found in counts.items()}


def report(method: str, paths: dict[str, Counts]) -> bool:
    """Prints the widest ranges, and returns whether every judged count repeated."""
    ends = {name: counts.ranges.get(Metric.INSTRUCTIONS, (1, 1)) for name, counts in paths.items()}
    widest = sorted(((high / low - 1, name) for name, (low, high) in ends.items()), reverse=True)
    print(f"{method}: instructions", ", ".join(f"{by:.3%} in {name}" for by, name in widest[:3]))
    unsteady = [
        f"    {measure} did not repeat in {name}: {low:,} to {high:,}"
        for name, counts in paths.items()
        for measure, (low, high) in counts.ranges.items()
        if MEASURES[measure].judged and not counts.repeated(measure)
    ]
    print("\n".join(unsteady) or "    every measure repeated")
    return not unsteady


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bindir", type=Path, help="default: conda-forge's server")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--io-method", nargs="+", default=["sync", "worker", "io_uring"])
    parser.add_argument("--paths", default="", help="a pattern for their names")
    given = parser.parse_args()
    within = True
    with machine_lock(print), ExitStack() as stack:
        cache = stack.enter_context(closing(Cache(print)))
        build = keep(cache, given.bindir) if given.bindir else provision(cache)
        hosts = Hosts(Options(), cache, build, stack)
        for method in given.io_method:
            within &= report(method, count_all(hosts, method, given.runs, given.paths))
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
