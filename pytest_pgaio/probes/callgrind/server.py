"""A server under callgrind, which can count what it does within a block."""

import os
import re
import signal
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from psycopg.abc import Params

from ...record.counts import Counts
from ...servers import buffers
from ...servers.launch import Launch
from ...servers.local import LocalServer
from ...system import reaper
from ...system.errors import Lacking
from ...system.workspace import Workspace
from .aide import Aide
from .bindings import MARK, READ, ZERO, unbound
from .events import Recording
from .running import statement_totals
from .turns import ASLEEP, GONE, POLL, await_state, state
from .valgrind import Valgrind

ALWAYS_COUNTED = ("client backend", "io worker")
MAIN_FUNCTIONS = {
    "StartupProcessMain": "startup",
    "WalReceiverMain": "walreceiver",
    "IoWorkerMain": "io worker",
    "ApplyLauncherMain": "logical replication launcher",
    "CheckpointerMain": "checkpointer",
    "BackgroundWriterMain": "background writer",
    "WalWriterMain": "walwriter",
}
"""They tell the type of a process that the server was not asked about."""
_MAIN = re.compile(rf"\) ({'|'.join(MAIN_FUNCTIONS)})$", re.MULTILINE)


class CountedServer(LocalServer):
    timed = False
    standby: "CountedServer | None"

    def __init__(
        self, workspace: Workspace, folder: Path, launch: Launch, valgrind: Valgrind
    ) -> None:
        super().__init__(workspace, folder, launch)
        self._unbound = unbound(launch.build.bindir / "postgres")
        if missing := self._unbound & {MARK, READ}:
            lack = f"nothing can be counted, since it has no function {min(missing)}"
            raise Lacking(lack, launch.build.info.digest)
        self._valgrind = valgrind
        self._files = folder / "callgrind"
        self._files.mkdir()
        workspace.give(self._files)
        self.counted = True
        """False while it runs without valgrind."""
        self._types: dict[int, str] = {}
        self._counted_types: Collection[str] = ALWAYS_COUNTED
        self._left_out: set[int] = set()
        self._in_turns = False
        self.reruns = False
        """Whether shared buffers hold what an earlier run of the workload read."""

    @cached_property
    def _aide(self) -> Aide:
        return Aide()

    def start(self, *, connect: bool = True) -> None:
        super().start(connect=connect)
        self._types[self.postmaster.pid] = "postmaster"
        if connect:
            ((banner,),) = self.sql("SELECT version()")
            self.toolchain = self._valgrind.toolchain(self.launch.build, banner)
            self._learn_types()
        if self._in_turns:
            self._begin_turns()

    def restart(self, settings: Mapping[str, str] | None = None, *, connect: bool = True) -> None:
        self.counted = True
        super().restart(settings, connect=connect)

    def restart_uncounted(self, settings: Mapping[str, str] | None = None) -> None:
        self.counted = False
        super().restart(settings)

    def crash(self) -> None:
        """What was counted until now is lost with the rest."""
        super().crash()
        self.counted = True
        self._discard()

    def close(self) -> None:
        if "_aide" in vars(self):
            self._aide.close()
        super().close()

    def await_clients(self) -> None:
        """A count ends only when all processes have come to rest."""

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
        self._in_turns = abandoned = True
        try:
            self._begin_turns()
            yield
            abandoned = False
        finally:
            self._in_turns = False
            self._aide.ask("end_turns", abandoned=abandoned)

    @contextmanager
    def counting(self, processes: Collection[str] = ()) -> Iterator[Recording]:
        """After the block, the recording holds callgrind's files for it, named by process.

        Those are the backends, the I/O workers and the types in `processes`, also of a standby.
        """
        recording, texts = Recording(unbound=self._unbound), dict[str, str]()
        try:
            for server in self._with_standby():
                server._begin_count(processes)
            yield recording
            for server in self._with_standby():
                texts |= server._end_count()
        finally:
            for server in self._with_standby():
                server._counted_types = ALWAYS_COUNTED
        recording.files, recording.graph = self._aide.ask("read", texts)

    @contextmanager
    def totalling(self) -> Iterator[Counts]:
        """After the block, they are those of the one statement that a client sent within it.

        Its parallel workers count too. The server needs `running.ENV`.
        """
        start, earlier = self.log.stat().st_size, set(self._files.iterdir())
        yield (counts := Counts(toolchain=self.toolchain))
        dumps = (
            path for path in set(self._files.iterdir()) - earlier if _pid(path) not in self._types
        )
        with self.log.open(errors="replace") as log:
            log.seek(start)
            counts.totals = statement_totals(log.read(), dumps)

    def set_cache(self, state: str, relations: Sequence[str]) -> None:
        """A workload expects a new server. The data was just copied, so it is page-cached."""
        if self.reruns:
            buffers.evict(self, relations)
        if state == "cold":
            super().set_cache(state, relations)

    def _learn_types(self) -> None:
        self._types.update(self.sql("SELECT pid, backend_type FROM pg_stat_get_activity(NULL)"))

    def _with_standby(self) -> list["CountedServer"]:
        return [self, self.standby] if self.standby else [self]

    def _twin(self, folder: Path) -> "CountedServer":
        return CountedServer(self.workspace, folder, self.launch, self._valgrind)

    def _begin_turns(self) -> None:
        servers = self._with_standby()
        postmasters = {server.postmaster.pid for server in servers}
        aside = {pid for server in servers for pid in server._aside()} - postmasters
        self._aide.ask("begin_turns", postmasters, aside)

    def _end(self, how: signal.Signals) -> None:
        super()._end(how)
        if self._in_turns:
            self._aide.ask("end_turns")

    def _aside(self) -> set[int]:
        return {pid for pid, kind in self._types.items() if kind not in self._counted_types}

    def _counted(self) -> set[int]:
        """Those to mark. The postmaster writes its counts when it forks, and at its end."""
        if not self.counted or not reaper.is_alive(self.postmaster):
            return set()
        await_state(self.postmaster.pid, ASLEEP)
        return {child.pid for child in self.postmaster.children()} - self._aside()

    def _begin_count(self, processes: Collection[str]) -> None:
        self._counted_types = (*ALWAYS_COUNTED, *processes)
        self._left_out.clear()
        others = self._counted()
        if self.connected:
            # Statistics are then not due for a second.
            self.session.execute(f"SELECT pg_stat_force_next_flush() {ZERO}".encode())
            await_state(backend := self.session.info.backend_pid, ASLEEP)
            others.discard(backend)
        # The mark wakes the I/O workers. Together they would spin on their queue's lock, counted.
        self._mark(others, singly=True)
        self._discard()

    def _end_count(self) -> dict[str, str]:
        self._mark(self._counted())
        self._discard(self._aside() | self._left_out)
        # valgrind makes an empty file for the end of each process.
        paths = sorted(path for path in self._files.iterdir() if path.stat().st_size)
        texts = {path: path.read_text(errors="replace") for path in paths}
        for path, text in texts.items():
            if _pid(path) not in self._types and (found := _MAIN.search(text)):
                self._types[_pid(path)] = MAIN_FUNCTIONS[found[1]]
        named = {}
        for path, text in texts.items():
            # Parallel workers, and any that an extension starts, count as backends.
            if (kind := self._types.get(_pid(path), "client backend")) in self._counted_types:
                role = kind.removeprefix("client ").replace(" ", "-")
                named[f"{role}.{path.name}"] = text
        return named

    def _discard(self, pids: Collection[int] | None = None) -> None:
        for path in self._files.iterdir():
            if pids is None or _pid(path) in pids:
                path.unlink()

    def _spawn(self) -> None:
        """pg_ctl cannot put a program before postgres."""
        if not self.counted:
            super()._spawn()
            return
        build = self.launch.build
        # In our own session, Ctrl-C would end the server too, which would pass for a crash.
        command: list[str | Path] = [
            "setsid",
            "sh",
            "-c",
            '"$@" </dev/null >>"$0" 2>&1 &',
            self.log,
        ]
        command += [*self._valgrind.command(self._files), build.bindir / "postgres"]
        command += ["-D", self.data]
        env = {**build.env, **self.launch.env}
        self.workspace.run(command, env=env, cwd=self.folder, owner=self.workspace.owner)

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
        earlier = set(os.listdir(self._files))
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGUSR1)
        waiting = pids
        while waiting:
            time.sleep(5 * POLL)
            written = {_pid(Path(name)) for name in set(os.listdir(self._files)) - earlier}
            waiting = {pid for pid in waiting - written if state(pid) != GONE}
        self._await_rest(pids)

    def _await_rest(self, pids: set[int]) -> None:
        for pid in pids:
            await_state(pid, ASLEEP)


def _pid(file: Path) -> int:
    return int(file.name.partition(".")[0])
