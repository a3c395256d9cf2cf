"""Counting a case on both builds at once, on warm servers that start when first needed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from ..builds.build import Build
from ..hosts.host import Variant
from ..hosts.local_host import LocalHost
from ..patch.changes import Place
from ..patch.coverage import Costs, Coverage
from ..probes.callgrind.valgrind import Valgrind, find_valgrind
from ..probes.counting import WarmServer
from ..record.counts import Counts
from ..record.gate import REFERENCE, SUBJECT
from ..record.measures import Metric
from ..servers import buffers
from ..system.errors import PgaioError, Unavailable
from ..workloads.steps import SqlSteps
from . import sql
from .case import Case, ServerKind

NAME = "search"
_FLUSH = "SELECT pg_stat_force_next_flush()"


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


class _SearchValgrind(Valgrind):
    def command(self, folder: Path) -> list[str]:
        """The counts of a case's preparation are dropped, since they take long to write out.

        In our own session, Ctrl-C would end the server too, which would pass for a crash.
        """
        return ["setsid", *super().command(folder), "--zero-before=pg_stat_reset_shared"]


def variants(case: Case, steps: SqlSteps, subject: Build, reference: Build) -> list[Variant]:
    return [
        Variant(name, build.info.name or name, build, sql.setup_of(case), steps, NAME)
        for name, build in ((SUBJECT, subject), (REFERENCE, reference))
    ]


class CaseCounting:
    """Cases of different kinds of server may be counted at the same time."""

    def __init__(self, host: LocalHost, builds: Sequence[Build], coverage: Coverage) -> None:
        """`builds` are the subject and the reference."""
        self._host = host
        self._builds = builds
        found = find_valgrind(host.resources.cache, host.resources.workspace)
        self._valgrind = _SearchValgrind(**vars(found))
        self._coverage = coverage
        self._servers: dict[tuple[ServerKind, str], tuple[WarmServer, ExitStack]] = {}

    def count(self, case: Case) -> tuple[Outcome, Outcome]:
        """The subject's and the reference's. A server that cannot start raises."""
        sides = variants(case, sql.counted(case), *self._builds)
        with ThreadPoolExecutor(2) as pool:
            ours, theirs = pool.map(lambda variant: self._count(case, variant), sides)
        if isinstance(ours, PgaioError) or isinstance(theirs, PgaioError):
            self._recover(case.server)
        return ours, theirs

    def close(self) -> None:
        for key in list(self._servers):
            self._servers.pop(key)[1].close()

    def _count(self, case: Case, variant: Variant) -> Outcome:
        if (key := (case.server, variant.name)) not in self._servers:
            stack = ExitStack()
            warm = stack.enter_context(WarmServer(self._host, variant, self._valgrind))
            self._servers[key] = warm, stack
        try:
            return self._observe(case, self._servers[key][0], variant.name == SUBJECT)
        except Unavailable:
            raise
        except PgaioError as error:
            return error

    def _observe(self, case: Case, warm: WarmServer, is_subject: bool) -> Observation:
        steps, server = sql.counted(case), warm.server
        # Planning once loads the catalogs, which would dilute a small statement.
        planning = [f"EXPLAIN {steps.explain}"] if steps.explain else []
        before = (*steps.before, *planning, _FLUSH, "SELECT pg_stat_reset_shared('io')")
        result = warm.count(replace(steps, before=before))
        counts, answer = result.counts, str(result.answer)
        with server.watched():
            server.sql(_FLUSH)
            reads = server.sql("SELECT sum(reads) FROM pg_stat_io WHERE object <> 'wal'")[0][0]
            counts.totals[Metric.READS] = int(reads)
            if case.small_buffers and not case.writes:  # With many, this takes too long.
                counts.totals[Metric.BUFFERS_TAKEN] = buffers.taken(server, steps.tables())
            plan = steps.plan(server)
            if case.writes:
                server.sql("RESET ALL")
                answer += repr(server.sql(sql.contents(steps).encode()))
        changed_code: Costs = {}
        if is_subject:
            changed_code = self._coverage.costs_in(result.files.values(), counts)
            self._coverage.add(changed_code)
        ran, places = counts.parts[Metric.INSTRUCTIONS], self._coverage.changes.places
        entered = {place._replace(line=0) for place in places if place.function in ran}
        return Observation(counts, answer, plan, changed_code, frozenset({*changed_code, *entered}))

    def _recover(self, kind: ServerKind) -> None:
        """If one server has died both start anew, since what ran before moves a count a little."""
        keys = [(kind, name) for name in (SUBJECT, REFERENCE)]
        with suppress(psycopg.Error):
            for key in keys:
                self._servers[key][0].server.sql("ROLLBACK")
            return
        for key in keys:
            self._servers.pop(key)[1].close()
