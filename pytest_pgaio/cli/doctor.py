"""Show what this machine can do, how to fix what it cannot, and how noisy it is."""

import argparse
import math
import random
import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..builds.build import OLDEST_SUBJECT, cached, identify
from ..builds.select import installed_bindir
from ..builds.source import toolchain
from ..hosts.host import Variant
from ..hosts.hosts import Hosts
from ..options.profiles import PROFILES
from ..options.storage import CLASSES, DiskSpec
from ..options.table import Options
from ..options.values import METHODS
from ..record.measures import MEASURES, Metric
from ..run.context import Context
from ..run.scheduler import RED_PAIRS
from ..servers.settings import Setup
from ..system.errors import PgaioError
from ..system.workspace import filesystem, machine_lock
from ..verdict.judge import SequentialTest
from ..verdict.policy import RUN_ALPHA
from ..workloads.base import Workload
from ..workloads.scan import Scan
from ..workloads.tpcb import Tpcb
from .common import say

BUILD_BOUND = MEASURES[Metric.TIME].bound
QUICK_ALPHA = RUN_ALPHA / PROFILES["quick"].gates / 2
"""A build check's share among `quick`'s timed gates."""


def arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("bindir", "datadir", "cgroup"):
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"as --pgaio-{name}")
    parser.add_argument("--pairs", type=int, default=20, help="for the noise; 0 leaves it out")


def run(given: argparse.Namespace) -> int:
    context = Context(Options(bindir=given.bindir, datadir=given.datadir), say)
    with context.stack, machine_lock(say):
        _check("pg_config", _installed)
        if not _check(
            "build",
            lambda: "; ".join([str(context.subject.info), *context.subject.info.warnings()]),
        ):
            return 1
        hosts = context.hosts
        for entry in sorted(hosts.cache.folder("builds").glob("*/bindir")):
            if build := cached(hosts.cache, entry.parent.name):
                say(f"ok  {'kept build':14} {build.info}")
        started = [_check(method, partial(_method, hosts, method)) for method in METHODS]
        _check("cold reads", lambda: _cold(hosts))
        _check("cgroups", lambda: _cgroups(hosts, given.cgroup))
        _check("latency", lambda: _latency(hosts))
        _check("source builds", lambda: toolchain() and "all build tools are here")
        _check("fio", lambda: shutil.which("fio") or "not on PATH; fetched from conda-forge on use")
        _check("sysbench", _sysbench)
        for name, path in (("data disk", hosts.workspace.path.parent), ("cache", hosts.cache.root)):
            _check(name, partial(_space, path))
        if given.pairs > 1 and started[0]:
            _check("noise, scan", lambda: _noise(hosts, Scan(), given.pairs))
            _check("noise, TPC-B", lambda: _noise(hosts, Tpcb(), given.pairs))
    return 0 if any(started) else 1


def smallest_caught(logs: list[float]) -> float:
    """The least slowdown that fails nine runs of ten, on this noise with its signs redrawn."""
    rng = random.Random(18)

    def caught(factor: float) -> bool:
        test = SequentialTest(BUILD_BOUND, QUICK_ALPHA)
        while test.outcome == "inconclusive" and len(test.logs) < RED_PAIRS:
            test.add(factor * math.exp(rng.choice(logs) * rng.choice((-1, 1))), 1)
        return test.outcome == "fail"

    factor = BUILD_BOUND
    while factor < 100 and sum(caught(factor) for _ in range(100)) < 90:
        factor *= 1.02
    return factor


def _check(name: str, probe: Callable[[], str]) -> bool:
    try:
        say(f"ok  {name:14} {probe()}")
    except PgaioError as error:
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
    hosts.sample(_variant(hosts, Scan(cache="cold")))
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


def _noise(hosts: Hosts, workload: Workload, pairs: int) -> str:
    twins = [_variant(hosts, workload, name) for name in ("one", "other")]
    rounds = (hosts.local.sample(twins) for _ in range(pairs))
    logs = [math.log(one.sample.cost / other.sample.cost) for one, other in rounds]
    typical = math.expm1(statistics.median(map(abs, logs)))
    return (
        f"two identical servers typically differ by {typical:.0%}; "
        f"quick catches a slowdown of {smallest_caught(logs):.2f}x nine times in ten"
    )
