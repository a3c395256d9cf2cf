"""A server under callgrind, which can count what it does within a block."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...servers import buffers
from ...servers.local import POLL, Launch, LocalServer
from ...servers.workspace import Workspace
from .reader import mend
from .turns import ASLEEP, GONE, await_state, state, taking_turns
from .valgrind import Valgrind


class CountedServer(LocalServer):
    timed = False

    def __init__(
        self, workspace: Workspace, folder: Path, launch: Launch, valgrind: Valgrind
    ) -> None:
        super().__init__(workspace, folder, launch)
        self._valgrind = valgrind
        self._files = folder / "callgrind"
        self._background: set[int] = set()
        self.reruns = False
        """Whether shared buffers hold what an earlier run of the workload read."""

    def start(self) -> None:
        super().start()
        ((banner,),) = self.sql("SELECT version()")
        self.toolchain = self._valgrind.toolchain(self.launch.build, banner)
        rows = self.sql(
            "SELECT pid FROM pg_stat_activity"
            " WHERE backend_type NOT IN ('client backend', 'io worker')"
        )
        self._background = {pid for (pid,) in rows}

    @contextmanager
    def in_turns(self) -> Iterator[None]:
        with taking_turns(self.postmaster.pid, self._background):
            yield

    @contextmanager
    def counting(self) -> Iterator[dict[str, str]]:
        """After the block, the table holds callgrind's files for it, named by process."""
        # Statistics are then not due for a second.
        self.sql("SELECT pg_stat_force_next_flush()")
        # The mark wakes the I/O workers. Together they would spin on their queue's lock, counted.
        self._mark(singly=True)
        for earlier in self._files.iterdir():
            earlier.unlink()
        files: dict[str, str] = {}
        yield files
        self._mark()
        workers = {worker.pid for worker in self.io_workers()}
        for path in sorted(self._files.iterdir()):
            if _pid(path) not in (self.postmaster.pid, *self._background):
                role = "io-worker" if _pid(path) in workers else "backend"
                files[f"{role}.{path.name}"] = mend(path.read_text(errors="replace"))

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        """A workload expects a new server. The data was just copied, so it is page-cached."""
        if self.reruns:
            buffers.evict(self, relations)
        if state == "cold":
            super().set_cache(state, relations)

    def _spawn(self) -> None:
        """pg_ctl cannot put a program before postgres."""
        self._files.mkdir()
        self.workspace.give(self._files)
        build = self.launch.build
        command: list[str | Path] = ["sh", "-c", '"$@" </dev/null >>"$0" 2>&1 &', self.log]
        command += [*self._valgrind.command(self._files), build.bindir / "postgres"]
        command += ["-D", self.data]
        self.workspace.run(command, env=build.env, cwd=self.folder, owner=self.workspace.owner)

    def _check_program(self) -> None:
        """The process runs valgrind, which was given the build's own postgres."""

    def _mark(self, *, singly: bool = False) -> None:
        """Have each process write out its counts. One that exits does so by itself."""
        pids = {child.pid for child in self.postmaster.children()} - self._background
        self._await_rest(pids)
        if singly:
            for pid in sorted(pids):
                self._signal({pid})
        else:
            self._signal(pids)

    def _signal(self, pids: set[int]) -> None:
        earlier = set(self._files.iterdir())
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1)
        waiting = pids
        while waiting:
            time.sleep(POLL)
            written = {_pid(path) for path in set(self._files.iterdir()) - earlier}
            waiting = {pid for pid in waiting - written if state(pid) != GONE}
        self._await_rest(pids)

    def _await_rest(self, pids: set[int]) -> None:
        for pid in pids:
            await_state(pid, ASLEEP)


def _pid(file: Path) -> int:
    return int(file.name.partition(".")[0])
