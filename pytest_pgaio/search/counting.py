"""A case's workload on both builds, and what the counter saw of it."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from ..builds.build import Build
from ..hosts.host import Variant
from ..patch.changes import Place
from ..patch.coverage import Costs, Coverage
from ..probes.base import CountResult, Mode
from ..probes.counter import Counter
from ..record.counts import Counts
from ..record.gate import REFERENCE, SUBJECT
from ..record.measures import Metric
from ..system.errors import BuildFault, PgaioError, Unavailable
from ..workloads.steps import SqlSteps
from . import sql
from .case import Case

NAME = "search"


@dataclass(frozen=True)
class Observation:
    """One run of a case on one build."""

    counts: Counts
    answer: str
    plan: str
    changed_code: Costs
    reached: frozenset[Place]
    """The changed lines that it ran, and the changed functions that it at least entered."""


Outcome = Observation | PgaioError


def variants(case: Case, steps: SqlSteps, subject: Build, reference: Build) -> list[Variant]:
    return [
        Variant(name, build.info.name or name, build, sql.setup_of(case), steps, NAME)
        for name, build in ((SUBJECT, subject), (REFERENCE, reference))
    ]


class CaseCounting:
    def __init__(self, counter: Counter, builds: Sequence[Build], coverage: Coverage) -> None:
        """`builds` are the subject and the reference."""
        counter.valgrind()
        self._counter = counter
        self._builds = builds
        self._coverage = coverage
        self._faults = 0

    def count(self, cases: Sequence[Case], *, again: bool = False) -> list[tuple[Outcome, Outcome]]:
        """The subject's and the reference's for each. A server that cannot start raises.

        What ran before moves a count a little. So counts that are to confirm another have their own
        servers, and when one side's has died, both get new ones.
        """
        submit = partial(
            self._counter.submit_anew, mode=Mode.CALLGRIND, group=2 * self._faults + again
        )
        pairs = [[*map(submit, variants(c, sql.counted(c), *self._builds))] for c in cases]
        seen = [(self._seen(ours, is_subject=True), self._seen(theirs)) for ours, theirs in pairs]
        self._faults += any(type(ours) is not type(theirs) for ours, theirs in seen)
        return seen

    def _seen(self, count: Future[CountResult], *, is_subject: bool = False) -> Outcome:
        try:
            result = count.result()
        except (Unavailable, BuildFault):
            raise
        except PgaioError as error:
            return error
        counts, changed_code = result.counts, {}
        if is_subject:
            changed_code = dict(self._coverage.costs_in(result.files.values(), counts))
            self._coverage.add(changed_code)
        ran, places = counts.parts[Metric.INSTRUCTIONS], self._coverage.changes.places
        entered = {place._replace(line=0) for place in places if place.function in ran}
        answer, reached = f"{result.answer}{result.left}", frozenset({*changed_code, *entered})
        return Observation(counts, answer, result.plan, changed_code, reached)
