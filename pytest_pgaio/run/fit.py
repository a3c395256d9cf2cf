"""Saying how long and how large a run will be, and refusing one that cannot fit."""

import shutil
from collections.abc import Sequence

import psutil

from ..builds.build import Build
from ..hosts.copies import MOST_SPARES
from ..hosts.hosts import Hosts
from ..hosts.local_host import SMALL_MB
from ..probes.jobs import MOST_IDLE, at_once
from ..servers.settings import megabytes as size_of
from ..system.errors import PgaioError
from ..workloads.base import Workload
from .kinds import KINDS
from .plan import Plan

CLUSTER_MB = 40


def check_fit(hosts: Hosts, plans: Sequence[Plan], reference: Build | None) -> str:
    if not plans:
        return "estimate: none; only the suite's gates are known in advance"
    seconds = sum(KINDS[plan.kind].seconds(plan, 2 if reference else 1) for plan in plans)
    length = f"{seconds / 3600:.1f} h" if seconds > 7200 else f"{max(1, seconds / 60):.0f} min"
    workloads = [plan.workload for plan in plans]
    data = {w.dataset().key: w.dataset().megabytes + CLUSTER_MB for w in workloads}
    if not hosts.host_for(workloads[0]).on_this_machine:
        return f"estimate: {length}, and {sum(data.values()):,} MB on each server"
    _check_memory(hosts, workloads)
    clusters = hosts.local.clusters
    formats = {clusters.format_of(build): build for build in (hosts.subject, reference) if build}
    cached = sum(
        dataset.megabytes + CLUSTER_MB
        for dataset in {workload.dataset() for workload in workloads}
        for build in formats.values()
        if not (hosts.cache.folder("datasets") / clusters.entry_name(build, dataset)).exists()
    )
    exact = [plan for plan in plans if KINDS[plan.kind].exact]
    timed = [plan.workload for plan in plans if not KINDS[plan.kind].exact]
    copied = max(
        _while_counting(exact, 2 if reference else 1), _while_timing(timed, bool(reference))
    )
    needs: dict[int, int] = {}
    for path, megabytes in ((hosts.workspace.path.parent, copied), (hosts.cache.root, cached)):
        needs[path.stat().st_dev] = need = needs.get(path.stat().st_dev, 0) + megabytes
        if need > (free := shutil.disk_usage(path).free // 2**20):
            raise PgaioError(
                f"this run needs about {need:,} MB in {path}, which has {free:,} MB free; give "
                "--pgaio-datadir and PGAIO_CACHE a larger disk, or lower a --pgaio-size"
            )
    return f"estimate: {length} and up to {cached + copied:,} MB of disk"


def _while_counting(plans: Sequence[Plan], builds: int) -> int:
    """Each kind of server has a copy, and only so many copies are kept."""
    kinds = {(p.workload.dataset().key, p.kind, p.setup): _copy_mb(p.workload) for p in plans}
    sizes = sorted([*kinds.values()] * builds, reverse=True)
    return sum(sizes[: at_once() + MOST_IDLE + MOST_SPARES])


def _while_timing(workloads: Sequence[Workload], reference: bool) -> int:
    """Copies stay to the end. A round's small servers run side by side, each on one of its own."""
    pools = {(w.dataset().key, type(w) if w.writes else None): _copy_mb(w) for w in workloads}
    return sum(size * (1 + reference + (size <= SMALL_MB)) for size in pools.values())


def _copy_mb(workload: Workload) -> int:
    return workload.dataset().megabytes + CLUSTER_MB + workload.scratch_megabytes()


def _check_memory(hosts: Hosts, workloads: Sequence[Workload]) -> None:
    memory = psutil.virtual_memory().total // 2**20
    for workload in workloads:
        wanted = {**workload.server_settings(), **hosts.resources.settings}.get(
            "shared_buffers", ""
        )
        if size_of(wanted) > memory:
            raise PgaioError(
                f"shared_buffers={wanted} does not fit in this machine's {memory:,} MB; "
                "lower it with --pgaio-set"
            )
