"""The cache of builds and data sets: a folder per entry, made atomically, locked while in use."""

import fcntl
import grp
import os
import pwd
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil

from . import manifest
from .errors import PgaioError
from .process import Say, try_lock, wait_for_lock
from .signals import check_stop

KINDS = ("builds", "tools", "sources", "datasets", "counts", "kept")
PROGRAM_KINDS = ("builds", "tools")
"""Under root, servers run as another user, who must reach these and nothing else."""
OPEN_KINDS = (*PROGRAM_KINDS, "kept")
"""Others may pass through these. A kept cluster belongs to the servers' user."""
CHANGING_KINDS = ("sources", "counts", "kept")
"""Entries of these kinds are working folders. All others never change once they are made."""
DEFAULT_LIMIT_MB = 10 * 1024


@dataclass(frozen=True)
class CacheEntry:
    path: Path
    size: int
    used: float


class Cache:
    def __init__(self, say: Say) -> None:
        self.say = say
        self.root = _choose_root()
        self.limit = _limit()
        self._held: dict[Path, int] = {}

    def folder(self, name: str) -> Path:
        path = _make_folder(self.root / name, 0o700)
        if name in OPEN_KINDS and not path.stat().st_mode & stat.S_IXOTH:
            path.chmod(0o755)
        return path

    def find(self, kind: str, name: str) -> Path | None:
        """An existing, intact entry. From now on no other run prunes it."""
        path = self.folder(kind) / name
        if path in self._held:
            return path
        if not path.exists():
            return None
        with self.lock(f"{kind}-{name}"):
            return path if self._hold(path) else None

    def get(self, kind: str, name: str, make: Callable[[Path], None]) -> Path:
        """An entry; `make` fills an empty folder with it if it is missing or damaged."""
        path = self.folder(kind) / name
        if path in self._held:
            return path
        with self.lock(f"{kind}-{name}"):
            if not self._hold(path):
                staged = _cleared_staging_place(path)
                staged.mkdir(mode=0o700)
                try:
                    make(staged)
                    check_stop()
                    if kind not in CHANGING_KINDS:
                        manifest.write(staged)
                    if kind in PROGRAM_KINDS:
                        _make_read_only_for_others(staged)
                    staged.rename(path)
                finally:
                    shutil.rmtree(staged, ignore_errors=True)
                self._hold(path)
        return path

    @contextmanager
    def lock(self, name: str) -> Iterator[int]:
        with (self.folder("locks") / name).open("a") as file:
            wait_for_lock(file.fileno(), self.say, f"waiting for another run to finish {name}")
            yield file.fileno()

    def entries(self) -> list[CacheEntry]:
        """Every entry, the least recently used first."""
        found = []
        for path in [path for kind in KINDS for path in self.folder(kind).iterdir()]:
            with suppress(FileNotFoundError):
                size = manifest.size(path) or folder_size(path)
                found.append(CacheEntry(path, size, path.stat().st_mtime))
        return sorted(found, key=lambda entry: entry.used)

    def prune(self, limit: int, spare: Collection[str], *, kept: bool = False) -> list[CacheEntry]:
        """Remove entries until `limit` bytes remain, except those in use or named in `spare`.

        Kept clusters stay too, with the builds that they link to, unless `kept` is given.
        """
        entries = self.entries()
        if not kept:
            entries = [entry for entry in entries if entry.path.parent.name != "kept"]
            links = self.folder("kept").glob("*/*.bin")
            spare = {*spare, *(part for link in links for part in link.readlink().parts)}
        total = sum(entry.size for entry in entries)
        removed = []
        for entry in entries:
            unwanted = total > limit or entry.path.suffix == ".partial"
            if unwanted and entry.path.name not in spare and self._remove(entry.path):
                total -= entry.size
                removed.append(entry)
        return removed

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def _hold(self, path: Path) -> bool:
        """Lock an entry against pruning, or remove it if it is damaged. Needs its named lock."""
        if path in self._held:
            return True
        if not path.exists():
            return False
        if path.parent.name not in CHANGING_KINDS and (fault := manifest.damage(path)):
            self.say(f"removing the damaged cache entry {path}: {fault}")
            shutil.rmtree(path.rename(_cleared_staging_place(path)))
            return False
        self._held[path] = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        fcntl.flock(self._held[path], fcntl.LOCK_SH)
        os.utime(path)
        return True

    def _remove(self, path: Path) -> bool:
        name = path.name.removesuffix(".partial")
        with (self.folder("locks") / f"{path.parent.name}-{name}").open("a") as making:
            if not try_lock(making.fileno()) or not path.exists() or is_serving(path):
                return False
            descriptor = os.open(path, os.O_RDONLY)
            try:
                if not try_lock(descriptor):
                    return False
                # Renamed first: an interrupted removal must not look like a whole entry.
                shutil.rmtree(path.rename(path.with_name(f"{name}.partial")))
            finally:
                os.close(descriptor)
        return True


