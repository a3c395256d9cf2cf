"""Cgroups of both versions: where a run may make its own, and the limits in them."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..system import undo
from ..system.errors import PgaioError

REMEDY = (
    "run as root, or in a delegated cgroup v2: sudo systemd-run --pty --same-dir --collect "
    '--uid="$USER" --property=Delegate=yes COMMAND'
)
PROCS, SUBTREE = "cgroup.procs", "cgroup.subtree_control"


@dataclass(frozen=True)
class Cgroup:
    """Version 1 has a folder for each controller. In version 2 they are the same."""

    folders: dict[str, Path]

    @classmethod
    def for_run(cls, run: Path, controllers: Iterable[str], parent: Path | None) -> "Cgroup":
        """The cgroup that holds all others of the run in the folder `run`, and ends with it."""
        if parent and not (parent / PROCS).exists():
            raise PgaioError(f"{parent} is not a cgroup; {REMEDY}")
        starts = {name: parent.resolve() if parent else own_cgroup(name) for name in controllers}
        folders: dict[str, Path] = {}
        for start in set(starts.values()):
            needed = {name for name in starts if starts[name] == start}
            try:
                if (start / SUBTREE).exists():
                    folder = _make_version_2(run, start, needed, search=not parent)
                else:
                    folder = _make(run, start, [])
            except OSError as error:
                raise PgaioError(
                    f"cannot make a cgroup in {start}: {error.strerror}; {REMEDY}"
                ) from None
            folders |= dict.fromkeys(needed, folder)
        return cls(folders)

    def child(self, name: str) -> "Cgroup":
        folders = {controller: folder / name for controller, folder in self.folders.items()}
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        return Cgroup(folders)

    def admit(self, pid: int) -> None:
        for folder in set(self.folders.values()):
            _write(folder / PROCS, str(pid))

    def prefix(self) -> list[str | Path]:
        """What to put before a command so that it starts inside."""
        script = 'echo $$ > "$0" && exec "$@"'
        return [w for f in set(self.folders.values()) for w in ("sh", "-c", script, f / PROCS)]

    def limit_io(self, device: str, iops: int | None, rate: int | None) -> None:
        folder = self.folders["io"]
        if (folder / SUBTREE).exists():
            _write(folder / "io.max", io_max(device, iops, rate))
            return
        for direction in ("read", "write"):
            _write(folder / f"blkio.throttle.{direction}_iops_device", f"{device} {iops or 0}")
            _write(folder / f"blkio.throttle.{direction}_bps_device", f"{device} {rate or 0}")

    def limit_memory(self, megabytes: int) -> None:
        """Swap counts too, or shared buffers could move there and make room for more cache."""
        folder, size = self.folders["memory"], str(megabytes * 2**20)
        if (folder / SUBTREE).exists():
            memory, swap, swap_size = "memory.max", "memory.swap.max", "0"
        else:
            memory, swap, swap_size = "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", size
        _write(folder / memory, size)
        if (seen := (folder / memory).read_text().strip()) != size:
            raise PgaioError(f"the memory cap of {megabytes} MB did not take: {memory} is {seen}")
        if (folder / swap).exists():
            _write(folder / swap, swap_size)
        elif psutil.swap_memory().total:
            raise PgaioError(
                "this kernel cannot cap swap; run swapoff -a, or boot with swapaccount=1"
            )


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


def _make_version_2(run: Path, start: Path, needed: set[str], *, search: bool) -> Path:
    """In `start`, or with `search` in the nearest cgroup above it that can take a child."""
    places = [p for p in (start, *start.parents) if (p / SUBTREE).exists()] if search else [start]
    for place in places:
        if place.name == run.name:  # We already stand aside in it.
            return place
    parent = next((place for place in places if not _obstacle(place, needed)), None)
    if not parent:
        raise PgaioError(f"the cgroup {start} {_obstacle(start, needed)}; {REMEDY}")
    # The kernel bills writeback to a cgroup only if it has both controllers.
    wanted = {"io", "memory"} & _words(parent / "cgroup.controllers")
    missing = sorted(wanted - _words(parent / SUBTREE))
    folder = _make(run, parent, missing)
    if not _is_root(parent) and (ours := _words(parent / PROCS)):
        (folder / undo.RUNNER).mkdir()
        for pid in ours:
            _write(folder / undo.RUNNER / PROCS, pid)
    for place in (parent, folder):
        _write(place / SUBTREE, " ".join(f"+{name}" for name in sorted(wanted)))
    return folder


def _obstacle(cgroup: Path, needed: set[str]) -> str | None:
    """Why the cgroup cannot hand these controllers to a child of ours."""
    if lacking := needed - _words(cgroup / "cgroup.controllers"):
        return f"was not given the {min(lacking)} controller"
    if not all(os.access(path, os.W_OK) for path in (cgroup, cgroup / PROCS, cgroup / SUBTREE)):
        return "is not ours to change"
    # Only the root may both hold processes and hand controllers down, whoever asks.
    inside = _words(cgroup / PROCS)
    ours = {str(p.pid) for p in (psutil.Process(), *psutil.Process().children(recursive=True))}
    if not _is_root(cgroup) and inside - ours:
        return "holds other programs"
    return None


def _make(run: Path, parent: Path, enabled: list[str]) -> Path:
    folder = parent / run.name
    if not folder.exists():
        with (run / undo.CGROUP_LIST).open("a", encoding="utf-8") as listed:
            listed.write(f"{folder}\t{' '.join(enabled)}\n")
        folder.mkdir()
    return folder


def _is_root(cgroup: Path) -> bool:
    """The top of a container's view is no root."""
    return not (cgroup / "cgroup.type").exists()


def _words(path: Path) -> set[str]:
    return set(path.read_text().split())


def _write(path: Path, text: str) -> None:
    try:
        with suppress(ProcessLookupError):
            path.write_text(text)
    except OSError as error:
        raise PgaioError(f"cannot write {text!r} to {path}: {error.strerror}; {REMEDY}") from None
