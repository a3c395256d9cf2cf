"""One run of `pgaio search`: the search itself, and then the timing of its worst case."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from ..builds.build import Build
from ..hosts.host import Host
from ..patch.coverage import Coverage
from ..record.gate import REFERENCE, SUBJECT
from ..record.search import Found, Search
from ..run.comparison.precision import PrecisionExperiment
from ..run.context import Context
from ..run.experiment import Experiment
from ..run.run import Run
from ..run.scheduler import Scheduler
from ..run.task import Label, Task
from ..system.errors import PgaioError
from ..verdict.policy import Policy
from ..verdict.precision import ERROR
from . import sql
from .case import CHOICES, Case
from .counting import NAME, CaseCounting, variants
from .drawing import Drawing
from .experiment import SearchExperiment
from .result import CaseResult

PRECISION = 0.02
TIMING_SHARE = 0.15
"""Of the time limit."""


class SearchTask(Task):
    def __init__(self, label: Label, host: Host, experiment: Experiment) -> None:
        super().__init__(label, host, Policy())
        self._ready = experiment

    def start(self) -> Experiment:
        return self._ready


class SearchRun(Run):
    def __init__(
        self,
        context: Context,
        command: str,
        reference: Build,
        *,
        seed: int,
        seconds: float,
        coverage: Coverage | None = None,
    ) -> None:
        super().__init__(context, command, [reference])
        self.record.search = self.search = Search(seed=seed, time_limit=seconds, larger=sql.LARGER)
        self._builds = (context.subject, reference)
        self._coverage = coverage or Coverage(context.changes_since(reference))
        self._host = host = context.hosts.local
        if context.subject.info.digest == reference.info.digest:
            self.record.notes.append("both sides run the same build: their programs are identical")
        methods = self._methods()
        first = Case(method=methods[0])
        sides = variants(first, sql.counted(first), *self._builds)
        data = sides[0].workload.dataset()
        for build in self._builds:  # Generating the data is no part of the time limit.
            host.clusters.megabytes(build, data)
        counting = CaseCounting(self.counter, self._builds, self._coverage)
        drawing = Drawing(seed, context.cache.folder("hypothesis"), self._coverage.changes.places)
        self.experiment = SearchExperiment(host, sides, counting, drawing, methods, seconds)
        self.cases: dict[str, Case] = {}
        """Those of the findings, by name."""

    def measure(self, watch: Callable[[], None]) -> None:
        """After Ctrl-C, the record holds what had been found and counted again."""
        task = SearchTask(Label(NAME, NAME, NAME, exact=True), self._host, self.experiment)

        def keep_and_watch() -> None:
            if self.experiment.cases != self.search.cases:
                self._take_findings()
                self.add(task.so_far())
                self.save()
            watch()

        try:
            self._complete(task, math.inf, keep_and_watch)
        finally:
            self._take_findings()
            self.record.patch = self._coverage.patch()
        if worst := next((found for found in self.search.found if found.kind == "loss"), None):
            self.save()
            self.experiment.doing = "timing the worst case"
            self._time(worst, watch)

    def _take_findings(self) -> None:
        self.search.cases = self.experiment.cases
        self.search.found = self._named(self.experiment.findings)

    def _time(self, found: Found, watch: Callable[[], None]) -> None:
        case = self.cases[found.name]
        sides = variants(case, sql.timed(case), *self._builds)
        pairs = [(SUBJECT, REFERENCE)]
        timing = PrecisionExperiment(self._host, sides, pairs, precision=PRECISION, error=ERROR)
        try:
            task = SearchTask(Label(found.name, found.name, "comparison"), self._host, timing)
            self._complete(task, TIMING_SHARE * self.search.time_limit, watch)
        finally:
            found.time = next((check.ratio for check in timing.evidence().checks), None)

    def _complete(self, task: Task, seconds: float, watch: Callable[[], None]) -> None:
        try:
            for _ in self.decided([task], Scheduler(seconds, 1), watch):
                pass
        finally:
            self.add(task.finish())

    def _methods(self) -> list[str]:
        """Those that both builds can start. One whose own file was changed comes first."""
        options, methods = self.context.options, []
        for method in sorted(options.io_method or CHOICES["method"], key=CHOICES["method"].index):
            causes = (self._host.unavailable(build, method) for build in self._builds)
            if not (cause := next(filter(None, causes), None)):
                methods.append(method)
            elif options.io_method and not options.every_method:
                raise PgaioError(f"{method} is unavailable: {cause}")
            else:
                self.record.unavailable[method] = cause
        if not methods:
            raise PgaioError(f"no server starts: {next(iter(self.record.unavailable.values()))}")
        files = self._coverage.changes.files
        return sorted(methods, key=lambda m: not any(f.endswith(f"method_{m}.c") for f in files))

    def _named(self, results: Sequence[CaseResult]) -> list[Found]:
        numbers, found = Counter[str](), []
        for result in results:
            assert result.kind
            numbers[result.kind] += 1
            name = f"{result.kind}_{numbers[result.kind]}"
            self.cases[name] = result.case
            found.append(
                Found(
                    name=name,
                    kind=result.kind,
                    case=str(result.case),
                    text=result.text,
                    changes=list(result.changes),
                    detail=result.detail,
                    script=sql.script(result.case, sql.LARGER if result.changes else 1),
                )
            )
        return found
