"""The run of `pgaio check`."""

import secrets
import shlex
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

from ..builds.build import OLDEST_SUBJECT
from ..record.gate import SEARCH, GateRecord
from ..record.gate_id import GateId
from ..report.facts import counted
from ..run.case import GateCase
from ..run.context import Context
from ..run.gates import GateRun, Selection
from ..run.kinds import KINDS
from ..run.new_settings import Varied, check_varied
from ..run.patch import runs_changed_code
from ..run.run import T
from ..run.scheduler import Scheduler
from ..search.search_run import SearchRun
from ..system.errors import NothingToCompare, PgaioError
from .time_limit import TimeLimit

SHORTEST_SEARCH = 10
SEARCH_SHARE = 0.9
"""Of the time that is left. A search times its worst case afterwards."""
NO_TIME = "--time-limit left no time"


class CheckRun(GateRun):
    def __init__(
        self,
        context: Context,
        selection: Selection,
        command: Sequence[str],
        seconds: float,
        varied: Varied,
    ) -> None:
        check_varied(context, varied, selection.plans)
        super().__init__(context, replace(selection, command=shlex.join(command), varied=varied))
        self._words = list(command)
        if (series := self.record.series) and series.base and not context.options.base:
            # The reader's HEAD is another commit.
            self._words.append(f"--base={series.base[:10]}")
        self.record.command = shlex.join(self._words)
        self.scheduler = self._limit = TimeLimit(seconds, self.clock)

    def decided(
        self, tasks: Sequence[T], scheduler: Scheduler, watch: Callable[[], None] = lambda: None
    ) -> Generator[T, None, None]:
        """Timed gates of changed code go first, and of those one of each family before a second."""
        seen = Counter[tuple[bool, str]]()

        def rank(task: T) -> tuple[bool, int]:
            if task.label.exact:
                return False, 0
            elsewhere = not runs_changed_code(self._cases[task.label.id], self._cases.values())
            seen[kind := (elsewhere, GateId.parse(task.label.name).family)] += 1
            return elsewhere, seen[kind]

        return super().decided(sorted(tasks, key=rank), scheduler, watch)

    def add(self, gate: GateRecord) -> None:
        if gate.rerun:
            gate.rerun = shlex.join([*self._words, f"--gate={gate.name}"])
        super().add(gate)

    def search(self, show: Callable[[str], None]) -> None:
        """With the time that is left. `show` is told what it is doing."""
        record = self.record
        if late := sum(gate.message == NO_TIME for gate in record.gates):
            record.left_out[counted(late, "timed gate")] = NO_TIME
        try:
            search = self._search()
        except PgaioError as error:
            record.left_out["the search"] = str(error)
            return
        experiment, told = search.experiment, set[str]()

        def keep() -> None:
            self.record.worst_case = search.search
            for gate in (gate for gate in search.record.gates if gate.kind == SEARCH):
                self.add(gate)

        def watch() -> None:
            for found in experiment.findings:
                if found.kind in ("crash", "rows", "loss") and not found.causes & told:
                    told.update(found.causes)
                    keep()
                    self.context.say(f"fail: {SEARCH}: {found.case}: {found.text}")
            show(f"{experiment.doing}, after {counted(experiment.cases, 'case')}")

        try:
            search.measure(watch)
            watch()
        finally:
            keep()

    def _search(self) -> SearchRun:
        reference, seconds = self._reference, SEARCH_SHARE * self._limit.remaining
        if self._options.exact or self._options.gate:
            raise PgaioError("only some gates were asked for")
        if not reference or reference.info.major < OLDEST_SUBJECT:
            raise PgaioError(f"it needs two builds of PostgreSQL {OLDEST_SUBJECT} or newer")
        if seconds < SHORTEST_SEARCH:
            raise PgaioError(NO_TIME)
        seed, command = secrets.randbelow(10**6), self.record.command
        return SearchRun(
            self.context, command, reference, seed=seed, seconds=seconds, coverage=self._coverage
        )

    def _admit(self, case: GateCase) -> GateCase:
        kind = KINDS[case.plan.kind]
        case = super()._admit(case)
        if not (kind.exact or self._limit.has_room_for(kind.seconds(case.plan, 2))):
            raise NothingToCompare(NO_TIME)
        return case