def is_serving(entry: Path) -> bool:
    """Whether someone has started a server on one of a kept entry's clusters."""
    for pidfile in entry.glob("*/data/postmaster.pid"):
        with suppress(OSError, ValueError, psutil.Error):
            pid = int(pidfile.read_text(errors="replace").partition("\n")[0])
            process = psutil.Process(pid)
            if process.name() == "postgres" and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _cleared_staging_place(path: Path) -> Path:
    staged = path.with_name(f"{path.name}.partial")
    shutil.rmtree(staged, ignore_errors=True)
    return staged


def _limit() -> int:
    text = os.environ.get("PGAIO_CACHE_LIMIT_MB", str(DEFAULT_LIMIT_MB)).strip()
    if not text.isdecimal():
        raise PgaioError(f"PGAIO_CACHE_LIMIT_MB is {text!r}; expected a whole number of megabytes")
    return int(text) * 2**20


def folder_size(path: Path) -> int:
    return sum(
        os.lstat(os.path.join(folder, name)).st_size
        for folder, _, names in os.walk(path)
        for name in names
        if name != manifest.NAME
    )


def _choose_root() -> Path:
    root = os.geteuid() == 0
    if chosen := os.environ.get("PGAIO_CACHE"):
        candidates = [Path(chosen)]
    else:
        usual = Path("/var/cache") if root else platformdirs.user_cache_path()
        candidates = [usual / "pytest-pgaio", Path(f"/var/tmp/pytest-pgaio-{os.geteuid()}")]
    for candidate in candidates:
        with suppress(OSError):
            path = _make_folder(candidate.absolute(), 0o755 if root else 0o700).resolve()
            _check_private(path)
            if os.access(path, os.W_OK):
                if root and not any(path.iterdir()):
                    path.chmod(0o755)  # A new folder from mktemp is closed to the servers' user.
                return path
    raise PgaioError(f"cannot write a cache in {candidates[0]}; set PGAIO_CACHE to another folder")


def _make_folder(path: Path, mode: int) -> Path:
    if not path.exists():
        _make_folder(path.parent, mode)
        path.mkdir(mode=0o700, exist_ok=True)
        path.chmod(mode)  # Whatever the umask.
    return path


def _check_private(cache: Path) -> None:
    """We run programs from the cache, so nobody else may be able to replace any part of it."""
    for path in (cache, *cache.parents):
        status = path.stat()
        shared = status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)
        )
        guarded = path != cache and status.st_mode & stat.S_ISVTX
        if status.st_uid not in (0, os.geteuid()) or (shared and not guarded):
            raise PgaioError(
                f"another user can write to {path}, and so could plant a program in the cache "
                f"{cache}; set PGAIO_CACHE to a folder that only you control"
            )


def _is_own_group(gid: int) -> bool:
    with suppress(KeyError):
        group = grp.getgrgid(gid)
        return group.gr_name == pwd.getpwuid(os.geteuid()).pw_name and not group.gr_mem
    return False


def _make_read_only_for_others(top: Path) -> None:
    for path in (*top.rglob("*"), top):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
