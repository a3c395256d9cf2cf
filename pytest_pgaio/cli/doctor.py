"""Show what this machine can do, how to fix what it cannot, and how noisy it is."""

import argparse
import math
import random
import shutil
import statistics
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

import psutil

from ..builds.build import OLDEST_SUBJECT, identify, load
from ..builds.select import installed_bindir
from ..builds.source import toolchain
from ..hosts.host import Variant
from ..hosts.hosts import Hosts
from ..options.profiles import PROFILES
from ..options.storage import CLASSES, DiskSpec
from ..options.table import Options
from ..options.values import METHODS, positive
from ..record.measures import MEASURES, Metric
from ..run.context import Context
from ..run.scheduler import RED_PAIRS
from ..servers.settings import Setup
from ..system.errors import PgaioError
from ..system.signals import check_stop, stop_after, stoppable
from ..system.workspace import filesystem, machine_lock
from ..verdict.judge import SequentialTest
from ..verdict.policy import EXIT_TOO_LITTLE, RUN_ALPHA
from ..workloads.base import Workload
from ..workloads.scan import Scan
from ..workloads.tpcb import Tpcb
from .common import say

BUILD_BOUND = MEASURES[Metric.TIME].bound
QUICK_ALPHA = RUN_ALPHA / PROFILES["quick"].gates / 2
"""A build check's share among `quick`'s timed gates."""
SECONDS = 10
CLEARING_SECONDS = 2
"""Of the limit, for ending a check that is under way on a busy machine."""
LEAST_SECONDS = 3
"""For the checks, however long it took to fetch PostgreSQL."""
SMALL_MB = 16
FEWEST_PAIRS, MOST_PAIRS = 4, 20

Checks = dict[str, Callable[[], str]]


def arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("bindir", "datadir", "cgroup"):
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"as --pgaio-{name}")
    parser.add_argument(
        "--pairs",
        type=int,
        help="take the noise from so many pairs of quick's workloads; 0 leaves it out",
    )
    parser.add_argument(
        "--time-limit", metavar="SECONDS", help=f"default: {SECONDS}, or none with --pairs"
    )


def run(given: argparse.Namespace) -> int:
    limit = positive(given.time_limit, "a time limit") if given.time_limit else None
    seconds = limit or (math.inf if given.pairs else SECONDS)
    end = psutil.Process().create_time() + seconds - CLEARING_SECONDS
    context = Context(Options(bindir=given.bindir, datadir=given.datadir), say)
    with stoppable(), context.stack, machine_lock(say, wait=bool(given.pairs)) as has_turn:
        _check("pg_config", _installed)
        if not _check(
            "build",
            lambda: "; ".join([str(context.subject.info), *context.subject.info.warnings()]),
        ):
            return 1
        end = max(end, time.time() + LEAST_SECONDS)
        hosts, found = context.hosts, {}
        timed = _timed_checks(hosts, given, seconds)
        checks = _quick_checks(hosts) | (timed if has_turn else {})
        with stop_after(end - time.time()):
            for entry in sorted(hosts.cache.folder("builds").glob("*/bindir")):
                with suppress(OSError, ValueError):
                    say(f"ok  {'kept build':14} {load(entry.parent).info}")
            for name, probe in checks.items():
                found[name] = _check(name, probe)
        for name in (name for name in checks | timed if name not in found):
            late = f"the {seconds:g} s are up; --time-limit allows more"
            say(f"?   {name:14} not checked: {late if name in checks else 'another run is timing'}")
    if any(found.get(method) for method in METHODS):
        return 0
    return 1 if found.keys() >= {*METHODS} else EXIT_TOO_LITTLE


def _quick_checks(hosts: Hosts) -> Checks:
    return {
        "source builds": lambda: toolchain() and "all build tools are here",
        "fio": lambda: shutil.which("fio") or "not on PATH; fetched from conda-forge on use",
        "sysbench": _sysbench,
        "data disk": partial(_space, hosts.workspace.path.parent),
        "cache": partial(_space, hosts.cache.root),
        **{method: partial(_method, hosts, method) for method in METHODS},
    }


