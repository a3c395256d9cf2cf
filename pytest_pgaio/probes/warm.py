"""One server under callgrind, which counts one workload after another."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import psycopg

from ..builds.build import digest_of
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..record.counts import Counts
from ..record.sample import Sample
from ..servers.local import Launch
from ..system.errors import PgaioError, Unavailable
from ..workloads import history
from ..workloads.base import Workload
from ..workloads.paths import Statement
from ..workloads.query import Reader
from .base import CountResult, Probing, Steps, add_figures, noting_gap
from .callgrind.events import Recording
from .callgrind.server import CountedServer
from .callgrind.valgrind import Valgrind
from .held import HeldServer
from .table import CALLGRIND_PROBES, PROBES

SLOWDOWN = 50
"""How many times as long a workload may take under callgrind."""
UNKNOWN_INSTRUCTION = "unhandled instruction"

STEADY = {
    # The background and WAL writers wake by the clock, and take work off the backend when they do.
    "bgwriter_lru_maxpages": "0",
    "bgwriter_delay": "10s",
    "wal_writer_delay": "10s",
    "wal_buffers": "64kB",
    # Its launcher races our session for the first buffers, whose numbers then go into hashes.
    "max_logical_replication_workers": "0",
}


class WarmServer(HeldServer[CountedServer]):
    """With `as_timed` it runs just as for a timed sample. Such counts only explain."""

    def __init__(
        self, host: LocalHost, variant: Variant, valgrind: Valgrind, *, as_timed: bool = False
    ) -> None:
        super().__init__(host, variant)
        self._valgrind, self._as_timed = valgrind, as_timed
        self._last: Workload | None = None
        self._answer: str | None = None
        """That of its rehearsal, which is checked as a timed run's is."""

    def can_count(self, workload: Workload) -> bool:
        return self._sound and self._last is not None and workload.can_follow(self._last)

    def count(self, workload: Workload) -> CountResult:
        """Raises PgaioError for this workload. If the server lives, others can still be counted."""
        server = self.server
        steps = Steps()
        server.transcript = steps.preparing
        with self.watched():
            self._rehearse(workload)
        with self.watched():
            self._reset(workload)
            plan = "" if isinstance(workload, Statement) else workload.plan(server)
            probing = Probing([p for p in PROBES if p.warm and not workload.restarts], workload)
            probing.begin(server)
            turns = nullcontext() if self._as_timed else server.in_turns()
            with server.counting(workload.counted_processes) as recording, turns:
                server.transcript = steps.work
                outcome = workload.execute(server)
                server.transcript = None
            probing.end(server)
            result = result_of(server, recording)
            result.plan, result.steps = plan, steps
            if isinstance(outcome, Sample):
                result.sample, result.answer = outcome, outcome.answer
            elif isinstance(workload, Reader):
                result.answer = workload.answer(outcome)
            result.answer = self._answer or result.answer
            result.left = workload.left(server)
        add_figures(result.counts, probing.figures)
        result.gaps += probing.gaps
        return result

    @contextmanager
    def watched(self) -> Iterator[None]:
        """An instruction that valgrind does not know is no fault of the build's code."""
        server = self.server
        try:
            with super().watched():
                yield
        except PgaioError:
            if UNKNOWN_INSTRUCTION in server.log_text():
                raise Unavailable(
                    f"valgrind cannot run {self.variant.label}, which has instructions that it "
                    "does not know, such as those of AVX-512; build without -march=native, or add "
                    "-mno-avx512f to CFLAGS"
                ) from None
            if self._last and not self._last.restarts:
                with suppress(psycopg.Error):
                    server.sql("ROLLBACK")
                    self._sound = not server.pending
            raise

    def _make(self, folder: Path) -> CountedServer:
        launch = counted_launch(self._host, self.variant, as_timed=self._as_timed)
        server = CountedServer(self._host.resources.workspace, folder, launch, self._valgrind)
        server.counted = not self.variant.workload.restarts
        return server

    def _rehearse(self, workload: Workload) -> None:
        """An uncounted run fills the caches of catalogs and files, whatever ran before it."""
        server = self.server
        if workload != self._last:
            self._answer = None
        if isinstance(workload, Statement):
            history.forget_others(server, workload, self._last)
            self._reset(workload)
            workload.execute(server)
        elif workload.rehearsed and workload != self._last and not self._as_timed:
            self._reset(workload)
            with server.in_turns():
                self._answer = workload.run(server).answer

    def _reset(self, workload: Workload) -> None:
        server = self.server
        # A path's own reset empties shared buffers. Other workloads expect a new server.
        server.reruns = self._last is not None and not isinstance(workload, Statement)
        self._last = workload
        if server.connected:
            server.sql("RESET ALL")
        workload.reset(server)
        if isinstance(workload, Statement):
            history.forget_pins(server)


def result_of(server: CountedServer, recording: Recording) -> CountResult:
    """The measures in what the server's `counting` gave."""
    # Counts that were taken at a depth of 4 must not be held against these.
    deep = "; io_uring at full depth" if server.launch.setup.method == "io_uring" else ""
    counts = Counts(toolchain=server.toolchain + deep)
    result = CountResult(counts, None, server.settings, dict(recording.files))
    for probe in CALLGRIND_PROBES:
        with noting_gap(probe.measures, result.gaps):
            probe.add(recording, counts)
    return result


def counted_launch(host: LocalHost, variant: Variant, *, as_timed: bool = False) -> Launch:
    """A limit on the disk changes no count, and valgrind would not fit under one on memory."""
    workload, defaults = variant.workload, dict(variant.defaults)
    if not as_timed:
        defaults |= STEADY | workload.counted_settings()
    # An elastic pool of workers grows by the clock, so it is held at its first size.
    setup = replace(variant.setup, elastic=False)
    launch = host.launch(replace(variant, setup=setup, defaults=defaults))
    timeout = host.resources.timeout or launch.timeout + 4 * SLOWDOWN * workload.seconds()
    return replace(launch, timeout=timeout, disk=None)


def server_key(host: LocalHost, variant: Variant) -> str:
    """The same for variants whose counted servers are alike."""
    launch = counted_launch(host, variant)
    how = repr((str(variant.setup), sorted(launch.settings.items()), launch.one_core))
    data = host.resources.data_for(variant.workload)
    return digest_of([variant.build.info.digest, data.key, how, repr(variant.env)])
