"""One throwaway server on a cluster of ours."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import cast

import psutil
import psycopg
from psycopg.sql import SQL, Identifier

from ..system import pagecache, reaper
from ..system.errors import (
    BadFile,
    Lacking,
    PgaioError,
    Unavailable,
    Undecided,
)
from ..system.signals import check_stop, on_stop, stopping
from ..system.workspace import Workspace, discard
from .availability import NO_LOCKED_MEMORY, raise_soft_limits
from .base import POLL, Rows, Server
from .faults import explained
from .launch import Launch as Launch
from .node import make_node
from .settings import configuration, read_back, render
from .tables import family
from .workers import WorkerPool, running_workers

CHANGED = "changed"
"""A file beside a cluster's data, which says that no other sample may start from it."""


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
        self._node = make_node(workspace, launch.build, folder, *launch.env.items())
        self.standby: LocalServer | None = None
        self._changes: dict[str, str] = {}
        self._log_start = 0
        self._started = False
        self._pool = WorkerPool()
        self._frozen: list[int] = []
        self._until_closed = ExitStack()
        self._until_closed.enter_context(on_stop(partial(reaper.end_processes, folder)))
        self._extensions: set[str] = set()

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
            self.end_at_once()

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
            check_stop()
            cause = str(error).strip()
            if self._started and not reaper.is_alive(self.postmaster):
                cause = f"the postmaster died: {cause}"
            if expired.is_set():
                cause = f"no answer within {self.timeout:g} s; --pgaio-timeout allows more"
            log, started = self.log_text(), self._started
            raise explained(cause, log, self.launch, self.workspace, started=started) from None
        finally:
            watchdog.cancel()

    def end_at_once(self) -> None:
        """Any thread may call this."""
        for server in filter(None, (self.standby, self)):
            reaper.end_processes(server.folder)

    def close(self) -> None:
        """End whatever is left of the server."""
        self.drop_standby()
        self.thaw()
        self.disconnect()
        if stopping() or (self.data / "postmaster.pid").exists():
            reaper.end_processes(self.folder)
        with suppress(OSError):
            self._socket.rmdir()
        self._until_closed.close()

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
        return running_workers(self) if self.elastic else list(self._pool.fixed)

    def await_pool(self) -> None:
        """Until it may grow. Otherwise, of two servers that start together, the first is slower."""
        time.sleep(max(0, self._pool.may_grow_at - time.monotonic()))

    def processes(self) -> Iterator[psutil.Process]:
        """Children are listed after the postmaster has been dealt with, so none slips through."""
        yield self.postmaster
        yield from filter(reaper.is_alive, self.postmaster.children())

    def add_extension(self, name: str) -> None:
        if not self.launch.build.has_module(name):
            lack = f"this build has no {name}; install PostgreSQL's contrib"
            raise Lacking(lack, self.launch.build.info.digest)
        if name not in self._extensions:
            self.sql(SQL("CREATE EXTENSION IF NOT EXISTS {}").format(Identifier(name)))
            self._extensions.add(name)

    def flush(self) -> None:
        self.sql("CHECKPOINT")

    def files_of(self, relations: Sequence[str]) -> list[Path]:
        rows = self.sql("SELECT pg_relation_filepath(unnest(%s::oid[]))", [family(self, relations)])
        paths = [self.data / name for (name,) in rows]
        return [file for path in paths for file in (path, *path.parent.glob(f"{path.name}.*"))]

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        files = self.files_of(relations)
        if state == "cold":
            pagecache.drop(files)
        elif not (self.launch.disk and self.launch.disk.spec.memory_mb):
            # Under a cap only the server may read: pages are charged to whoever reads them first.
            pagecache.warm(files)

    def check_data(self) -> None:
        super().check_data()
        if self.data_changed:
            (self.folder / CHANGED).touch()

    def restore_data(self) -> None:
        self.check_data()
        if self.data_changed and self.launch.new_cluster:
            self.crash()
            shutil.rmtree(self.data)
            shutil.move((fresh := self.launch.new_cluster()) / "data", self.data)
            shutil.rmtree(fresh)
            self.workspace.give(self.data)
            self.data_changed = False
            self.start()

    def _data_version(self) -> Rows:
        """No parser can tell what a function does, but any write takes a transaction id."""
        return self.sql("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")

    def start(self, *, connect: bool = True) -> None:
        """After `crash`, this returns when recovery has ended.

        Without `connect` no backend starts, and so the settings are not checked again.
        """
        check_stop()
        self._log_start = self.log.stat().st_size if self.log.exists() else 0
        wanted = self._write_configuration()
        self._extensions.clear()
        if self.launch.is_large or self.launch.setup.method == "io_uring":
            raise_soft_limits()
        self._start_postmaster()
        self._started = True
        self._check_program()
        self._confine()
        self._pool = WorkerPool()
        if connect:
            self.settings = read_back(self, wanted)
            # A child that was half forked when the postmaster was pinned kept all cores.
            self._pin()
            self._pool = WorkerPool.started(self, self.settings)
            self.elastic = self._pool.elastic

    def restart(self, settings: Mapping[str, str] | None = None, *, connect: bool = True) -> None:
        """Stop cleanly and start. `settings` go over all others until the next restart."""
        self.stop()
        self._changes = dict(settings or {})
        self.start(connect=connect)

    def restart_uncounted(self, settings: Mapping[str, str] | None = None) -> None:
        """The same, to prepare a crash or a standby: callgrind stays away until the next crash."""
        self.restart(settings)

    def crash(self) -> None:
        """An immediate shutdown, which writes nothing out."""
        self.disconnect()
        self._end(signal.SIGQUIT)

    def reconfigure(self, settings: Mapping[str, str], only: int | None = None) -> None:
        """Change settings without a restart, in all processes or in the one with the id `only`."""
        self._changes |= settings
        self._write_configuration()
        os.kill(only or self.postmaster.pid, signal.SIGHUP)

    def add_standby(self) -> "LocalServer":
        """Start a hot standby on a copy of this cluster. It streams once it is told to `follow`."""
        self.stop()
        folder = self.workspace.new_folder("standby", inside=self.folder.parent)
        (self.launch.disk.copy if self.launch.disk else shutil.copytree)(self.data, folder / "data")
        (folder / "data" / "standby.signal").touch()
        (folder / "logs").mkdir()
        self.workspace.give(folder)
        self.start()
        self.standby = standby = self._twin(folder)
        standby._changes = dict(self._changes)
        with standby.watched():
            standby.start()
        return standby

    def follow(self, primary: "LocalServer") -> None:
        self.reconfigure({"primary_conninfo": f"host={primary._socket} port=5432 user=postgres"})

    def promote(self) -> None:
        self._node.promote()

    def drop_standby(self) -> None:
        if standby := self.standby:
            self.standby = None
            standby.close()
            discard(standby.folder)

    def _twin(self, folder: Path) -> "LocalServer":
        return LocalServer(self.workspace, folder, self.launch)

    def _write_configuration(self) -> dict[str, str]:
        launch = self.launch
        wanted = configuration(launch.build, launch.setup, {**launch.settings, **self._changes})
        wanted["unix_socket_directories"] = str(self._socket)
        if not launch.fsync:
            wanted["fsync"] = "off"
        (self.data / "postgresql.conf").write_text(render(wanted), encoding="utf-8")
        # The cached clusters allow no replication.
        (self.data / "pg_hba.conf").write_text("local all,replication all trust\n")
        return wanted

    def _confine(self) -> None:
        self._pin()
        if self.launch.disk:
            self.launch.disk.admit(self.data, self.processes)

    def _pin(self) -> None:
        if self.launch.one_core:
            if not hasattr(os, "sched_getaffinity"):
                raise Unavailable("pinning a server to one core needs Linux")
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.cpu_affinity([max(os.sched_getaffinity(0))])

    def _start_postmaster(self) -> None:
        """The rings of a stopped server hold locked memory until the kernel frees them."""
        self._spawn()
        try:
            self._await_postmaster()
        except PgaioError:
            if NO_LOCKED_MEMORY not in self.log_text():
                raise
            time.sleep(1)
            self._log_start = self.log.stat().st_size
            self._spawn()
            self._await_postmaster()

    def _spawn(self) -> None:
        # pg_ctl's own wait polls every 100 ms, which is longer than a start takes.
        # Naming the program spares pg_ctl a run of it to ask for its version.
        self._node.start2(["-p", str(self.launch.build.bindir / "postgres")], wait=False)

    def _check_program(self) -> None:
        claimed = self.launch.build.bindir / "postgres"
        if not claimed.samefile(running := self.postmaster.exe()):
            raise PgaioError(f"the server runs {running}, not the build's own {claimed}")

    def _await_postmaster(self) -> None:
        for attempt in range(1, int(self.timeout / POLL) + 1):
            check_stop()
            with suppress(FileNotFoundError, psutil.NoSuchProcess, ProcessLookupError):
                lines = (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
                if len(lines) > 7:
                    self.postmaster = psutil.Process(int(lines[0]))
                    if lines[7].strip() == "ready":
                        return
                    if self._started:  # It may be in recovery, which the limits apply to.
                        self._confine()
            if attempt % 100 == 0 and not reaper.processes_in(self.folder):
                break
            time.sleep(POLL)
        raise PgaioError("the server did not start")

    def stop(self, *, keeping_data: bool = True) -> None:
        if not self._started or stopping():
            return
        self.drop_standby()
        self.thaw()
        self.disconnect()
        if not all(map(reaper.is_alive, [self.postmaster, *self._pool.fixed])):
            raise PgaioError("the server or one of its I/O workers died")
        if not keeping_data:
            self._end(signal.SIGQUIT)  # It spares the last checkpoint.
            return
        self._end(signal.SIGINT)
        if "abnormal database system shutdown" in (log := self.log_text()) or "PANIC" in log:
            raise PgaioError("the server did not stop cleanly")

    def _end(self, how: signal.Signals) -> None:
        self.postmaster.send_signal(how)
        patience = time.monotonic() + self.timeout
        while reaper.is_alive(self.postmaster):
            if time.monotonic() > patience:
                raise PgaioError(f"the server did not stop within {self.timeout:g} s")
            time.sleep(POLL)

    def log_text(self) -> str:
        """The end of what it has logged since its last start."""
        with suppress(FileNotFoundError), self.log.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, os.SEEK_END) - 2**16))
            return file.read().decode(errors="replace")
        return ""


def as_local(server: Server, need: str) -> LocalServer:
    return cast(LocalServer, server.local(need))
