"""One server under callgrind, which counts one workload after another."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Self

from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..record.counts import Counts
from ..record.sample import Sample
from ..servers.local import Launch
from ..system.errors import PgaioError, Unavailable
from ..workloads.base import Workload
from ..workloads.paths import Statement
from ..workloads.query import Reader
from .base import CountResult, Figures, add_figures
from .buffers import DirtyBuffers
from .callgrind.events import Recording
from .callgrind.server import CountedServer
from .callgrind.valgrind import Valgrind, find_valgrind
from .table import CALLGRIND_PROBES

SLOWDOWN = 50
"""How many times as long a workload may take under callgrind."""
UNKNOWN_INSTRUCTION = "unhandled instruction"

STEADY = {
    # The background and WAL writers wake by the clock, and take work off the backend when they do.
    "bgwriter_lru_maxpages": "0",
    "bgwriter_delay": "10s",
    "wal_writer_delay": "10s",
    "wal_buffers": "64kB",
    # At higher levels a record is logged every 15 s, which moves the pages of the WAL.
    "wal_level": "minimal",
    # Its launcher races our session for the first buffers, whose numbers then go into hashes.
    "max_logical_replication_workers": "0",
}


class WarmServer:
    """It has the variant's build, settings and data. Any workload that suits these can be counted.

    With `as_timed` it runs just as for a timed sample. Such counts explain, and are never judged.
    """

    server: CountedServer

    def __init__(
        self,
        host: LocalHost,
        variant: Variant,
        valgrind: Valgrind | None = None,
        *,
        as_timed: bool = False,
    ) -> None:
        self._host, self._variant, self._as_timed = host, variant, as_timed
        self._valgrind = valgrind or find_valgrind(host.resources.cache, host.resources.workspace)
        self._stack = ExitStack()
        self._used = False

    def __enter__(self) -> Self:
        """On a new copy, since what other gates left would show. So it needs no clean stop."""
        variant, resources = self._variant, self._host.resources
        data = resources.data_for(variant.workload)
        launch = counted_launch(self._host, variant, as_timed=self._as_timed)
        with ExitStack() as stack:
            folder = self._host.clusters.copy(variant.build, data, flush=False)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            self.server = CountedServer(resources.workspace, folder, launch, self._valgrind)
            stack.callback(resources.logs.move_server_log, variant.gate, self.server.log)
            stack.callback(self.server.close)
            with self._watched():
                self.server.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check(self, workload: Workload) -> Sample:
        """An uncounted run. It checks the result, and fills the caches of catalogs and files."""
        with self._watched():
            self._left_dirty(workload)  # Its first use changes the catalogs, and empties caches.
        with self._after_reset(workload), self.server.in_turns():
            return workload.run(self.server)

    def count(self, workload: Workload) -> CountResult:
        """Raises PgaioError for this workload. If the server lives, others can still be counted."""
        server = self.server
        with self._after_reset(workload):
            if workload.warms_up:
                workload.execute(server)
            if isinstance(workload, Reader):
                # Otherwise the clock decides whether its tables' statistics must be found again.
                server.sql("SELECT pg_stat_force_next_flush()")
            turns = nullcontext() if self._as_timed else server.in_turns()
            with server.counting(workload.counted_processes) as files, turns:
                outcome = workload.execute(server)
            left_dirty = self._left_dirty(workload)
        # Counts that were once taken at a depth of 4 must not be held against these.
        deep = "; io_uring at full depth" if self._variant.setup.method == "io_uring" else ""
        result = CountResult(
            Counts(toolchain=server.toolchain + deep), None, server.settings, files
        )
        if isinstance(outcome, Sample):
            result.sample, result.answer = outcome, outcome.answer
        elif isinstance(workload, Reader):
            result.answer = workload.answer(outcome)
        recording = Recording(files)
        for probe in CALLGRIND_PROBES:
            probe.add(recording, result.counts)
        add_figures(result.counts, left_dirty)
        return result

    def _left_dirty(self, workload: Workload) -> Figures:
        """It is not judged. It shows whether writes were saved or only put off."""
        with suppress(Unavailable):
            if (probe := DirtyBuffers()).suits(workload):
                return probe.take(workload, self.server)
        return {}

    @contextmanager
    def _after_reset(self, workload: Workload) -> Iterator[None]:
        with self._watched():
            # A path's own reset empties shared buffers. Other workloads expect a new server.
            self.server.reruns = self._used and not isinstance(workload, Statement)
            self._used = True
            self.server.sql("RESET ALL")
            workload.reset(self.server)
            yield

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """An instruction that valgrind does not know is no fault of the build's code."""
        try:
            with self.server.watched():
                yield
        except PgaioError:
            log = self.server.log
            if log.exists() and UNKNOWN_INSTRUCTION in log.read_text(errors="replace"):
                raise Unavailable(
                    f"valgrind cannot run {self._variant.label}, which has instructions that it "
                    "does not know, such as those of AVX-512; build without -march=native, or add "
                    "-mno-avx512f to CFLAGS"
                ) from None
            raise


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
