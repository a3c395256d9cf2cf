"""Saying how long and how large a run will be, and refusing one that cannot fit."""

import re
import shutil
from collections.abc import Sequence

import psutil

from ..builds.build import Build
from ..errors import PgaioError
from ..workloads.base import Workload
from .lab import Lab
from .plan import Plan

CLUSTER_MB = 40


def check_fit(lab: Lab, plans: Sequence[Plan], reference: Build | None) -> str:
    if not plans:
        return "estimate: none; only the suite's gates are known in advance"
    seconds = sum(plan.seconds(reference=reference is not None) for plan in plans)
    length = f"{seconds / 3600:.1f} h" if seconds > 7200 else f"{max(1, seconds / 60):.0f} min"
    workloads = [plan.workload for plan in plans]
    data = {w.dataset().key: w.dataset().megabytes + CLUSTER_MB for w in workloads}
    if lab.managed:
        return f"estimate: {length}, and {sum(data.values()):,} MB on each server"
    _check_memory(lab, workloads)
    formats = {lab.clusters.format_of(build) for build in (lab.subject, reference) if build}
    cached = sum(
        megabytes
        for key, megabytes in data.items()
        for form in formats
        if not (lab.cache.folder("datasets") / f"{key}-{form}").exists()
    )
    # Copies that are only read stay for the run; a written one goes with its gate.
    shared = sum(data[key] for key in {w.dataset().key for w in workloads if not w.writes})
    passing = max(w.scratch_megabytes() + data[w.dataset().key] * w.writes for w in workloads)
    copied = len(formats) * (shared + passing)
    needs: dict[int, int] = {}
    for path, megabytes in ((lab.workspace.path.parent, copied), (lab.cache.root, cached)):
        needs[path.stat().st_dev] = need = needs.get(path.stat().st_dev, 0) + megabytes
        if need > (free := shutil.disk_usage(path).free // 2**20):
            raise PgaioError(
                f"this run needs about {need:,} MB in {path}, which has {free:,} MB free; give "
                "--pgaio-datadir and PGAIO_CACHE a larger disk, or lower a --pgaio-size"
            )
    return f"estimate: {length} and {cached + copied:,} MB of disk"


def _check_memory(lab: Lab, workloads: Sequence[Workload]) -> None:
    memory = psutil.virtual_memory().total // 2**20
    for workload in workloads:
        wanted = {**workload.server_settings(), **lab.options.set}.get("shared_buffers", "")
        size = re.fullmatch(r"(\d+) *([MG])B", wanted)
        if size and int(size[1]) * (1024 if size[2] == "G" else 1) > memory:
            raise PgaioError(
                f"shared_buffers={wanted} does not fit in this machine's {memory:,} MB; "
                "lower it with --pgaio-set"
            )
