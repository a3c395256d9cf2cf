"""Clusters: each data set is generated once, kept in the cache, and copied for a run."""

import os
import pwd
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psycopg

from ..builds.build import Build
from ..disks.plain import Disk, copy_file
from ..options.storage import DiskSpec
from ..servers.local import Launch, LocalServer
from ..servers.settings import Setup, for_build
from ..system.cache import Cache, folder_size
from ..system.errors import BadFile, PgaioError
from ..system.workspace import Workspace, discard, reachable
from ..workloads.dataset import Dataset
from .disk_format import fingerprint
from .restoring import remove, restore

_GENERATING = {"wal_level": "minimal", "maintenance_work_mem": "256MB"}
_PROBES_EXTENSIONS = ("pg_buffercache", "pg_prewarm")
_WEEK = 7 * 86400


class Clusters:
    def __init__(self, cache: Cache, workspace: Workspace, builds: Sequence[Build] = ()) -> None:
        self._builds = builds
        self._cache = cache
        self._workspace = workspace
        self._entries: dict[str, Path] = {}
        self._unloadable: dict[str, BadFile] = {}
        self._sizes: dict[Path, int] = {}
        self._locks: dict[str, threading.Lock] = {}
        self.seconds_making = 0.0

    def format_of(self, build: Build) -> str:
        """Builds with the same format can run on the very same cluster."""
        return (self._empty(build) / "format").read_text()

    def entry_name(self, build: Build, data: Dataset) -> str:
        return f"{data.key}.settled-{self.format_of(build)}"

    def megabytes(self, build: Build, data: Dataset) -> int:
        source = self._source(build, data)
        if source not in self._sizes:
            self._sizes[source] = folder_size(source) // 2**20
        return self._sizes[source]

    def copy(
        self,
        build: Build,
        data: Dataset | None = None,
        disk: Disk | None = None,
        *,
        flush: bool = True,
    ) -> Path:
        """A new folder with a stopped cluster that holds the data set, or nothing."""
        source = self._source(build, data)
        disk = disk or Disk(self._workspace, self._workspace.path, DiskSpec())
        folder = self._workspace.new_folder("cluster", inside=disk.path)
        try:
            disk.copy(source / "data", folder / "data", flush=flush)
        except PgaioError as error:
            discard(folder)
            raise PgaioError(f"cannot copy a cluster; see --pgaio-datadir: {error}") from None
        (folder / "logs").mkdir()
        self._workspace.give(folder)
        return folder

    def restore(self, folder: Path, build: Build, data: Dataset) -> None:
        """Make a folder that `copy` gave as it was then."""
        for entry in os.scandir(folder):
            if entry.name != "data":
                remove(entry)
        (folder / "logs").mkdir()
        for path in (
            folder / "logs",
            *restore(self._source(build, data) / "data", folder / "data"),
        ):
            self._workspace.give(path)

    def adopt(self, build: Build, data: Dataset, folder: Path) -> None:
        """For this run, the stopped cluster in `folder` is the data set in the build's format."""
        self._entries[self.entry_name(build, data)] = folder

    def _source(self, build: Build, data: Dataset | None) -> Path:
        if not data or data.is_empty:
            return self._empty(build)
        name = self.entry_name(build, data)
        if name in self._unloadable:  # Each cell of a grid would try again.
            raise self._unloadable[name]
        try:
            if data.unfollowed:
                return self._uncached(name, build, data)
            return self._entry(name, lambda to: self._generate(build, data, to))
        except BadFile as error:
            self._unloadable[name] = error
            raise

    def _uncached(self, name: str, build: Build, data: Dataset) -> Path:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._entries:
                self._cache.say(f"{data.unfollowed} reads what may change unseen; not caching it")
                self._generate(build, data, entry := self._workspace.new_folder("data") / name)
                self._entries[name] = entry
        return self._entries[name]

    def _empty(self, build: Build) -> Path:
        return self._entry(f"initdb-{build.info.digest}", lambda to: self._initdb(build, to))

    def _entry(self, name: str, make: Callable[[Path], None]) -> Path:
        if name not in self._entries:
            with self._locks.setdefault(name, threading.Lock()):
                # One entry may need another, whose time must not be added twice.
                earlier, started = self.seconds_making, time.monotonic()
                self._entries[name] = self._cache.get("datasets", name, make)
                self.seconds_making = earlier + time.monotonic() - started
        return self._entries[name]

    def _initdb(self, build: Build, entry: Path) -> None:
        folder = self._workspace.new_folder("initdb")
        owner = None
        if self._workspace.owner:
            if not reachable(build.bindir):
                raise PgaioError(
                    f"servers run as an unprivileged user, who cannot enter {self._cache.root}; "
                    "set PGAIO_CACHE to a folder outside root's home"
                )
            # initdb alone insists on a user with a name.
            nobody = pwd.getpwnam("nobody")
            owner = (nobody.pw_uid, nobody.pw_gid)
            self._workspace.give(folder, owner)
        data = folder / "data"
        options = ["--username=postgres", "--auth=trust", "--no-locale", "--encoding=UTF8"]
        options += ["--data-checksums", "--no-sync"]
        command: list[str | Path] = [build.bindir / "initdb", *options, data]
        self._workspace.run(command, env=build.env, cwd=folder, owner=owner, timeout=300)
        shutil.copytree(data, entry / "data", symlinks=True)
        for name, text in (("pg_hba.conf", "local all all trust\n"), ("postgresql.auto.conf", "")):
            (entry / "data" / name).unlink()
            (entry / "data" / name).write_text(text)
        (entry / "format").write_text(fingerprint(build, data, owner))
        discard(folder)

    def _generate(self, build: Build, data: Dataset, entry: Path) -> None:
        self._cache.say(f"generating the data set {entry.name.rsplit('-', 2)[0]}")
        folder = self.copy(build)
        try:
            settings = _GENERATING | for_build(build, dict(data.settings), self._builds)
            launch = Launch(build, Setup("sync"), build, settings, timeout=_WEEK)
            with LocalServer(self._workspace, folder, launch).running() as server:
                data.create(server)
                _settle(server)
            # The write-ahead log of the generation is of no use after a clean stop.
            reset = [build.bindir / "pg_resetwal", folder / "data"]
            self._workspace.run(reset, cwd=folder, owner=self._workspace.owner, timeout=None)
            shutil.copytree(folder / "data", entry / "data", symlinks=True, copy_function=copy_file)
        finally:
            discard(folder)


def _settle(server: LocalServer) -> None:
    """Otherwise the first server on each copy would add these, and set the catalogs' hint bits."""
    server.disconnect()  # The data's scripts may have set a role or a search path.
    for name in filter(server.launch.build.has_module, _PROBES_EXTENSIONS):
        with suppress(psycopg.Error):
            server.add_extension(name)
    catalogs = "SELECT oid::regclass::text FROM pg_class WHERE oid < 16384 AND relkind = 'r'"
    server.sql(f"VACUUM (FREEZE) {', '.join(name for (name,) in server.sql(catalogs))}".encode())
