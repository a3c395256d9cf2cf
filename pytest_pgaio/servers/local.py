"""One throwaway server on a cluster of ours."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg
from psycopg.sql import SQL, Identifier

from ..builds.build import Build
from ..disks.plain import Disk
from ..system.errors import (
    BadFile,
    BuildFault,
    Lacking,
    OverLimit,
    PgaioError,
    Unavailable,
    Undecided,
    tail,
)
from . import pagecache, reaper
from .availability import NO_LOCKED_MEMORY, io_uring_cause, is_over_a_limit, raise_soft_limits
from .base import Server
from .node import make_node
from .settings import Setup, configuration, read_back, render
from .workspace import Workspace

POLL = 0.003


@dataclass(frozen=True)
class Launch:
    """How to start a server."""

    build: Build
    setup: Setup
    client: Build
    """Both sides of a comparison are driven by this build's pgbench."""
    settings: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    one_core: bool = False
    disk: Disk | None = None


class LocalServer(Server):
    owned = True

    def __init__(self, workspace: Workspace, folder: Path, launch: Launch) -> None:
        self._socket = workspace.new_folder("socket", for_socket=True)
        parameters = {"host": str(self._socket), "port": "5432", "user": "postgres"}
        parameters |= {"dbname": "postgres", "client_encoding": "UTF8"}
        super().__init__(workspace, launch.client, parameters, launch.timeout)
        self.launch = launch
        self.folder = folder
        self.data = folder / "data"
        self.log = folder / "logs" / "postgresql.log"
        self.settings: dict[str, str] = {}
        self._node = make_node(workspace, launch.build, folder)
        self._log_start = self.log.stat().st_size if self.log.exists() else 0
        self._started = False
        self._worker_pids: list[int] = []
        self.elastic = False
        """Whether I/O workers come and go."""
        self._frozen: list[int] = []

    @contextmanager
    def running(self, *, deadline: bool = True) -> Iterator["LocalServer"]:
        """Start, and stop cleanly."""
        try:
            with self.watched(deadline=deadline):
                try:
                    self.start()
                    yield self
                except (Unavailable, Undecided):
                    self.stop()  # The cluster is used again.
                    raise
                self.stop()
        finally:
            self.close()

    @contextmanager
    def watched(self, *, deadline: bool = True) -> Iterator[None]:
        """Any fault in this block, a hang included, becomes an error with the server's log."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            reaper.end_processes(self.folder)

        watchdog = threading.Timer(self.timeout, expire)
        watchdog.daemon = True
        try:
            if deadline:
                watchdog.start()
            yield
        except (BadFile, Unavailable, Undecided):
            raise
        except (PgaioError, psycopg.Error, psutil.Error, OSError) as error:
            watchdog.cancel()
            # A client notices a death a moment before the kernel shows it or the log has it.
            time.sleep(0.2)
            cause = str(error).strip()
            if self._started and not reaper.is_alive(self.postmaster):
                cause = f"the postmaster died: {cause}"
            if expired.is_set():
                cause = f"no answer within {self.timeout:g} s; --pgaio-timeout allows more"
            raise self._with_log(cause) from None
        finally:
            watchdog.cancel()

    def close(self) -> None:
        """End whatever is left of the server."""
        self.thaw()
        self.disconnect()
        if (self.data / "postmaster.pid").exists():
            reaper.end_processes(self.folder)
        with suppress(OSError):
            self._socket.rmdir()

    def freeze(self) -> None:
        """Stop the server's processes from running until `thaw`."""
        children = self.sql("SELECT pid FROM pg_stat_get_activity(NULL)")
        # The postmaster goes first and comes back last, so that no child's id is freed meanwhile.
        for pid in (self.postmaster.pid, *(pid for (pid,) in children)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
                self._frozen.append(pid)

    def thaw(self) -> None:
        while self._frozen:
            with suppress(ProcessLookupError):
                os.kill(self._frozen.pop(), signal.SIGCONT)

    def io_workers(self) -> list[psutil.Process]:
        if not self.elastic:
            return [psutil.Process(pid) for pid in self._worker_pids]
        workers = []
        for pid in self._running_workers():
            with suppress(psutil.NoSuchProcess):
                workers.append(psutil.Process(pid))
        return workers

    def processes(self) -> Iterator[psutil.Process]:
        """Children are listed after the postmaster has been dealt with, so none slips through."""
        yield self.postmaster
        yield from filter(reaper.is_alive, self.postmaster.children())

    def add_extension(self, name: str) -> None:
        if not self.launch.build.has_module(name):
            lack = f"this build has no {name}; install PostgreSQL's contrib"
            raise Lacking(lack, self.launch.build.info.digest)
        self.sql(SQL("CREATE EXTENSION IF NOT EXISTS {}").format(Identifier(name)))

    def flush(self) -> None:
        self.sql("CHECKPOINT")

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        rows = self.sql(
            "WITH named AS (SELECT unnest(%s::regclass[])::oid AS oid), tables AS ("
            " SELECT oid FROM named"
            " UNION SELECT reltoastrelid FROM pg_class JOIN named USING (oid))"
            " SELECT pg_relation_filepath(oid) FROM pg_class WHERE relfilenode <> 0 AND oid IN"
            " (TABLE tables"
            " UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE tables))",
            [list(relations)],
        )
        paths = [self.data / name for (name,) in rows]
        files = [file for path in paths for file in (path, *path.parent.glob(f"{path.name}.*"))]
        if state == "cold":
            pagecache.drop(files)
        elif not (self.launch.disk and self.launch.disk.spec.memory_mb):
            # Under a cap only the server may read: pages are charged to whoever reads them first.
            pagecache.warm(files)

    def start(self) -> None:
        launch = self.launch
        wanted = configuration(launch.build, launch.setup, launch.settings)
        wanted["unix_socket_directories"] = str(self._socket)
        (self.data / "postgresql.conf").write_text(render(wanted), encoding="utf-8")
        if self._is_large():
            raise_soft_limits()
        self.postmaster = self._start_postmaster()
        self._started = True
        self._check_program()
        if launch.one_core:
            if not hasattr(os, "sched_getaffinity"):
                raise Unavailable("pinning a server to one core needs Linux")
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.cpu_affinity([max(os.sched_getaffinity(0))])
        if launch.disk:
            launch.disk.admit(self.data, self.processes)
        self.settings = read_back(self, wanted)
        if self.settings.get("io_method") == "worker":
            self._await_workers()

    def _is_large(self) -> bool:
        """Whether it allows more connections than a machine's usual limits are sure to."""
        connections = self.launch.settings.get("max_connections", "")
        return connections.isdecimal() and int(connections) > 100

    def _await_workers(self) -> None:
        fewest, most = (
            int(self.settings.get(name) or self.settings["io_workers"])
            for name in ("io_min_workers", "io_max_workers")
        )
        self.elastic = fewest < most
        patience = time.monotonic() + 10
        while not fewest <= len(pids := self._running_workers()) <= most:
            if time.monotonic() > patience:
                expected = f"{fewest} to {most}" if self.elastic else fewest
                raise PgaioError(f"expected {expected} I/O workers, but {len(pids)} are running")
            time.sleep(POLL)
        # In an elastic pool, a worker that is gone has not died.
        self._worker_pids = [] if self.elastic else pids

    def _running_workers(self) -> list[int]:
        query = "SELECT pid FROM pg_stat_get_activity(NULL) WHERE backend_type = 'io worker'"
        return sorted(pid for (pid,) in self.sql(query))

    def _start_postmaster(self) -> psutil.Process:
        """The rings of a stopped server hold locked memory until the kernel frees them."""
        self._spawn()
        try:
            return self._await_postmaster()
        except PgaioError:
            if NO_LOCKED_MEMORY not in self._log_text():
                raise
        time.sleep(1)
        self._log_start = self.log.stat().st_size
        self._spawn()
        return self._await_postmaster()

    def _spawn(self) -> None:
        # pg_ctl's own wait polls every 100 ms, which is longer than a start takes.
        # Naming the program spares pg_ctl a run of it to ask for its version.
        self._node.start2(["-p", str(self.launch.build.bindir / "postgres")], wait=False)

    def _check_program(self) -> None:
        claimed = self.launch.build.bindir / "postgres"
        if not claimed.samefile(running := self.postmaster.exe()):
            raise PgaioError(f"the server runs {running}, not the build's own {claimed}")

    def _await_postmaster(self) -> psutil.Process:
        for attempt in range(1, int(self.timeout / POLL) + 1):
            with suppress(FileNotFoundError):
                lines = (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
                if len(lines) > 7 and lines[7].strip() == "ready":
                    return psutil.Process(int(lines[0]))
            if attempt % 100 == 0 and not reaper.processes_in(self.folder):
                break
            time.sleep(POLL)
        raise PgaioError("the server did not start")

    def stop(self) -> None:
        if not self._started:
            return
        self.thaw()
        self.disconnect()
        standing = map(psutil.Process, self._worker_pids)
        if not all(map(reaper.is_alive, [self.postmaster, *standing])):
            raise PgaioError("the server or one of its I/O workers died")
        self._node.stop(["--mode=fast"], wait=False)
        patience = time.monotonic() + self.timeout
        # The pid file goes just before the postmaster does, and is far cheaper to watch.
        for _ in range(100):
            if (self.data / "postmaster.pid").exists():
                time.sleep(POLL)
        while reaper.is_alive(self.postmaster):
            if time.monotonic() > patience:
                raise PgaioError(f"the server did not stop within {self.timeout:g} s")
            time.sleep(POLL)
        if "abnormal database system shutdown" in (log := self._log_text()) or "PANIC" in log:
            raise PgaioError("the server did not stop cleanly")

    def _log_text(self) -> str:
        with suppress(FileNotFoundError), self.log.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, os.SEEK_END) - 2**16))
            return file.read().decode(errors="replace")
        return ""

    def _with_log(self, cause: str) -> PgaioError:
        if self.workspace.free_bytes() < 2**24:
            cause += f"\nthe disk of {self.workspace.path.parent} is full; see --pgaio-datadir"
        if self.launch.setup.method == "io_uring" and (why := io_uring_cause(self._log_text())):
            cause += f": {why}"
        if not self._started and self._is_large() and is_over_a_limit(self._log_text()):
            many = self.launch.settings["max_connections"]
            lack = f"this machine's limits do not allow {many} connections: {cause}"
            return OverLimit(lack, self.launch.build.info.digest)
        text = f"{self.launch.setup}: {cause}\n  server log:\n{tail(self._log_text())}"
        if not self._started:
            return BuildFault(text, self.launch.build.info.digest)
        return PgaioError(text)
