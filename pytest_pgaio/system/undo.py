"""Undoing a run's mounts and cgroups from its folder alone, whatever stage it had reached."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP_LIST = "cgroups"
"""A line for each cgroup of the run: its path, a tab, and the controllers enabled for its sake."""

RUNNER = "runner"
"""The child of the run's cgroup in which the run's own processes stand aside."""

READ_AHEAD = "read-ahead"
"""Beside a mount point: the read-ahead, in sectors, that its loop device had before."""


def as_root() -> list[str]:
    """What to put before a command that needs root."""
    if os.geteuid() != 0 and os.environ.get("PGAIO_SUDO") == "1":
        # A remembered password would have expired by the time that we clear up.
        return ["sudo", "--non-interactive", "--reset-timestamp", "--"]
    return []


def program(name: str) -> str:
    """Its path, or nothing. An ordinary user's PATH has no sbin."""
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin") or ""


def mounts_in(folder: Path) -> dict[str, str]:
    """Each mount point with its device, in the order in which they were made."""
    mounts = psutil.disk_partitions(all=True)
    return {m.mountpoint: m.device for m in mounts if m.mountpoint.startswith(f"{folder}/")}


def unmount(folder: Path) -> None:
    """A loop device and a FUSE program end by themselves when their last user has gone."""
    for point, device in reversed(mounts_in(folder).items()):
        # A loop device keeps its read-ahead for its next user.
        if device.startswith("/dev/loop"):
            with suppress(OSError):
                _try("blockdev", "--setra", Path(point).with_name(READ_AHEAD).read_text(), device)
        # If it hangs on a stuck FUSE program, forcing that program's own mount frees it.
        _try("umount", "--force", "--lazy", "--no-canonicalize", point)


def remove_cgroups(folder: Path) -> None:
    with suppress(OSError):
        for line in reversed((folder / CGROUP_LIST).read_text(encoding="utf-8").splitlines()):
            path, _, enabled = line.partition("\t")
            if (cgroup := Path(path)).name == folder.name and cgroup.exists():
                _remove_cgroup(cgroup, enabled.split())


def _remove_cgroup(cgroup: Path, enabled: list[str]) -> None:
    for child in cgroup.glob("*/"):
        with suppress(OSError):
            child.rmdir()
    # The parent takes processes again only once it hands no controller down.
    for controller in enabled:
        for place in (cgroup, cgroup.parent):
            with suppress(OSError):
                (place / "cgroup.subtree_control").write_text(f"-{controller}")
    with suppress(OSError):
        for pid in (cgroup / RUNNER / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (cgroup.parent / "cgroup.procs").write_text(pid)
        (cgroup / RUNNER).rmdir()
    with suppress(OSError):
        cgroup.rmdir()


def _try(name: str, *arguments: str) -> None:
    command = [*as_root(), program(name), *arguments]
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL).wait(10)
