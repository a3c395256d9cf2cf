"""A run's private folder, the user that its servers run as, and the one-run-at-a-time lock."""

import fcntl
import grp
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import psutil

from . import reaper
from .errors import PgaioError
from .process import Owner, Say, run, try_lock
from .signals import stopping

PREFIX = "pgaio-run-"
LOCK = "pgaio.lock"
MACHINE_LOCK = "/tmp/pytest-pgaio.lock"
MEMORY_FILESYSTEMS = ("tmpfs", "ramfs")
NEVER_INLINE = (*MEMORY_FILESYSTEMS, "overlay")
"""On these, io_uring hands even a cached read to a kernel thread."""


class Workspace:
    """Everything in it, processes included, is gone after `close`, or soon after a stop."""

    def __init__(self, datadir: Path | None = None, cache: Path | None = None) -> None:
        self.owner = _server_owner()
        usual = [Path(tempfile.gettempdir()), Path("/var/tmp"), Path("/tmp")]
        if cache:  # In a container it is often the only volume.
            usual.append(cache)
        parent = self._choose_parent(datadir, usual)
        for place in {parent, *usual}:
            _sweep(place)
        self._stack = ExitStack()
        self.path = self._private_folder(parent)
        # A socket's path has 107 bytes at most, and PostgreSQL splits it at commas.
        plain = re.fullmatch(r"[\w/.-]{1,64}", str(self.path), re.ASCII)
        self._sockets = self.path if plain else self._private_folder(Path("/tmp").resolve())
        watcher = subprocess.Popen(
            [sys.executable, "-m", reaper.__name__, self.path, self._sockets],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        self._stack.callback(_hand_over, watcher)

    def close(self) -> None:
        self._stack.close()

    def new_folder(
        self, name: str, *, for_socket: bool = False, inside: Path | None = None
    ) -> Path:
        """An empty folder that only the servers' user can enter."""
        parent = self._sockets if for_socket else inside or self.path
        path = Path(tempfile.mkdtemp("", f"{name}-", parent))
        self.give(path)
        return path

    def give(self, top: Path, owner: Owner | None = None) -> None:
        """Hand a file or a tree to the servers' user."""
        if owner := owner or self.owner:
            for path in (top, *(top.rglob("*") if top.is_dir() else ())):
                os.chown(path, *owner, follow_symlinks=False)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        owner: Owner | None = None,
        timeout: float | None = 60,
    ) -> str:
        """Run a program so that it is known as ours, and ended if we die."""
        marked = {"HOME": str(self.path), **(env or {}), reaper.MARKER: str(self.path)}
        return run(command, env=marked, cwd=cwd or self.path, owner=owner, timeout=timeout)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def _choose_parent(self, chosen: Path | None, usual: list[Path]) -> Path:
        if chosen:
            if fault := self._fault(chosen.resolve()):
                raise PgaioError(f"--pgaio-datadir: {chosen} {fault}")
            return chosen.resolve()
        usable = [path.resolve() for path in usual if not self._fault(path.resolve())]
        if not usable:
            raise PgaioError(f"{usual[0]} {self._fault(usual[0])}; give --pgaio-datadir")
        kinds = {path: filesystem(path) for path in usable}
        return min(usable, key=lambda p: (kinds[p] in NEVER_INLINE, kinds[p] in MEMORY_FILESYSTEMS))

    def _fault(self, parent: Path) -> str | None:
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            return "is not a writable folder"
        if re.search(r'["$`\\\n]', str(parent)):
            return "has a character that pg_ctl would pass to a shell unquoted"
        if len(os.fsencode(parent)) > 800:
            return "is too long a path for PostgreSQL"
        if self.owner and not reachable(parent):
            return "cannot be entered by the unprivileged user that servers run as"
        return None

    def _private_folder(self, parent: Path) -> Path:
        path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        if self.owner:
            path.chmod(0o711)
        # Locked before it gets its name, or a sweep could take a new run for a dead one.
        lock = self._stack.enter_context((path / "new").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        (path / "new").rename(path / LOCK)
        self._stack.callback(lambda: (reaper.end_run if stopping() else reaper.remove_run)(path))
        return path


def discard(folder: Path) -> None:
    """A folder in a workspace. Deleting takes seconds, so a stop leaves it to the reaper."""
    if not stopping():
        shutil.rmtree(folder, ignore_errors=True)


def _hand_over(watcher: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        watcher.communicate(timeout=1 if stopping() else None)


@contextmanager
def machine_lock(say: Say, *, wait: bool = True) -> Iterator[bool]:
    """Held while a run builds or times, by whichever user, so that timed work never overlaps.

    It gives whether it is held, which without `wait` it may not be.
    """
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    path = os.environ.get("PGAIO_LOCK") or MACHINE_LOCK
    try:
        with suppress(FileExistsError):
            created = os.open(path, flags | os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o444)
            os.close(created)
        descriptor = os.open(path, flags)
    except OSError as error:
        cause = f"cannot open the lock {path}: {error.strerror}"
        raise PgaioError(f"{cause}; name another file in PGAIO_LOCK") from None
    try:
        if not (held := try_lock(descriptor)) and wait:
            say(f"waiting for another run that is timing on this machine{_holder(descriptor)}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield held or wait
    finally:
        os.close(descriptor)


def _holder(lock: int) -> str:
    """Who has the lock, where the kernel tells us. Values are left out: one may be a password."""
    with suppress(OSError, psutil.Error):
        held = rf"(?m)^\d+: FLOCK .* ([1-9]\d*) \w+:\w+:{os.fstat(lock).st_ino} "
        if found := re.search(held, Path("/proc/locks").read_text()):
            process = psutil.Process(int(found[1]))
            words = (
                re.sub(r"(?s)(=|://).*|[^ -~].*", r"\1...", word) for word in process.cmdline()
            )
            age = timedelta(seconds=round(time.time() - process.create_time()))
            return f": process {process.pid}, started {age} ago as `{' '.join(words)[:120]}`"
    return ""


def filesystem(path: Path) -> str:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    return max(reversed(mounts), key=lambda m: len(m.mountpoint)).fstype if mounts else "unknown"


def reachable(folder: Path) -> bool:
    return all(path.stat().st_mode & 0o001 for path in (folder, *folder.parents))


def _server_owner() -> Owner | None:
    """Under root, an id that is nobody's: processes of the user `nobody` must not get in."""
    if os.geteuid() != 0:
        return None
    for number in range(65432, 60000, -1):
        with suppress(KeyError):
            pwd.getpwuid(number)
            continue
        with suppress(KeyError):
            grp.getgrgid(number)
            continue
        return number, number
    raise PgaioError("no user id from 60001 to 65432 is free for servers; run as an ordinary user")


def _sweep(parent: Path) -> None:
    """Remove our user's dead runs. A live run holds its lock."""
    for folder in parent.resolve().glob(f"{PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                with (folder / LOCK).open() as lock:
                    if try_lock(lock.fileno()):
                        reaper.remove_run(folder)
