"""One run of `pgaio compare` or `pgaio advise`."""

import time
from collections.abc import Sequence

from ...builds.select import Choice
from ...record.comparison import Comparison, NamedBuild
from ...servers.settings import Setup
from ...system.errors import PgaioError
from ...verdict.precision import ERROR
from ..context import Context
from ..run import Run
from ..scheduler import Scheduler
from .counts import count_cells
from .grid import Cell
from .task import CellTask

PROGRESS_SECONDS = 15
SAVING_SECONDS = 2
COUNTING_SHARE = 0.25
"""Of a time limit that was given. Sampling gets what counting leaves of it."""
LEAST_COUNTING = 15
"""Seconds. Servers under valgrind need most of them to start."""
USUAL_COUNTING = 90
"""Seconds for each workload, where no limit was given."""


class ComparisonRun(Run):
    def __init__(
        self,
        context: Context,
        command: str,
        builds: Sequence[Choice],
        *,
        precision: float,
        seconds: float,
    ) -> None:
        """Building, loading data and each cell's first round come on top of `seconds`."""
        subject = context.subject
        super().__init__(context, command, [c.build for c in builds if c.build is not subject])
        self.builds = builds
        self.record.comparison = self.comparison = Comparison(
            precision=precision,
            error=ERROR,
            time_limit=seconds,
            builds=[NamedBuild(name=c.name, title=c.title, info=c.build.info) for c in builds],
            contenders={},
            default_setup=str(default_setup(context)),
            shared_settings=self.settings,
        )
        first: dict[str, str] = {}
        for choice in builds:
            if (twin := first.setdefault(choice.build.info.digest, choice.name)) != choice.name:
                self.record.notes.append(f"{twin} and {choice.name} are the same programs")
        self._said = time.monotonic()
        self._save_at = 0.0

    def available(self, setups: Sequence[Setup], *, required: bool) -> list[Setup]:
        """Those that every build can start."""
        for setup in setups:
            for choice in self.builds:
                if cause := self.context.hosts.local.unavailable(choice.build, setup.method):
                    if required:
                        raise PgaioError(f"{setup} is unavailable in {choice.name}: {cause}")
                    self.record.unavailable[setup.method] = cause
                    self.record.notes.append(
                        f"{setup} is left out, since in {choice.name}: {cause}"
                    )
                    break
        return [setup for setup in setups if setup.method not in self.record.unavailable]

    def measure(
        self,
        cells: Sequence[Cell],
        seconds: float,
        *,
        overtime: bool = False,
        counts: bool = False,
        instructions: bool = False,
    ) -> None:
        """Add the cells to the record. After Ctrl-C, that holds the rounds that were whole.

        With `overtime`, a cell that has no result after `seconds` goes on until it has one, and
        counting comes on top.
        """
        host, say, precision = self.context.hosts.local, self.context.say, self.comparison.precision
        for cell in cells:
            self.comparison.contenders |= cell.members
            self.comparison.cells[cell.name] = cell.info
        limit = f"{seconds:.0f} s" + (", or until each has an interval" if overtime else "")
        say(
            f"comparing {len(cells[0].members)} variants on {_named(cells)}: to a precision of "
            f"{100 * precision:g}%, sampling for at most {limit}"
        )
        error = ERROR / sum(len(cell.pairs) for cell in cells)
        tasks = [CellTask(cell, host, precision=precision, error=error) for cell in cells]
        kept = COUNTING_SHARE * seconds if counts and not overtime else 0
        scheduler = Scheduler(seconds - kept, len(tasks), overtime=overtime)
        try:
            self._sample(tasks, scheduler)
            if counts:
                began, left = time.monotonic(), seconds - scheduler.used
                usual = USUAL_COUNTING * len({cell.info.workload for cell in cells})
                allowed = usual if overtime else max(LEAST_COUNTING, kept, left)
                count_cells(self.counter, tasks, say, allowed, instructions=instructions)
                if kept and (left := left - (time.monotonic() - began)) > 0:
                    self._sample(tasks, Scheduler(left, len(tasks)))
        finally:
            if overtime:
                self.comparison.time_limit = max(seconds, scheduler.used)
            for task in tasks:
                self.add(task.finish())

    def _sample(self, tasks: Sequence[CellTask], scheduler: Scheduler) -> None:
        for task in self.decided(tasks, scheduler, lambda: self._progress(tasks, scheduler)):
            task.host.release(task.label.name)
        self._save(tasks)

    def _save(self, tasks: Sequence[CellTask]) -> None:
        """A large grid is saved less often, so that this stays a small part of the time."""
        started = time.monotonic()
        for task in tasks:
            self.add(task.so_far())
        self.save()
        now = time.monotonic()
        self._save_at = now + max(SAVING_SECONDS, 20 * (now - started))

    def _progress(self, tasks: Sequence[CellTask], scheduler: Scheduler) -> None:
        if self.path and time.monotonic() > self._save_at:
            self._save(tasks)
        if time.monotonic() > self._said + PROGRESS_SECONDS:
            self._said = time.monotonic()
            unsettled = _named([task.cell for task in tasks if task.standing])
            if scheduler.left:
                self.context.say(f"up to {scheduler.left:.0f} s left for {unsettled}")
            else:
                self.context.say("sampling on until each cell has an interval")


def default_setup(context: Context) -> Setup:
    subject = context.subject
    return Setup.own_pool(subject) if "io_method" in subject.settings else Setup("sync")


def _named(cells: Sequence[Cell]) -> str:
    workloads = dict.fromkeys(cell.info.workload for cell in cells)
    names = ", ".join(workloads)
    return names if len(workloads) == len(cells) else f"{len(cells)} cells of {names}"
