"""A disk with rate limits and a memory cap. Each cluster has its own, as each server would."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..options.storage import Storage
from ..system.cache import Cache
from ..system.errors import PgaioError
from .cgroup import Cgroup
from .plain import Disk, Processes, block_device, probe_file


class Throttled(Disk):
    @classmethod
    def over(cls, below: Disk, cache: Cache) -> Disk:
        return cls(below) if below.spec.storage or below.spec.memory_mb else below

    def __init__(self, below: Disk) -> None:
        super().__init__(below.workspace, below.path, below.spec)
        self.delay = below.delay
        asked = {"io": self.spec.storage, "memory": self.spec.memory_mb}
        controllers = [name for name, limit in asked.items() if limit]
        self._top = Cgroup.for_run(self.workspace.path, controllers, self.spec.cgroup)
        if self.spec.memory_mb:
            self._top.child("probe").limit_memory(self.spec.memory_mb)
        if self.spec.storage:
            self.prove(self.spec.storage)

    def copy(self, source: Path, target: Path, *, flush: bool = True) -> None:
        """Version 2 bills a file's writeback to the cgroup that first wrote it, so we copy inside.

        The limits come afterwards, when nothing is left to write back.
        """
        cgroup = self._cgroup(target)
        for command in (["cp", "-RP", "--preserve=mode", source, target], ["sync", "-f", target]):
            self.workspace.run([*cgroup.prefix(), *map(str, command)], timeout=None)
        if self.spec.storage:
            self.limit(target, self.spec.storage)
        if self.spec.memory_mb:
            cgroup.limit_memory(self.spec.memory_mb)

    def admit(self, cluster: Path, server: Processes) -> None:
        cgroup = self._cgroup(cluster)
        for process in server():
            cgroup.admit(process.pid)

    def limit(self, cluster: Path, storage: Storage | None) -> None:
        """Change a cluster's rate limits, or with None lift them."""
        iops = storage.iops if storage else None
        rate = storage.mbps * 2**20 if storage and storage.mbps else None
        device = (block_device(self.path) / "dev").read_text().strip()
        self._cgroup(cluster).limit_io(device, iops, rate)

    @contextmanager
    def limited_after(self, seconds: float, cluster: Path, storage: Storage) -> Iterator[None]:
        self.prove(storage)
        timer = threading.Timer(seconds, self.limit, [cluster, storage])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            self.limit(cluster, self.spec.storage)

    def prove(self, storage: Storage) -> None:
        """Push past each limit, on a file that was copied as a cluster is.

        A limit can be accepted and still not act.
        """
        folder = self.workspace.new_folder("proof", inside=self.path)
        file = folder / "copy"
        self.copy(probe_file(folder), file)
        self.limit(file, storage)
        prefix = self._cgroup(file).prefix()
        for size, limit in ((4096, storage.iops), (2**20, storage.mbps)):
            if not limit:
                continue
            # Enough at once to pass the limit on a delayed disk, and to end soon under it.
            depths = {"read": min(16, 1 + limit // 100), "write": 1 + limit // 2}
            for direction, depth in depths.items():
                rate = self.probe(file, direction, size, depth, 0.35, prefix).a_second
                # The kernel grants budget in slices of 100 ms, the first of them at once.
                if rate > 1.5 * limit + 4:
                    raise PgaioError(
                        f"the storage limit {storage.name} did not take effect: {rate:.0f} "
                        f"{direction}s of {size // 1024} kB a second, expected at most {limit}; "
                        "try --pgaio-datadir on ext4 or XFS"
                    )
        shutil.rmtree(folder)

    def _cgroup(self, cluster: Path) -> Cgroup:
        return self._top.child(cluster.parent.name)
