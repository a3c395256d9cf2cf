"""Takes samples: each on a newly started server, with one server running at a time."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..builds.build import Build
from ..builds.conda import tool
from ..cache import Cache
from ..errors import PgaioError
from ..options.parse import Options
from ..server.availability import io_uring_cause
from ..server.base import Server
from ..server.cgroup import Cgroup
from ..server.clusters import Clusters
from ..server.local import Launch, LocalServer
from ..server.managed import Managed
from ..server.pagecache import drop
from ..server.settings import Setup
from ..server.workspace import Workspace
from ..workloads.base import Dataset, Sample, Standalone, Workload
from .record import Side


@dataclass(frozen=True)
class Arm:
    """One side of a comparison, and the part of the record that its samples go into."""

    build: Build
    setup: Setup
    workload: Workload
    side: Side
    pinned: Mapping[str, str] = field(default_factory=dict)
    """Defaults that differ between the builds of this gate, made equal."""


class Lab:
    def __init__(self, options: Options, cache: Cache, subject: Build, stack: ExitStack) -> None:
        self.options = options
        self.subject = subject
        self.cache = cache
        self.workspace = Workspace(options.datadir)
        stack.callback(self.workspace.close)
        self.clusters = Clusters(cache, self.workspace)
        self.cgroup = Cgroup(self.workspace, options.cgroup)
        self.sampling_seconds = 0.0
        self.first_sample: float | None = None
        self.managed: dict[str, Managed] = {}
        self._copies: dict[tuple[str, str, bool], Path] = {}
        self._answers: dict[str, tuple[str, str]] = {}
        self._probed: dict[str, str | None] = {}
        for label, conninfo in options.server.items():
            self.managed[label] = Managed(label, conninfo, self.workspace, subject)
            stack.callback(self.managed[label].close)
        if options.storage:
            self.cgroup.limit_storage(options.storage)
            self.cgroup.prove(options.storage)
        if options.memory:
            self.cgroup.limit_memory(options.memory)

    def unavailable(self, build: Build, method: str) -> str | None:
        """Why the build cannot use the method here. Only starting a server proves that it can."""
        if method != "io_uring" or "io_method" not in build.settings:
            return None
        if build.info.digest not in self._probed:
            self._probed[build.info.digest] = cause = None
            try:
                with self.throwaway(build, Setup(method), self.options.set):
                    pass
            except PgaioError as error:
                if not (cause := io_uring_cause(str(error))):
                    raise
            self._probed[build.info.digest] = cause
        return self._probed[build.info.digest]

    @contextmanager
    def throwaway(
        self, build: Build, setup: Setup, settings: Mapping[str, str]
    ) -> Iterator[LocalServer]:
        """A server on an empty cluster of its own."""
        folder = self.clusters.copy(build)
        launch = Launch(build, setup, self.subject, settings, cgroup=self.cgroup)
        try:
            with LocalServer(self.workspace, folder, launch).running(deadline=False) as server:
                yield server
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def prepare(self, arm: Arm) -> None:
        """Do the slow work that comes before an arm's first sample."""
        if isinstance(arm.workload, Standalone):
            tool(self.cache, "fio")
        elif self.managed:
            with self.serving(arm):
                pass
        else:
            self._cluster(arm)

    def sample(self, arm: Arm) -> Sample:
        started = time.monotonic()
        workload = arm.workload
        if isinstance(workload, Standalone):
            program = str(tool(self.cache, "fio"))
            sample = workload.run_alone(self.workspace, program, self._timeout(workload))
        else:
            with self.serving(arm) as server:
                workload.reset(server)
                sample = workload.run(server)
        self._check_answer(arm, sample.answer)
        arm.side.samples.append(sample)
        self.sampling_seconds += time.monotonic() - started
        self.first_sample = self.first_sample or time.time()
        return sample

    @contextmanager
    def serving(self, arm: Arm) -> Iterator[Server]:
        workload = arm.workload
        timeout = self._timeout(workload)
        if managed := self.managed.get(arm.setup.method):
            arm.side.settings = managed.settings
            data = workload.dataset()
            key = f"{data.key}-{workload.writes}"
            with managed.serving(key, data.create, timeout) as server:
                yield server
            return
        settings = {**arm.pinned, **workload.server_settings(), **self.options.set}
        launch = Launch(
            arm.build,
            arm.setup,
            self.subject,
            settings | dict(workload.settings),
            timeout,
            workload.one_core,
            self.cgroup,
        )
        with LocalServer(self.workspace, self._cluster(arm), launch).running() as local:
            arm.side.settings, arm.side.build = local.settings, arm.build.info.digest
            yield local

    def end_gate(self, log: Path | None, *, clean: bool) -> None:
        """Move the servers' logs out, and drop the clusters that the gate changed or broke."""
        for key, folder in list(self._copies.items()):
            written = folder / "logs" / "postgresql.log"
            if not written.exists():
                continue
            if log:
                log.parent.mkdir(parents=True, exist_ok=True)
                with log.open("ab") as file:
                    file.write(written.read_bytes())
            written.unlink()
            if key[2] or not clean:
                shutil.rmtree(self._copies.pop(key), ignore_errors=True)

    def _cluster(self, arm: Arm) -> Path:
        """All sides run on the same files where they can, so none is lucky in its disk layout."""
        data: Dataset = arm.workload.dataset()
        key = (self.clusters.format_of(arm.build), data.key, arm.workload.writes)
        if key not in self._copies:
            filled = data.key if data.sql or data.pgbench_scale else None
            self._copies[key] = folder = self.clusters.copy(arm.build, filled, data.create)
            if self.options.memory:
                drop([path for path in folder.glob("data/base/*/*") if path.stat().st_size > 2**20])
        return self._copies[key]

    def _timeout(self, workload: Workload) -> float:
        expected = workload.seconds()
        if self.options.storage:
            # At worst, every block is a read of its own.
            expected += workload.dataset().megabytes * 128 / (self.options.storage.iops or 128)
        return self.options.timeout or 60 + 20 * expected

    def _check_answer(self, arm: Arm, answer: str | None) -> None:
        if answer is not None:
            who = f"{arm.setup} on {arm.build.info.digest[:8]}"
            first, by = self._answers.setdefault(repr(arm.workload.parameters()), (answer, who))
            if answer != first:
                raise PgaioError(f"wrong answer: {who} returned other rows than {by} did")
