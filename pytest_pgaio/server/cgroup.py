"""Rate and memory limits for servers, in a child of the cgroup that we are in or were given."""

import mmap
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import PgaioError
from ..options.storage import Storage
from . import reaper
from .workspace import Workspace

REMEDY = (
    "run as root, or give --pgaio-cgroup a delegated cgroup v2 that has no processes of its own "
    "and whose parent also holds this process"
)


class Cgroup:
    """Made when the first limit is set. The workspace removes it, even if we are killed."""

    def __init__(self, workspace: Workspace, parent: Path | None) -> None:
        self.storage: Storage | None = None
        self.memory_mb: int | None = None
        self._workspace = workspace
        self._parent = parent
        self._folders: dict[str, Path] = {}

    def limit_storage(self, storage: Storage | None) -> None:
        """None lifts the limit."""
        folder = self._folder("io")
        device = block_device(self._workspace.path)
        self.storage = storage
        iops = storage.iops if storage else None
        rate = storage.mbps * 2**20 if storage and storage.mbps else None
        if (folder / "io.max").exists():
            _write(folder / "io.max", io_max(device, iops, rate))
            return
        for direction in ("read", "write"):
            _write(folder / f"blkio.throttle.{direction}_iops_device", f"{device} {iops or 0}")
            _write(folder / f"blkio.throttle.{direction}_bps_device", f"{device} {rate or 0}")

    def limit_memory(self, megabytes: int) -> None:
        folder = self._folder("memory")
        path = folder / "memory.max"
        path = path if path.exists() else folder / "memory.limit_in_bytes"
        _write(path, str(megabytes * 2**20))
        if (seen := path.read_text().strip()) != str(megabytes * 2**20):
            raise PgaioError(f"the memory cap of {megabytes} MB did not take: {path} says {seen}")
        self.memory_mb = megabytes

    def admit(self, server: Callable[[], Iterable[psutil.Process]]) -> None:
        for folder in set(self._folders.values()):
            for process in server():
                _write(folder / "cgroup.procs", str(process.pid))

    def prove(self, storage: Storage) -> None:
        """Read past the limit for half a second. A limit can be accepted and still not act."""
        path = self._workspace.path / "throttle-probe"
        with path.open("wb") as file:
            file.write(bytes(2**23))
            os.fsync(file.fileno())
        probes = [(4096, storage.iops), (2**20, storage.mbps)]
        for size, limit in ((size, limit) for size, limit in probes if limit):
            procs = self._folders["io"] / "cgroup.procs"
            command = [sys.executable, "-m", __name__, str(procs), str(path), str(size)]
            rate = float(self._workspace.run(command))
            # The kernel grants budget in slices of 100 ms, the first of them at once.
            if rate > 1.5 * limit + 4:
                raise PgaioError(
                    f"the storage limit {storage.name} did not take effect: {rate:.0f} reads of "
                    f"{size // 1024} kB a second, expected at most {limit}; try --pgaio-datadir"
                )
        path.unlink()

    def _folder(self, controller: str) -> Path:
        if controller not in self._folders:
            parent = self._parent or own_cgroup(controller)
            folder = parent / self._workspace.path.name
            try:
                delegated = parent / "cgroup.subtree_control"
                if not (parent / "cgroup.procs").exists():
                    raise PgaioError(f"{parent} is not a cgroup; {REMEDY}")
                if delegated.exists() and controller not in delegated.read_text().split():
                    delegated.write_text(f"+{controller}")
                with (self._workspace.path / reaper.CGROUP_LIST).open("a") as listed:
                    listed.write(f"{folder}\n")
                folder.mkdir(exist_ok=True)
            except OSError as error:
                raise PgaioError(
                    f"cannot limit {controller} in the cgroup {parent}: {error.strerror}; {REMEDY}"
                ) from None
            self._folders[controller] = folder
        return self._folders[controller]


def io_max(device: str, iops: int | None, rate: int | None) -> str:
    limits = {"riops": iops, "wiops": iops, "rbps": rate, "wbps": rate}
    return " ".join([device, *(f"{key}={value or 'max'}" for key, value in limits.items())])


def own_cgroup(controller: str) -> Path:
    """The cgroup that we are in: version 1 where it has the controller, else version 2."""
    if sys.platform != "linux":
        raise PgaioError("storage and memory limits need Linux")
    old_name = "blkio" if controller == "io" else controller
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for kind, name in (("cgroup", old_name), ("cgroup2", "")):
        for _, controllers, path in rows:
            for mount in mounts:
                fits = mount[-3] == kind and (not name or name in mount[-1].split(","))
                if fits and name in controllers.split(",") and Path(path).is_relative_to(mount[3]):
                    return Path(mount[4]) / Path(path).relative_to(mount[3])
    raise PgaioError(f"no cgroup with the {controller} controller is mounted; {REMEDY}")


def block_device(path: Path) -> str:
    """`major:minor` of the whole disk under `path`; limits cannot be set on a partition."""
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not device.exists():
        raise PgaioError(f"{path.parent} is not on a block device; give --pgaio-datadir on one")
    disk = device.parent if (device / "partition").exists() else device
    return (disk / "dev").read_text().strip()


def _write(path: Path, text: str) -> None:
    try:
        with suppress(ProcessLookupError):
            path.write_text(text)
    except OSError as error:
        raise PgaioError(f"cannot write {text!r} to {path}: {error.strerror}; {REMEDY}") from None


def _direct_reads_a_second(procs: str, path: str, size: str) -> float:
    Path(procs).write_text(str(os.getpid()))
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    buffer = mmap.mmap(-1, int(size))
    started, reads = time.monotonic(), 0
    while (elapsed := time.monotonic() - started) < 0.5:
        os.preadv(descriptor, [buffer], 0)
        reads += 1
    return reads / elapsed


if __name__ == "__main__":
    print(_direct_reads_a_second(*sys.argv[1:]))
