"""A block device whose reads take longer, with many in flight at once.

It is ext4, on a loop device, on a FUSE view of a sparse image. Unlike dm-delay, that needs no
device-mapper, and it can wait for less than a millisecond.
"""

import ctypes.util
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from ..builds.conda import package
from ..options.storage import latency_text
from ..record.delay import Delay
from ..system import undo
from ..system.cache import Cache
from ..system.errors import PgaioError, Unavailable
from . import slow_file
from .plain import Disk, block_device, probe_file

PROGRAMS = {
    "mkfs.ext4": "e2fsprogs",
    "blockdev": "util-linux",
    "losetup": "mount",
    "mount": "mount",
}
DEVICES = {"/dev/fuse": "fuse", "/dev/loop-control": "loop"}
IN_A_CONTAINER = "a container must be started with --privileged"
BLOCK = 8192
DEPTH = 16
READ_AHEAD_SECTORS = 256
"""128 kB, the kernel's default. More would hide the latency of a scan that never looks ahead."""

LEAST_GAIN = 4
"""Of depth 16 over depth 1. An idle machine gives 14, and a disk that takes turns gives 1."""


class Delayed(Disk):
    @classmethod
    def over(cls, below: Disk, cache: Cache) -> Disk:
        if not (latency := below.spec.latency):
            return below
        try:
            if need := needs():
                raise PgaioError(need)
            return cls(below, _libfuse(cache), latency)
        except PgaioError as error:
            raise Unavailable(
                f"cannot make a disk with {latency_text(latency)} of latency: {error}"
            ) from None

    def __init__(self, below: Disk, libfuse: str, latency: float) -> None:
        folder = Path(tempfile.mkdtemp(prefix="disk-", dir=below.path))
        folder.chmod(0o711)
        super().__init__(below.workspace, folder / "files", below.spec)
        try:
            usual = self._usual_read(folder)
            # The image is read from the page cache, which keeps the real disk's jitter out.
            self._mount(folder, libfuse, usual + latency)
            self.delay = self.prove(latency, usual)
        except PgaioError:
            undo.unmount(folder)
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def prove(self, latency: float, usual: float) -> Delay:
        file, seconds = probe_file(self.path), max(0.15, 5 * latency)
        for _ in range(3):  # A burst of other work can spoil one attempt.
            one, many = (self.probe(file, "read", BLOCK, d, seconds) for d in (1, DEPTH))
            if (gain := many.a_second / one.a_second) >= LEAST_GAIN:
                break
        file.unlink()
        if (added := statistics.median(one.times) - usual) < latency:
            raise PgaioError(f"its reads take only {added * 1e3:.2f} ms longer")
        if gain < LEAST_GAIN:
            raise PgaioError(
                f"{DEPTH} reads in flight give only {gain:.1f} times the reads of one, "
                f"expected at least {LEAST_GAIN}; stop other work, or ask for a longer delay"
            )
        return Delay(
            asked=latency,
            added=added,
            reads_at_depth_1=one.a_second,
            reads_at_depth_16=many.a_second,
            read_ahead_kb=int((block_device(self.path) / "queue" / "read_ahead_kb").read_text()),
        )

    def _usual_read(self, folder: Path) -> float:
        file = probe_file(folder)
        try:
            return statistics.median(self.probe(file, "read", BLOCK, 1, 0.05).times)
        except PgaioError:
            return 0  # File systems in memory refuse direct reads.
        finally:
            file.unlink()

    def _mount(self, folder: Path, libfuse: str, wait: float) -> None:
        run, root = self.workspace.run, undo.as_root()
        image, view = folder / "image", folder / "view"
        for file in (image, view):
            file.touch(mode=0o600)
        self.path.mkdir()
        os.truncate(image, self.workspace.free_bytes() // 2**20 * 2**20)
        # Without a journal or inode tables to fill in, nothing writes behind a sample's back.
        extended = f"nodiscard,lazy_itable_init=1,root_owner={os.geteuid()}:{os.getegid()}"
        layout = ["-b4096", "-m0", "-O^has_journal", f"-E{extended}"]
        run([undo.program("mkfs.ext4"), "-q", "-F", *layout, image])
        try:
            python = [sys.executable, "-I", "-S", "-B"]
            run([*root, *python, slow_file.__file__, libfuse, image, view, str(wait)])
            # A loop device that mount makes is freed by the kernel, however we end.
            options = "loop,discard,noatime,noinit_itable,nodev,nosuid"
            run([*root, undo.program("mount"), "-t", "ext4", "-o", options, view, self.path])
            # Without direct I/O it would keep a cache, and read one block at a time.
            device = f"/dev/{block_device(self.path).name}"
            run([*root, undo.program("losetup"), "--direct-io=on", device])
            blockdev = [*root, undo.program("blockdev")]
            (folder / undo.READ_AHEAD).write_text(run([*blockdev, "--getra", device]).strip())
            run([*blockdev, "--setra", str(READ_AHEAD_SECTORS), device])
        except PgaioError as error:
            need = "sudo must not ask for a password" if root else IN_A_CONTAINER
            raise PgaioError(f"{' '.join(str(error).split())} ({need})") from None


def needs() -> str:
    """What to grant or install before such a disk can be made; empty if nothing is missing."""
    if sys.platform != "linux":
        return "it needs Linux"
    steps = []
    if os.geteuid() != 0 and not undo.as_root():
        steps.append("run as root, or set PGAIO_SUDO=1 if sudo needs no password")
    if packages := {package for name, package in PROGRAMS.items() if not undo.program(name)}:
        steps.append(f"run apt-get install {' '.join(sorted(packages))}")
    if modules := [module for device, module in DEVICES.items() if not os.path.exists(device)]:
        steps.append(f"run modprobe -a {' '.join(modules)} ({IN_A_CONTAINER})")
    return "; ".join(steps)


def _libfuse(cache: Cache) -> str:
    return ctypes.util.find_library("fuse3") or str(package(cache, "libfuse3") / "lib/libfuse3.so")
