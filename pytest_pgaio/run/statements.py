"""The gate for one of PostgreSQL's test files, which counts it statement by statement."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..patch.changes import Place
from ..patch.coverage import Costs
from ..probes.callgrind.reader import LineCost
from ..record.gate import REFERENCE, SUBJECT, Evidence, Finding
from ..regress import choosing
from ..regress.counting import COUNTED_ENV, count_statements
from ..regress.reach import run_by_row
from ..regress.statement import Statement
from ..regress.study import plans, study
from ..regress.tree import SqlTest
from ..system.errors import BuildFault, NothingToCompare, PgaioError, Unavailable
from ..verdict import statements as judge
from .case import GateCase
from .experiment import Experiment
from .scheduler import Standing
from .statement_evidence import Outcomes

ALWAYS_GRAPHED = 2
"""Of those that run changed code most often, to see what the changed functions cost."""
MOST_GRAPHED = 3
MOST_PASSES = 5


class StatementsExperiment(Experiment):
    """Its first round is native. Each further one is a pass under callgrind on both builds."""

    def __init__(self, case: GateCase) -> None:
        test = case.plan.workload
        if not (case.assignment and case.reference and case.counter and case.coverage):
            raise NothingToCompare("PostgreSQL's tests are counted only against a reference build")
        assert isinstance(test, SqlTest)
        sides = [replace(variant, env=COUNTED_ENV) for variant in case.variants(timed=False)]
        super().__init__(case.host, sides, case.answers)
        self._name, self._test, self._sides = case.name, test, sides
        self._assignment = case.assignment
        self._counter, self._coverage = case.counter, case.coverage
        self._bound = case.terms.build_bound
        self._found = Outcomes(test, case.assignment, judge.measures(self._bound))
        self._next: list[Statement] = []
        """The statements whose call graphs the next pass takes."""
        self._costs: dict[Statement, Costs] = {}
        self._fault = ""

    def standing(self) -> Standing | None:
        return Standing(self.rounds, owed=True) if self._next or not self.rounds else None

    def step(self) -> None:
        started = time.monotonic()
        if self.rounds:
            self._count()
        elif not self._assignment.crash:
            self._study()
        self.first.append(SUBJECT)
        self.sampling_seconds += time.monotonic() - started

    def evidence(self) -> Evidence:
        if crash := self._assignment.crash:
            found = Evidence(findings=[Finding(basis="build", outcome="fail", text=crash)])
        else:
            found = self._found.evidence(self._coverage.changes, self._costs)
        fault = [Finding(basis="build", outcome="inconclusive", text=self._fault)]
        findings = found.findings + fault if self._fault else found.findings
        return found.model_copy(
            update={"sides": self.sides, "first": self.first, "findings": findings}
        )

    def _study(self) -> None:
        assignment, found, host = self._assignment, self._found, self._counter.host
        changed = self._coverage.changes.addresses
        found.statements = study(host, assignment.player, self._sides, self._test, changed)
        reaching = [s for s in found.statements if s.hits and assignment.only in (None, s.line)]
        if not reaching:
            raise NothingToCompare(f"no statement of {self._test.path} runs changed code")
        self._count_as_run([statement for statement in found.statements if statement.new])
        if assignment.only:
            found.chosen = [statement for statement in reaching if not statement.new]
        else:
            found.chosen = choosing.choose_statements(
                found.statements, assignment.lines, assignment.seconds
            )
        if not found.chosen and not any(s.new and s.hits for s in found.statements):
            raise NothingToCompare(f"the statements of {self._test.path} would take too long")
        busiest = sorted(found.chosen, key=lambda s: (-sum(s.hits.values()), choosing.cost(s)))
        self._next = busiest[:ALWAYS_GRAPHED]

    def _count(self) -> None:
        found, first = self._found, self.rounds == 1
        # Each pass runs the same statements up to its last, so each finds the same caches.
        last = max(map(found.chosen.index, found.chosen if first else self._next))
        wanted = found.chosen[: last + 1]
        action = partial(
            count_statements,
            self._assignment.player,
            self._test,
            found.statements,
            wanted,
            self._next,
        )
        passes = [self._counter.on_own_server(side, action) for side in self._sides]
        for fault in [future.exception() for future in passes]:
            if isinstance(fault, PgaioError) and not isinstance(fault, Unavailable | BuildFault):
                self._fault, self._next = f"it ran natively, and not under callgrind: {fault}", []
                return
        ours, theirs = (future.result() for future in passes)
        for statement in wanted:
            if statement not in ours or statement not in theirs:
                found.tallies.pop(statement, None)
            elif first or statement in found.tallies:
                (new, graph), (old, old_graph) = ours[statement], theirs[statement]
                tally = found.tallies.setdefault(statement, judge.Tally(found.rows))
                tally.totals.add(old, new)
                if graph and old_graph:
                    tally.graphs.add(old_graph.counts, graph.counts)
                    self._costs[statement] = self._coverage.costs_in(
                        graph.files.values(), graph.counts
                    )
                    self.sides[SUBJECT].settings = graph.settings
                    self.sides[REFERENCE].settings = old_graph.settings
                    self._keep_files(statement, graph.files, old_graph.files)
        by_row = run_by_row(self._coverage.changes)
        if first:
            self._count_as_run(found.chosen)
            if by_row and not found.suspects():
                found.narrow(judge.measures_if_traced(self._bound))
            self._find_plans()
            found.widen(judge.measures(self._bound, meant=True))
        found.trace(by_row)
        self._next = self._unsettled() if self.rounds < MOST_PASSES else []

    def _unsettled(self) -> list[Statement]:
        """The worst suspects until one has failed, and the best gain until it has repeated."""
        found = self._found
        if any(tally.failed for tally in found.tallies.values()):
            return []
        gains = [s for s in found.gains()[:1] if len(found.tallies[s].totals) < 2]
        return [*found.suspects()[:MOST_GRAPHED], *gains]

    def _find_plans(self) -> None:
        found, player = self._found, self._assignment.player
        moved = [s for s in (*found.suspects(), *found.gains()) if s.has_a_plan]
        for side in self._sides if moved else ():
            found.plans.append(
                plans(self._counter.host, player, side, self._test, found.statements, moved)
            )

    def _count_as_run(self, statements: Sequence[Statement]) -> None:
        """A line cost at least one instruction each time that its trap was hit."""
        costs = Counter[Place]()
        for statement in statements:
            costs.update(statement.hits)
            costs |= Counter({p: cost.own for p, cost in self._costs.get(statement, {}).items()})
        self._coverage.add({place: LineCost(own) for place, own in costs.items()}, self._name)

    def _keep_files(self, statement: Statement, *files: dict[str, str]) -> None:
        for side, own in zip(self._sides, files, strict=True):
            name = f"{side.name}-line-{statement.line}"
            self.host.resources.logs.keep_callgrind_files(self._name, name, own)
