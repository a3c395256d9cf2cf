"""Servers of our own: a new one for each sample."""

import statistics
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..builds.build import Build
from ..disks.plain import Disk
from ..servers import buffers
from ..servers.availability import io_uring_cause
from ..servers.local import Launch, LocalServer
from ..servers.settings import COMMON, Setup, megabytes
from ..system.errors import PgaioError, Unavailable, Undecided
from ..system.workspace import discard
from ..workloads.base import Workload
from . import prefault
from .clusters import Clusters
from .copies import Copies
from .host import Host, Resources, Taken, Variant

SMALL_MB = 512
"""Servers with at most this much data and shared buffers start side by side."""
MOST_TOGETHER = 4


class LocalHost(Host):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self.clusters = Clusters(resources.cache, resources.workspace, resources.builds)
        self.default_settings: frozenset[str] = frozenset()
        """As `Server.default_settings`, of all the servers so far."""
        self._copies = Copies(self.clusters)
        self._probed: dict[str, str | None] = {}
        self._probing = threading.Lock()
        self._footprints: dict[tuple[str, str], int] = {}

    def takes(self, workload: Workload) -> bool:
        return True

    def sample(self, variants: Sequence[Variant]) -> list[Taken]:
        """Starting servers takes longer than most samples, so those of a round start together.

        That also brings the samples of a pair close enough to meet the same noise.
        """
        small = all(variant.timed and self.is_small(variant) for variant in variants)
        size = MOST_TOGETHER if small else 1
        batches = (variants[start : start + size] for start in range(0, len(variants), size))
        return [taken for batch in batches for taken in self._sample_together(batch)]

    @contextmanager
    def serving(self, variant: Variant, launch: Launch | None = None) -> Iterator[LocalServer]:
        with self._server(variant, launch) as server, server.running():
            self._prefault(variant, server)
            yield server

    @contextmanager
    def throwaway(
        self, build: Build, setup: Setup, settings: Mapping[str, str]
    ) -> Iterator[LocalServer]:
        """A server on an empty cluster of its own."""
        resources, folder = self.resources, self.clusters.copy(build, disk=self.resources.disk)
        launch = Launch(build, setup, resources.client, settings, disk=resources.disk)
        try:
            with LocalServer(resources.workspace, folder, launch).running(deadline=False) as server:
                yield server
        finally:
            discard(folder)

    @contextmanager
    def disposable(self, variant: Variant, *, empty: bool = False) -> Iterator[LocalServer]:
        """Not started yet, and on a copy that nothing uses again, so it needs no clean stop."""
        resources = self.resources
        data = None if empty else resources.data_for(variant.workload)
        folder = self.clusters.copy(variant.build, data, flush=False)
        with ExitStack() as stack:
            stack.callback(discard, folder)
            server = LocalServer(
                resources.workspace, folder, replace(self.launch(variant), disk=None)
            )
            stack.callback(resources.logs.move_server_log, variant.gate, server.log)
            stack.callback(server.close)
            yield server

    def unavailable(self, build: Build, method: str) -> str | None:
        """Why the method is not to be had here. Only starting a server proves that it is."""
        if method != "io_uring" or "io_method" not in build.settings:
            return None
        with self._probing:
            if build.info.digest not in self._probed:
                self._probed[build.info.digest] = self._probe(build, method)
        return self._probed[build.info.digest]

    def launch(self, variant: Variant) -> Launch:
        resources, workload = self.resources, variant.workload
        data, disk = resources.data_for(workload), resources.disk_for(workload)
        settings = {**variant.defaults, **workload.server_settings()}
        return Launch(
            variant.build,
            variant.setup,
            resources.client,
            settings | resources.settings_for(variant.build, workload.settings),
            resources.deadline(workload),
            workload.one_core,
            disk,
            partial(self.clusters.copy, variant.build, data, disk),
            variant.env,
            workload.durable,
        )

    def release(self, gate: str) -> None:
        self._copies.release(gate)

    def spare_copy(self, variant: Variant) -> AbstractContextManager[Path]:
        """Its data as it was loaded. Whatever is done to it is undone for the next use."""
        data = self.resources.data_for(variant.workload)
        return self._copies.spare(variant.build, data, keep=self.has_little_data(variant))

    def has_little_data(self, variant: Variant) -> bool:
        data = self.resources.data_for(variant.workload)
        largest = self.clusters.megabytes(variant.build, data), variant.workload.scratch_megabytes()
        return max(largest) <= SMALL_MB

    def release_spares(self) -> None:
        self._copies.release_spares()

    def _probe(self, build: Build, method: str) -> str | None:
        try:
            with self.throwaway(build, Setup(method), self.resources.settings_for(build)):
                return None
        except PgaioError as error:
            # Any other fault is no excuse: each gate will meet it, and fail.
            return io_uring_cause(str(error))

    def is_small(self, variant: Variant) -> bool:
        settings, workload = {**COMMON, **self.launch(variant).settings}, variant.workload
        connections = int(settings["max_connections"])
        return (
            self.resources.disk.spec.memory_mb is None
            and workload.seconds() < 5
            and megabytes(settings["shared_buffers"]) <= SMALL_MB
            # io_uring's rings, one for each connection, share a limit on locked memory.
            and (variant.setup.method != "io_uring" or connections < 100)
            and self.has_little_data(variant)
        )

    def _sample_together(self, variants: Sequence[Variant]) -> list[Taken]:
        """While one server runs its workload the others are frozen, so they cannot slow it.

        They start together, so that the samples of a pair lie close and meet the same noise.
        """
        with ExitStack() as stack:
            servers = {v.name: stack.enter_context(self._server(v)) for v in variants}

            def start(variant: Variant) -> None:
                with (server := servers[variant.name]).watched():
                    server.start()
                    self._prefault(variant, server)
                    server.freeze()

            def stop(variant: Variant) -> None:
                with (server := servers[variant.name]).watched():
                    server.stop(keeping_data=not variant.spends_its_copy)

            try:
                _for_each(start, variants)
                taken = self._run_in_turns(variants, servers)
            except (Unavailable, Undecided):
                _for_each(stop, variants)  # The clusters are used again.
                raise
            _for_each(stop, variants)
        return taken

    def _run_in_turns(
        self, variants: Sequence[Variant], servers: Mapping[str, LocalServer]
    ) -> list[Taken]:
        """The order turns round after each pass, so that a drift of the machine favours no side."""
        runs: dict[str, list[Taken]] = {variant.name: [] for variant in variants}
        for number in range(max(variant.runs for variant in variants)):
            for variant in reversed(variants) if number % 2 else variants:
                if number < variant.runs:
                    runs[variant.name].append(self._run(variant, servers[variant.name], number))
            if any(server.data_changed for server in servers.values()):
                break
        return [_mean(taken) for taken in runs.values()]

    def _run(self, variant: Variant, server: LocalServer, earlier_runs: int) -> Taken:
        with server.watched():
            server.thaw()
            if variant.timed:
                server.await_pool()
            if earlier_runs:
                buffers.evict(server, None)
            key = _footprint_key(variant)
            learning = variant.timed and key not in self._footprints
            filled = prefault.filled(server) if learning else 0
            workload = variant.workload
            workload.reset(server)
            sample = variant.probe(workload, server) if variant.probe else workload.run(server)
            if learning:
                self._footprints[key] = prefault.footprint(server, filled)
            server.freeze()
        return Taken(sample, server.settings, variant.build.info.digest)

    def _prefault(self, variant: Variant, server: LocalServer) -> None:
        """All buffers for a variant's first sample, and then those that it was seen to take."""
        if variant.timed:
            size = self._footprints.get(_footprint_key(variant))
            if size is not None:
                size *= variant.runs  # Each run takes buffers that were never used.
            elif cap := self.resources.disk.spec.memory_mb:
                size = cap * 2**20 // 2
            prefault.touch(server, size, wal=variant.workload.writes)

    @contextmanager
    def _server(self, variant: Variant, launch: Launch | None = None) -> Iterator[LocalServer]:
        """A server that has not started yet. Its log is moved out afterwards."""
        resources, workload = self.resources, variant.workload
        data, disk = resources.data_for(workload), resources.disk_for(workload)
        spare = variant.spends_its_copy and type(disk) is Disk
        with (
            self.spare_copy(variant) if spare else self._copies.lease(variant, data, disk) as folder
        ):
            server = LocalServer(self.resources.workspace, folder, launch or self.launch(variant))
            try:
                yield server
            finally:
                server.close()
                self.default_settings |= server.default_settings
                self.resources.logs.move_server_log(variant.gate, server.log)


def _mean(runs: Sequence[Taken]) -> Taken:
    """The first run, which had a new server's counts, with the typical cost of all."""
    if len(runs) == 1:
        return runs[0]
    cost = statistics.geometric_mean(run.sample.cost for run in runs)
    first = runs[0].sample
    phases = {
        n: statistics.fmean(run.sample.phases.get(n, 0) for run in runs) for n in first.phases
    }
    return runs[0]._replace(sample=first.model_copy(update={"cost": cost, "phases": phases}))


def _footprint_key(variant: Variant) -> tuple[str, str]:
    return variant.build.info.digest, repr(variant.workload.parameters())


def _for_each(action: Callable[[Variant], None], variants: Sequence[Variant]) -> None:
    with ThreadPoolExecutor(len(variants)) as pool:
        list(pool.map(action, variants))