def _timed_checks(hosts: Hosts, given: argparse.Namespace, seconds: float) -> Checks:
    """They would disturb another run's timing, and it theirs."""
    noise: Checks = {}
    if given.pairs is None:
        scan = Scan(megabytes=SMALL_MB)
        noise["noise, scan"] = partial(_noise, hosts, scan, MOST_PAIRS, seconds / 10)
    elif given.pairs > 1:
        noise["noise, scan"] = partial(_noise, hosts, Scan(), given.pairs, math.inf)
        noise["noise, TPC-B"] = partial(_noise, hosts, Tpcb(), given.pairs, math.inf)
    return {
        "cold reads": partial(_cold, hosts),
        **noise,
        "latency": partial(_latency, hosts),
        "cgroups": partial(_cgroups, hosts, given.cgroup),
    }


def smallest_caught(logs: list[float]) -> float:
    """The least slowdown that fails nine runs of ten, on this noise with its signs redrawn."""
    rng = random.Random(18)

    def caught(factor: float) -> bool:
        test = SequentialTest(BUILD_BOUND, QUICK_ALPHA)
        while test.outcome == "inconclusive" and len(test.logs) < RED_PAIRS:
            test.add(factor * math.exp(rng.choice(logs) * rng.choice((-1, 1))), 1)
        return test.outcome == "fail"

    def is_enough(factor: float) -> bool:
        misses = accumulate(not caught(factor) for _ in range(100))
        return all(missed <= 10 for missed in misses)

    factors = [BUILD_BOUND * 1.02**step for step in range(228)]
    return factors[bisect_left(factors, True, hi=len(factors) - 1, key=is_enough)]


def _check(name: str, probe: Callable[[], str]) -> bool:
    try:
        say(f"ok  {name:14} {probe()}")
    except PgaioError as error:
        check_stop()
        say(f"NO  {name:14} {error}")
        return False
    return True


def _installed() -> str:
    if not (bindir := installed_bindir()):
        return "not on PATH; PostgreSQL 18 comes from conda-forge"
    try:
        return f"{identify(bindir, OLDEST_SUBJECT)} in {bindir}"
    except PgaioError as error:
        return f"not used: {error}"


def _method(hosts: Hosts, method: str) -> str:
    if cause := hosts.local.unavailable(hosts.subject, method):
        raise PgaioError(cause)
    with hosts.local.throwaway(hosts.subject, Setup.named(method), {}):
        return "a server starts"


def _variant(hosts: Hosts, workload: Workload, name: str = "sync") -> Variant:
    return Variant(name, name, hosts.subject, Setup("sync"), workload.sized(Options().sizes))


def _cold(hosts: Hosts) -> str:
    hosts.sample(_variant(hosts, Scan(cache="cold", megabytes=SMALL_MB)))
    return "the page cache can be dropped (a hypervisor's or a disk's own cache cannot)"


def _cgroups(hosts: Hosts, parent: Path | None) -> str:
    hosts.resources.disks.get(DiskSpec(storage=CLASSES["gp2-spent"], memory_mb=256, cgroup=parent))
    return "limits on reads and writes take effect, and memory can be capped"


def _latency(hosts: Hosts) -> str:
    return f"with 1ms asked, {hosts.resources.disks.get(DiskSpec(latency=0.001)).delay}"


def _sysbench() -> str:
    if not (found := shutil.which("sysbench")):
        raise PgaioError("only --pgaio-sysbench needs it; run apt-get install sysbench")
    return found


def _space(path: Path) -> str:
    free = shutil.disk_usage(path).free // 2**20
    text = f"{free:,} MB free in {path} ({filesystem(path)})"
    if free < 2000:
        raise PgaioError(f"{text}; quick needs 2,000: use --pgaio-datadir or PGAIO_CACHE")
    return text


def _noise(hosts: Hosts, workload: Workload, pairs: int, seconds: float) -> str:
    twins = [_variant(hosts, workload, name) for name in ("one", "other")]
    logs: list[float] = []
    end = time.time() + seconds
    while len(logs) < pairs and (len(logs) < FEWEST_PAIRS or time.time() < end):
        one, other = hosts.local.sample(twins)
        logs.append(math.log(one.sample.cost / other.sample.cost))
    typical = math.expm1(statistics.median(map(abs, logs)))
    return (
        f"two identical servers typically differ by {typical:.0%} in {len(logs)} pairs; "
        f"quick catches a slowdown of {smallest_caught(logs):.2f}x nine times in ten"
    )
