"""What gates, comparisons and searches share: one loop over their tasks, and one record."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import psutil

from ..builds.build import Build
from ..history.baselines import named_builds
from ..hosts import machine
from ..probes.counter import Counter
from ..record.gate import GateRecord
from ..record.run_record import RunRecord
from ..system.errors import PgaioError
from ..system.outputs import is_stream
from ..system.signals import check_stop, stopping
from .context import Context
from .scheduler import Scheduler, side_by_side
from .task import Task

SAVING_SHARE = 0.02
"""Of a run's time. Writing the whole record after each exact gate would take several times that."""

T = TypeVar("T", bound=Task)


class Run:
    def __init__(self, context: Context, command: str, others: Sequence[Build]) -> None:
        """`others` are the builds beside the context's subject."""
        self.context = context
        self.path: Path | None = None
        """Where `save` writes the record."""
        self._unsaved = False
        self._save_due = 0.0
        """By the monotonic clock. Until then, an added gate waits for a later `save`."""
        self._launched = psutil.Process().create_time()
        context.others = list(others)
        self.settings = context.settings  # A wrong one is reported before the wait for a turn.
        context.take_turn()
        options, subject, hosts = context.options, context.subject.info, context.hosts
        self.counter = Counter(hosts.local)
        context.stack.callback(self.counter.stop)
        self.record = RunRecord(
            tool=version("pytest-pgaio"),
            started=datetime.fromtimestamp(self._launched, UTC).isoformat(timespec="seconds"),
            command=command,
            profile=options.profile.name,
            options=options.recorded(),
            machine=machine.describe(hosts.workspace.path, options.testbed, str(options.disk)),
            subject=subject,
            references=[build.info for build in others],
            storage=options.storage.name if options.storage else None,
            latency=options.disk.latency,
            memory_cap_mb=options.memory,
            notes=context.notes,
            series=series.record if (series := context.source and context.source.series) else None,
        )
        self._refresh()

    @property
    def elapsed(self) -> float:
        return time.time() - self._launched

    def clock(self) -> float:
        """It stands still while builds and data are made, so a first run judges as much as any."""
        building = source.seconds_building if (source := self.context.source) else 0
        return time.monotonic() - self.context.hosts.local.clusters.seconds_making - building

    def decided(
        self, tasks: Sequence[T], scheduler: Scheduler, watch: Callable[[], None] = lambda: None
    ) -> Generator[T, None, None]:
        """The loop. It yields each task once that needs no more rounds, or its time is up.

        Exact tasks go first, on all cores. `watch` is called between turns.
        """

        def between_turns() -> None:
            check_stop()
            if self._unsaved and time.monotonic() > self._save_due:
                self.save()
            watch()

        exact = [task for task in tasks if task.label.exact]
        timed = [task for task in tasks if not task.label.exact]
        with closing(side_by_side(exact, between_turns, self.counter.stop)) as order:
            yield from order
        if self._unsaved:
            self.save()
        if timed:
            self.counter.stop()  # Even idle servers would disturb the timing.
        with closing(scheduler.run(timed, between_turns)) as order:
            yield from order

    def add(self, gate: GateRecord) -> None:
        self.record.gates = [other for other in self.record.gates if other.id != gate.id] + [gate]
        self._unsaved = True
        self._refresh()

    def save(self) -> None:
        """Called as the run goes, so that a killed one leaves what it had found."""
        self._refresh()
        started = time.monotonic()
        if self.path and not is_stream(self.path):
            with suppress(PgaioError):  # The last write tries again, and reports the failure.
                self.record.write(self.path)
        self._unsaved = False
        self._save_due = started + (time.monotonic() - started) / SAVING_SHARE

    def close(self) -> None:
        """Completes the record, and prunes the cache."""
        self._refresh()
        if not stopping():
            cache = self.context.cache
            cache.prune(cache.limit, named_builds(cache))

    def _refresh(self) -> None:
        self.record.seconds = self.elapsed
        self.record.delays = self.context.hosts.resources.disks.delays()
