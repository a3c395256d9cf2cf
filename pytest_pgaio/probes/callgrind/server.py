"""A server under callgrind, which can count what it does within a block."""

import os
import re
import signal
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from psycopg.abc import Params

from ...servers import buffers
from ...servers.base import POLL
from ...servers.launch import Launch
from ...servers.local import LocalServer
from ...system.workspace import Workspace
from .reader import mend
from .turns import ASLEEP, GONE, await_state, state, taking_turns
from .valgrind import Valgrind

ALWAYS_COUNTED = ("client backend", "io worker")
MAIN_FUNCTIONS = {
    "StartupProcessMain": "startup",
    "WalReceiverMain": "walreceiver",
    "IoWorkerMain": "io worker",
    "ApplyLauncherMain": "logical replication launcher",
}
"""They tell the type of a process that began after the start, or had gone by its end."""


class CountedServer(LocalServer):
    timed = False
    standby: "CountedServer | None"

    def __init__(
        self, workspace: Workspace, folder: Path, launch: Launch, valgrind: Valgrind
    ) -> None:
        super().__init__(workspace, folder, launch)
        self._valgrind = valgrind
        self._files = folder / "callgrind"
        self._files.mkdir()
        workspace.give(self._files)
        self._uncounted = False
        """Whether it runs without valgrind for now."""
        self._types: dict[int, str] = {}
        self._counted_types: Collection[str] = ALWAYS_COUNTED
        self._left_out: set[int] = set()
        self._counting = self._in_turns = False
        self._turns = ExitStack()
        self.reruns = False
        """Whether shared buffers hold what an earlier run of the workload read."""

    def start(self) -> None:
        super().start()
        ((banner,),) = self.sql("SELECT version()")
        self.toolchain = self._valgrind.toolchain(self.launch.build, banner)
        living = self._learn_types()
        if self._counting and not self._uncounted:
            # Our own checks of the start are no part of the workload.
            ours = {pid for pid, kind in living.items() if kind in ALWAYS_COUNTED}
            self._mark(ours, singly=True)
            self._discard(ours)
        if self._in_turns:
            self._begin_turns()

    def restart(self, settings: Mapping[str, str] | None = None) -> None:
        self._uncounted = False
        super().restart(settings)

    def restart_uncounted(self, settings: Mapping[str, str] | None = None) -> None:
        self._uncounted = True
        super().restart(settings)

    def crash(self) -> None:
        """What was counted until now is lost with the rest."""
        super().crash()
        self._uncounted = False
        self._discard()

    def promote(self) -> None:
        super().promote()
        self.wait_until("SELECT true FROM pg_stat_activity WHERE backend_type = 'walwriter'")
        self._learn_types()

    def wait_until(self, query: str, parameters: Params | None = None) -> None:
        """How often the session asks is chance, so it is left out of this count."""
        self._left_out.add(self.session.info.backend_pid)
        super().wait_until(query, parameters)

    @contextmanager
    def in_turns(self) -> Iterator[None]:
        self._in_turns = True
        try:
            with self._turns:
                self._begin_turns()
                yield
        finally:
            self._in_turns = False

    @contextmanager
    def counting(self, processes: Collection[str] = ()) -> Iterator[dict[str, str]]:
        """After the block, the table holds callgrind's files for it, named by process.

        Those are the backends, the I/O workers and the types in `processes`, also of a standby.
        """
        for server in self._with_standby():
            server._begin_count(processes)
        files: dict[str, str] = {}
        try:
            yield files
            for server in self._with_standby():
                files |= server._end_count()
        finally:
            for server in self._with_standby():
                server._counting, server._counted_types = False, ALWAYS_COUNTED

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        """A workload expects a new server. The data was just copied, so it is page-cached."""
        if self.reruns:
            buffers.evict(self, relations)
        if state == "cold":
            super().set_cache(state, relations)

    def _learn_types(self) -> dict[int, str]:
        rows = self.sql("SELECT pid, backend_type FROM pg_stat_get_activity(NULL)")
        living = dict[int, str](rows) | {self.postmaster.pid: "postmaster"}
        self._types |= living
        return living

    def _with_standby(self) -> list["CountedServer"]:
        return [self, self.standby] if self.standby else [self]

    def _twin(self, folder: Path) -> "CountedServer":
        return CountedServer(self.workspace, folder, self.launch, self._valgrind)

    def _begin_turns(self) -> None:
        servers = self._with_standby()
        postmasters = {server.postmaster.pid for server in servers}
        aside = {pid for server in servers for pid in server._aside()} - postmasters
        self._turns.enter_context(taking_turns(postmasters, aside))

    def _end(self, how: signal.Signals) -> None:
        self._turns.close()
        super()._end(how)

    def _aside(self) -> set[int]:
        return {pid for pid, kind in self._types.items() if kind not in self._counted_types}

    def _counted(self) -> set[int]:
        if self._uncounted:
            return set()
        return {child.pid for child in self.postmaster.children()} - self._aside()

    def _begin_count(self, processes: Collection[str]) -> None:
        self._counting, self._counted_types = True, (*ALWAYS_COUNTED, *processes)
        self._left_out.clear()
        # Statistics are then not due for a second.
        self.sql("SELECT pg_stat_force_next_flush()")
        # The mark wakes the I/O workers. Together they would spin on their queue's lock, counted.
        self._mark(self._counted(), singly=True)
        self._discard()

    def _end_count(self) -> dict[str, str]:
        self._mark(self._counted())
        self._discard(self._aside() | self._left_out)
        files = {}
        for path in sorted(self._files.iterdir()):
            # valgrind makes an empty file for the end of each process.
            if text := path.read_text(errors="replace"):
                kind = self._types.get(_pid(path)) or _type_in(text)
                if kind in self._counted_types:
                    role = kind.removeprefix("client ").replace(" ", "-")
                    files[f"{role}.{path.name}"] = mend(text)
        return files

    def _discard(self, pids: Collection[int] | None = None) -> None:
        for path in self._files.iterdir():
            if pids is None or _pid(path) in pids:
                path.unlink()

    def _spawn(self) -> None:
        """pg_ctl cannot put a program before postgres."""
        if self._uncounted:
            super()._spawn()
            return
        build = self.launch.build
        command: list[str | Path] = ["sh", "-c", '"$@" </dev/null >>"$0" 2>&1 &', self.log]
        command += [*self._valgrind.command(self._files), build.bindir / "postgres"]
        command += ["-D", self.data]
        self.workspace.run(command, env=build.env, cwd=self.folder, owner=self.workspace.owner)

    def _check_program(self) -> None:
        """The process runs valgrind, which was given the build's own postgres."""

    def _mark(self, pids: set[int], *, singly: bool = False) -> None:
        """Have each process write out its counts. One that exits does so by itself."""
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


def _type_in(text: str) -> str:
    """Parallel workers, and any that an extension starts, count as backends."""
    found = re.search(rf"\) ({'|'.join(MAIN_FUNCTIONS)})$", text, re.MULTILINE)
    return MAIN_FUNCTIONS[found[1]] if found else "client backend"


def _pid(file: Path) -> int:
    return int(file.name.partition(".")[0])
