"""The counts that wait for a core, and the servers that they share."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import psutil

from ..hosts.host import Variant
from ..servers.availability import NO_LOCKED_MEMORY
from ..system.errors import BuildFault
from .held import HeldServer

MOST_AT_ONCE = 16
"""Each count that is under way holds a copy of its data, and up to a gigabyte of memory."""
MOST_IDLE = 12
WORTH_A_SERVER = 8
"""A server takes about as long to start and warm up as so many counts do."""

T = TypeVar("T")


@dataclass(eq=False)
class Job(Generic[T]):
    action: Callable[[Any], T]
    """It is given its server, or None if it has no `new_server`."""
    variant: Variant
    new_server: Callable[[], HeldServer[Any]] | None = None
    key: str = ""
    """Jobs with the same one can share a server. Empty if it shares none."""
    future: Future[T] = field(default_factory=Future)


def at_once() -> int:
    """One more than there are cores, since a server also waits for the disk and for us."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return max(1, min(cores + 1, MOST_AT_ONCE, psutil.virtual_memory().total // 2**30))


class Jobs:
    def __init__(self, ranks: Mapping[str, int]) -> None:
        self._ranks = ranks
        self._changed = threading.Condition()
        self._waiting: list[Job[Any]] = []
        self._running: dict[Job[Any], HeldServer[Any] | None] = {}
        self._idle: list[tuple[str, HeldServer[Any]]] = []
        """With their keys, the longest idle first."""
        self._unstartable: dict[str, BuildFault] = {}
        self._most_rings = MOST_AT_ONCE + MOST_IDLE
        """How many servers under io_uring fit in the limit on locked memory."""

    def add(self, job: Job[T]) -> Future[T]:
        with self._changed:
            self._waiting.append(job)
            self._dispatch()
        return job.future

    def stop(self) -> None:
        with self._changed:
            while self._waiting or self._running:
                while self._waiting:
                    self._waiting.pop().future.cancel()
                for server in filter(None, self._running.values()):
                    server.abort()
                self._changed.wait(0.1 if self._running else 0)
            idle, self._idle = self._idle, []
            self._unstartable.clear()
        for _, server in idle:
            server.close()

    def _dispatch(self) -> None:
        """The lock is held."""
        self._waiting.sort(key=lambda job: self._ranks.get(job.variant.gate, 0))
        while len(self._running) < at_once() and (job := self._next()):
            self._waiting.remove(job)
            if not job.future.set_running_or_notify_cancel():
                continue
            if found := self._idle_for(job):
                self._idle.remove(found)
            self._running[job] = found[1] if found else job.new_server and job.new_server()
            threading.Thread(target=self._run, args=[job, self._surplus()], daemon=True).start()

    def _next(self) -> Job[Any] | None:
        """A job waits for a busy server, unless a core is free and many others wait for it too."""
        rings = sum(_has_rings(job.variant) for job in self._running)
        able = [j for j in self._waiting if rings < self._most_rings or not _has_rings(j.variant)]
        busy = Counter(job.key for job in self._running if job.key)
        for job in able:
            if not busy[job.key] or self._idle_for(job):
                return job
        if len(self._running) + 1 == at_once() > 1:  # That place is only for filling the waits.
            return None
        crowds = Counter(job.key for job in able)
        return next((j for j in able if crowds[j.key] > WORTH_A_SERVER * busy[j.key]), None)

    def _idle_for(self, job: Job[Any]) -> tuple[str, HeldServer[Any]] | None:
        fitting = (idle for idle in reversed(self._idle) if idle[0] == job.key)
        return next((idle for idle in fitting if idle[1].can_count(job.variant.workload)), None)

    def _surplus(self) -> list[HeldServer[Any]]:
        """Takes out the idle servers that there is no room for."""
        room = self._most_rings - sum(_has_rings(job.variant) for job in self._running)
        ringed = [idle for idle in self._idle if _has_rings(idle[1].variant)]
        wanted = {job.key for job in self._waiting}
        oldest = sorted(self._idle, key=lambda idle: idle[0] in wanted)[:-MOST_IDLE]
        surplus = dict.fromkeys([*ringed[: max(0, len(ringed) - room)], *oldest])
        self._idle = [idle for idle in self._idle if idle not in surplus]
        return [server for _, server in surplus]

    def _run(self, job: Job[T], surplus: list[HeldServer[Any]]) -> None:
        server, outcome = self._running[job], Future[T]()
        try:
            for other in surplus:
                other.close()
            if fault := self._unstartable.get(job.key):
                raise fault
            outcome.set_result(job.action(server))
        except BaseException as error:
            outcome.set_exception(error)
        with self._changed:
            again = self._learn(job, server, outcome.exception())
            kept = server and job.key and self._is_of_use(job, server)
        try:
            if server and not kept:
                server.close()
        finally:
            self._finish(job, server if kept else None, None if again else outcome)

    def _learn(
        self, job: Job[Any], server: HeldServer[Any] | None, error: BaseException | None
    ) -> bool:
        """Returns whether the job is to be tried again, with fewer servers beside it."""
        if error and NO_LOCKED_MEMORY in str(error):
            others = [other.variant for other in self._running if other is not job]
            others += [server.variant for _, server in self._idle]
            rings = sum(map(_has_rings, others))
            # Even alone it is tried once more, since those that held the memory may just have gone.
            if rings or self._most_rings > 1:
                self._most_rings = max(1, min(self._most_rings - 1, rings))
                return True
        if isinstance(error, BuildFault) and job.key and server and not server.started:
            self._unstartable[job.key] = error
        return False

    def _is_of_use(self, job: Job[Any], server: HeldServer[Any]) -> bool:
        next_ones = [other for other in self._waiting if other.key == job.key]
        if server.started and server.is_small:
            next_ones.append(job)
        return any(server.can_count(other.variant.workload) for other in next_ones)

    def _finish(self, job: Job[T], idle: HeldServer[Any] | None, outcome: Future[T] | None) -> None:
        with self._changed:
            del self._running[job]
            if idle:
                self._idle.append((job.key, idle))
            if outcome:
                _pass_on(outcome, job.future)
            else:
                retry = Job(job.action, job.variant, job.new_server, job.key)
                retry.future.add_done_callback(lambda done: _pass_on(done, job.future))
                self._waiting.append(retry)
            self._dispatch()
            self._changed.notify_all()


def _pass_on(done: Future[T], to: Future[T]) -> None:
    try:
        to.set_result(done.result())
    except BaseException as error:
        to.set_exception(error)


def _has_rings(variant: Variant) -> bool:
    return variant.setup.method == "io_uring"
