"""One-shot traps: which addresses a server reaches, learned at native speed."""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import psutil

from ..builds.preload import compile_library
from ..system.cache import Cache
from ..system.errors import PgaioError, Unavailable
from ..system.workspace import Workspace
from .changes import Address

SOURCE = Path(__file__).with_name("traps.c")
MACHINES = ("x86_64", "aarch64")

# The table, as traps.c declares it.
MOST_PROGRAMS = 256
_PROGRAM = np.dtype([("name", "S256"), ("first", "u4"), ("end", "u4")])
_COUNTERS = [(name, "u4") for name in ("hits", "refused", "programs", "started")]
_HEADER = np.dtype([("repeats", "i8"), *_COUNTERS, ("program", _PROGRAM, MOST_PROGRAMS)])
_TRAP = np.dtype([("address", "u8"), ("hits", "u4"), ("original", "u4")])


class Traps:
    """For servers of the one build that the addresses are from, and never under valgrind.

    A trap fires once in a process, and a new process inherits those that its parent has left.
    Raises Unavailable where traps cannot be set.
    """

    def __init__(self, cache: Cache, workspace: Workspace, addresses: Iterable[Address]) -> None:
        if sys.platform != "linux" or os.uname().machine not in MACHINES:
            raise Unavailable("finding what reaches changed code needs Linux on x86-64 or aarch64")
        try:
            library = compile_library(cache, SOURCE)
        except PgaioError as error:
            raise Unavailable(f"cannot compile traps: {' '.join(str(error).split())}") from None
        self._addresses = sorted(set(addresses))
        path = workspace.new_folder("traps") / "table"
        size = _HEADER.itemsize + len(self._addresses) * _TRAP.itemsize
        table = np.asarray(np.memmap(path, mode="w+", shape=size))
        workspace.give(path)
        self._header = table[: _HEADER.itemsize].view(_HEADER)[0]
        self._traps = table[_HEADER.itemsize :].view(_TRAP)
        self._traps["address"] = [address for _, address in self._addresses]
        end = 0
        for number, (name, own) in enumerate(groupby(name for name, _ in self._addresses)):
            first, end = end, end + len(list(own))
            self._header["program"][number] = (os.fsencode(name), first, end)
            self._header["programs"] = number + 1
        self._taken = self._traps["hits"].copy()
        self._total = 0
        self.env = {"LD_PRELOAD": str(library), "PGAIO_TRAPS": str(path)}
        """For the server's environment."""

    def take(self) -> set[Address]:
        """Those that were hit since they were last taken, in any process."""
        return set(self.take_counts())

    def take_counts(self) -> dict[Address, int]:
        """The same, with how often each was hit. See `repeat`."""
        if self._header["refused"]:
            raise Unavailable("this system lets no program write traps into its own code")
        if not self._header["started"]:
            raise Unavailable(f"the server did not load {self.env['LD_PRELOAD']}")
        before, self._total = self._total, int(self._header["hits"])
        if self._total == before:
            return {}
        earlier, self._taken = self._taken, self._traps["hits"].copy()
        hits = self._taken - earlier
        return {self._addresses[index]: int(hits[index]) for index in np.flatnonzero(hits)}

    def rearm(self, processes: Iterable[psutil.Process]) -> None:
        """Arm all traps again, as in `server.processes()`. Each does so before it runs on."""
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGTRAP)

    def repeat(self, hits: int) -> None:
        """Let the next so many hits leave their trap armed, at some microseconds each.

        Only on x86-64, where a process can step itself over one instruction.
        """
        self._header["repeats"] = hits
