"""The one counter: a build, its settings and a workload in, counts out."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..system.errors import Unavailable
from ..workloads.paths import CODE_PATHS
from .base import CountResult, Mode
from .callgrind.valgrind import Valgrind, find_valgrind
from .count_cache import CountCache
from .jobs import Job, Jobs
from .observing import SharedServer, observe
from .warm import WarmServer, server_key

_NATIVE = (Mode.ORDINARY, Mode.SHARED)

T = TypeVar("T")


class Counter:
    """One for a run. Any thread may ask it for counts, which it takes on all cores."""

    def __init__(self, host: LocalHost) -> None:
        self.host = host
        self.seconds_explaining = 0.0
        """What the run has spent on the functions behind timed failures."""
        self.ranks: dict[str, int] = {}
        """By gate. Of the counts that wait, those with the lowest go first."""
        self._jobs = Jobs(self.ranks)
        self._cache = CountCache(host)
        self._lock = threading.Lock()
        self._found: Valgrind | Unavailable | None = None

    def valgrind(self) -> Valgrind:
        """Raises Unavailable where it cannot run."""
        with self._lock:
            try:
                resources = self.host.resources
                self._found = self._found or find_valgrind(resources.cache, resources.workspace)
            except Unavailable as error:
                self._found = error
        if isinstance(self._found, Unavailable):
            raise Unavailable(str(self._found))
        return self._found

    def submit(self, variant: Variant, mode: Mode, number: int = 0) -> Future[CountResult]:
        """A variant's counts go by `number`. Only the first may be from the cache."""
        if number == 0 and (known := self._cache.get(variant, self._platform(mode))):
            found = Future[CountResult]()
            found.set_result(known)
            return found
        # What one server's history did to a path's count must not confirm itself.
        again = number > 0 and mode == Mode.CALLGRIND and variant.workload in CODE_PATHS.values()
        return self.submit_anew(variant, mode, int(again))

    def submit_anew(self, variant: Variant, mode: Mode, group: int = 0) -> Future[CountResult]:
        """Without a look in the cache. Only the counts of one `group` share a warm server."""
        host, workload = self.host, variant.workload
        if mode in _NATIVE:
            job = Job(lambda shared: _timed(partial(observe, host, variant, shared)), variant)
            if sharing := mode == Mode.SHARED and SharedServer.suits(host, variant):
                job.new_server = partial(SharedServer, host, variant)
        else:
            job = self._job(lambda warm: _timed(partial(warm.count, workload)), variant, mode)
            sharing = mode == Mode.CALLGRIND
        if sharing:
            job.key = f"{mode} {group} {server_key(host, variant)}"
        return self._jobs.add(job)

    def count(self, variants: Sequence[Variant], mode: Mode) -> list[CountResult]:
        """Each once, side by side. Raises the first one's fault, if any has one."""
        futures = [self.submit_anew(variant, mode) for variant in variants]
        for future in futures:
            future.exception()
        return [future.result() for future in futures]

    def on_own_server(self, variant: Variant, action: Callable[[WarmServer], T]) -> Future[T]:
        """For counts that build on each other. The server under callgrind ends with `action`."""
        return self._jobs.add(self._job(action, variant, Mode.CALLGRIND))

    def remember(self, variant: Variant, mode: Mode, result: CountResult) -> None:
        """Keep a count that has been confirmed, as the first of later runs."""
        self._cache.put(variant, self._platform(mode), result)

    def forget(self, variant: Variant, mode: Mode) -> None:
        self._cache.remove(variant, self._platform(mode))

    def stop(self) -> None:
        """Drop the counts that wait, and end all servers. It can be used again afterwards."""
        self._jobs.stop()
        self.host.release_spares()

    def _job(self, action: Callable[[WarmServer], T], variant: Variant, mode: Mode) -> Job[T]:
        as_timed = mode == Mode.AS_TIMED
        new = partial(WarmServer, self.host, variant, self.valgrind(), as_timed=as_timed)
        return Job(action, variant, new)

    def _platform(self, mode: Mode) -> str:
        return f"{mode} {self._cache.machine if mode in _NATIVE else self.valgrind().platform}"


def _timed(count: Callable[[], CountResult]) -> CountResult:
    started = time.monotonic()
    result = count()
    result.seconds = time.monotonic() - started
    return result
