"""The run's copies of clusters. Each running server has one to itself."""

import random
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..builds.build import Build
from ..disks.plain import Disk
from ..servers.local import CHANGED
from ..system.errors import Unavailable, Undecided
from ..system.workspace import discard
from ..workloads.dataset import Dataset
from .clusters import Clusters
from .host import Variant

MOST_SPARES = 6


class Copies:
    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters
        self._free: dict[tuple[str, str, str, Disk], list[Path]] = defaultdict(list)
        self._spares: list[tuple[str, Path]] = []
        """Used copies with the names of their sources, the oldest first."""
        self._lock = threading.Lock()

    @contextmanager
    def spare(self, build: Build, data: Dataset, *, keep: bool) -> Iterator[Path]:
        """The data as it was loaded, on the plain disk, for a run that is not timed."""
        name = self._clusters.entry_name(build, data)
        with self._lock:
            if found := next((spare for spare in self._spares if spare[0] == name), None):
                self._spares.remove(found)
        if found:
            self._clusters.restore(folder := found[1], build, data)
        else:
            folder = self._clusters.copy(build, data, flush=False)
        try:
            yield folder
        finally:
            if keep:
                with self._lock:
                    self._spares.append((name, folder))
                self.release_spares(MOST_SPARES)
            else:
                discard(folder)

    def release_spares(self, kept: int = 0) -> None:
        with self._lock:
            surplus = [self._spares.pop(0) for _ in range(len(self._spares) - kept)]
        for _, folder in surplus:
            discard(folder)

    @contextmanager
    def lease(self, variant: Variant, data: Dataset, disk: Disk) -> Iterator[Path]:
        """Any of the copies that fit, at random, so that no side is lucky in its disk layout."""
        key = (self._clusters.format_of(variant.build), data.key, _pool(variant), disk)
        with self._lock:
            free = self._free[key]
            folder = free.pop(random.randrange(len(free))) if free else None
        if not folder:
            folder = self._clusters.copy(
                variant.build, data, disk, flush=not variant.spends_its_copy
            )
        try:
            yield folder
        except (Unavailable, Undecided):
            _give_back(folder, free, variant)
            raise
        except BaseException:
            discard(folder)
            raise
        _give_back(folder, free, variant)

    def release(self, gate: str) -> None:
        with self._lock:
            private = [self._free.pop(key) for key in list(self._free) if key[2] == f"gate {gate}"]
        for folder in (folder for folders in private for folder in folders):
            discard(folder)


def _give_back(folder: Path, free: list[Path], variant: Variant) -> None:
    if (folder / CHANGED).exists() or variant.spends_its_copy:
        discard(folder)
    else:
        free.append(folder)


def _pool(variant: Variant) -> str:
    """Variants of one pool can take turns on the same copies."""
    workload = variant.workload
    if workload.writes and workload.restores and variant.timed:
        return f"workload {type(workload).__name__}"
    if workload.writes:
        return f"gate {variant.gate}"
    # Cold gates have their own, or each cached gate after them would have to read it all back in.
    return "cold" if getattr(workload, "cache", None) == "cold" else "shared"
