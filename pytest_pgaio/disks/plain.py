"""The disk that the run's folder is on, and what every disk is."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import psutil

from ..options.storage import DiskSpec, Storage
from ..record.delay import Delay
from ..system.cache import Cache
from ..system.errors import PgaioError, Unavailable
from ..system.signals import check_stop
from ..system.workspace import Workspace
from . import probe

Processes = Callable[[], Iterable[psutil.Process]]


class Probed(NamedTuple):
    a_second: float
    times: list[float]


class Disk:
    """To add one, subclass this, define `over`, and list it in `stack.DISKS`."""

    def __init__(self, workspace: Workspace, path: Path, spec: DiskSpec) -> None:
        self.workspace = workspace
        self.path = path
        self.spec = spec
        self.delay: Delay | None = None

    @classmethod
    def over(cls, below: "Disk", cache: Cache) -> "Disk":
        """A proven disk of this kind on top of `below`, or `below` if its spec asks for none."""
        return below

    def copy(self, source: Path, target: Path, *, flush: bool = True) -> None:
        """Copy a cluster into a new folder under `path`.

        With `flush` it is written out now, or its writeback would fall into a timed sample.
        """
        self.workspace.run(["cp", "-RPp", source, target], timeout=None)
        for file in target.rglob("*") if flush else ():
            check_stop()
            if file.is_file() and file.stat().st_size > 2**20:
                with file.open("rb") as content:
                    os.fsync(content.fileno())

    def admit(self, cluster: Path, server: Processes) -> None:
        """Called when a server has started on a cluster that `copy` made."""

    def limited_after(
        self, seconds: float, cluster: Path, storage: Storage
    ) -> AbstractContextManager[None]:
        """So far into the block, the cluster gets other limits until its end."""
        raise Unavailable("this server's disk has no limits to change")

    def probe(
        self,
        file: Path,
        direction: str,
        size: int,
        depth: int,
        seconds: float,
        prefix: Sequence[str | Path] = (),
    ) -> Probed:
        """Read or write a `probe_file` in pieces of `size` bytes, `depth` of them at a time."""
        arguments = map(str, (file, direction, size, depth, seconds))
        command = [*prefix, sys.executable, "-I", "-S", probe.__file__, *arguments]
        elapsed, *times = map(float, self.workspace.run(command).split())
        return Probed(len(times) / elapsed, times)


def probe_file(folder: Path) -> Path:
    with (folder / "probe").open("wb") as file:
        file.write(bytes(probe.FILE_SIZE))
        os.fsync(file.fileno())
    return folder / "probe"


def copy_file(source: str, target: str) -> None:
    """Large files are flushed now, or their writeback would fall into a sample."""
    check_stop()
    shutil.copy(source, target)
    if os.path.getsize(target) > 2**20:
        with open(target, "rb") as file:
            os.fsync(file.fileno())


def block_device(path: Path) -> Path:
    """The folder in /sys of the whole disk under `path`, never of a partition."""
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not device.exists():
        raise PgaioError(f"{path.parent} is not on a block device; give --pgaio-datadir on one")
    return device.parent if (device / "partition").exists() else device
