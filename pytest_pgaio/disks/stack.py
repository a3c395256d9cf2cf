"""The disks of a run, each made and proven when it is first asked for."""

import threading

from ..options.storage import DiskSpec
from ..record.delay import Delay
from ..system.cache import Cache
from ..system.errors import Unavailable
from ..system.workspace import Workspace
from .delayed import Delayed
from .plain import Disk
from .throttled import Throttled

DISKS: list[type[Disk]] = [Delayed, Throttled]
"""From the bottom up. Each that a spec asks for goes on top of those before it."""


class Disks:
    def __init__(self, workspace: Workspace, cache: Cache) -> None:
        self._workspace = workspace
        self._cache = cache
        self._made: dict[DiskSpec, Disk] = {}
        self._refused: dict[DiskSpec, str] = {}
        self._lock = threading.Lock()

    def get(self, spec: DiskSpec) -> Disk:
        with self._lock:
            if spec in self._refused:
                raise Unavailable(self._refused[spec])
            if spec not in self._made:
                disk = Disk(self._workspace, self._workspace.path, spec)
                try:
                    for kind in DISKS:
                        disk = kind.over(disk, self._cache)
                except Unavailable as error:
                    self._refused[spec] = str(error)
                    raise
                self._made[spec] = disk
            return self._made[spec]

    def delays(self) -> list[Delay]:
        return [disk.delay for disk in list(self._made.values()) if disk.delay]
