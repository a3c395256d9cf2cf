"""What the gate for one of PostgreSQL's test files has found, as evidence."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..patch.changes import Changes
from ..patch.coverage import Costs, name_line
from ..record.counts import Change, Counted, Counts
from ..record.gate import REFERENCE, CountedStatement, Evidence, Finding
from ..record.measures import Metric
from ..regress.assignment import Assignment
from ..regress.statement import Statement
from ..regress.tree import SqlTest
from ..verdict import counts as judge
from ..verdict import wording
from ..verdict.statements import Pairs, Rows, Tally, grown_functions, traced_to

MOST_NAMED = 3
MOST_NARROWED = 3


@dataclass
class Outcomes:
    test: SqlTest
    assignment: Assignment
    rows: Rows
    statements: list[Statement] = field(default_factory=list)
    chosen: list[Statement] = field(default_factory=list)
    tallies: dict[Statement, Tally] = field(default_factory=dict)
    """Of those that always gave the answer that they gave natively."""
    plans: list[dict[Statement, str]] = field(default_factory=list)
    """On the build under test and on the reference, of statements whose counts moved."""
    meant: dict[Statement, str] = field(default_factory=dict)
    """Those that were over the usual bound and are held to a wider one, and why."""
    narrowed: dict[Statement, str] = field(default_factory=dict)
    """Those that are held to a narrower bound, and why once their call graphs have said it."""

    def narrow(self, rows: Rows) -> None:
        """The queries that grew most become suspects, until `trace` has seen their graphs."""
        losses = {
            statement: replace(tally.totals, rows=rows).loss(Metric.INSTRUCTIONS)
            for statement, tally in self.tallies.items()
            if statement.has_a_plan and self.assignment.added.isdisjoint(statement.lines)
        }
        over = sorted((s for s in losses if losses[s] > 1), key=lambda s: -losses[s])
        for statement in over[:MOST_NARROWED]:
            self.narrowed[statement] = ""
            self.tallies[statement].hold_to(rows)

    def trace(self, functions: Collection[str]) -> None:
        """A narrower bound stays only where these functions account for the growth."""
        for statement in list(self.narrowed):
            if not (tally := self.tallies.get(statement)) or not (graphs := tally.graphs):
                continue
            if found := traced_to(graphs.old[-1], graphs.new[-1], functions):
                self.narrowed[statement] = _costs_more(*found)
            else:
                del self.narrowed[statement]
                tally.hold_to(self.rows)

    def widen(self, rows: Rows) -> None:
        """A feature's own tests do more, and tiny tables cannot say which plan is better."""
        for statement in self.suspects():
            written = not self.assignment.added.isdisjoint(statement.lines)
            if written or _differ(*(plans.get(statement, "") for plans in self.plans)):
                why = "the patch wrote it" if written else "its plan changed"
                self.meant[statement] = f"{self._moved(statement)}, since {why}"
                self.tallies[statement].hold_to(rows)
                self.narrowed.pop(statement, None)

    def suspects(self) -> list[Statement]:
        """The worst first."""
        suspects = [statement for statement, tally in self.tallies.items() if tally.suspect]
        return sorted(suspects, key=lambda statement: -self.tallies[statement].totals.loss())

    def gains(self) -> list[Statement]:
        gains = [statement for statement, tally in self.tallies.items() if tally.gained]
        return sorted(gains, key=lambda s: self.tallies[s].totals.loss(Metric.INSTRUCTIONS))

    def evidence(self, changes: Changes, costs: Mapping[Statement, Costs]) -> Evidence:
        suspects = self.suspects()
        failed = [statement for statement in suspects if self.tallies[statement].failed]
        judged = {
            s: tally.totals
            for s, tally in self.tallies.items()
            if (tally.totals.repeated() and not tally.unlucky) or tally.suspect
        }
        evidence = Evidence(statements=list(self._recorded(failed, judged)))
        if failed:
            evidence.counted = self._explained(failed[0], costs[failed[0]])
            evidence.findings = self._failures(failed, evidence.counted)
            if why := self.narrowed.get(failed[0]):
                evidence.findings[0].text += f"; {why}"
        elif suspects:
            text = f"{self._moved(suspects[0])}, which was not counted often enough to be sure"
            evidence.findings = [
                Finding(basis="build", outcome="inconclusive", text=text, over_bound=True)
            ]
        else:
            evidence.counted = self._summed(judged) if judged else None
            evidence.findings = [Finding(basis="build", outcome="pass", text=self._passed(judged))]
        others = [statement for statement in suspects if statement not in failed[:1]]
        evidence.notes = [
            *self._more_over_the_bound(others if failed else others[1:]),
            *self._within_the_wider_bound(suspects),
            *self._best_gain(),
            *self._changed_plans(),
            *self._grown_functions(changes, suspects),
            *self._not_judged(judged),
        ]
        return evidence

    def _where(self, statement: Statement) -> str:
        return f"{self.test.path}:{statement.line}"

    def _change(self, statement: Statement, change: Change | None = None) -> str:
        """Such as `+31.7% instructions`. By default it is the statement's worst."""
        change = change or self.tallies[statement].totals.worst()
        return wording.before_and_after(change.measure, change.before, change.after)

    def _moved(self, statement: Statement, change: Change | None = None) -> str:
        return f"{self._change(statement, change)} in {self._where(statement)}, `{statement.shown}`"

    def _explained(self, statement: Statement, costs: Costs) -> Counted:
        graphs = self.tallies[statement].graphs
        counted = judge.counted(graphs.new, graphs.old, REFERENCE, graphs.rows)
        counted.changes = graphs.changes()
        name_line(counted.changes, costs, graphs.old[-1], graphs.new[-1])
        return counted

    def _failures(self, failed: list[Statement], worst: Counted) -> list[Finding]:
        """An acceptance must cover each measure's worst statement."""
        findings: list[Finding] = []
        for statement in failed:
            changes = (
                worst.changes
                if statement is failed[0]
                else self.tallies[statement].graphs.changes()
            )
            over = [
                finding
                for finding in judge.findings("build", [c for c in changes if c.outcome == "fail"])
                if not any(_covers(earlier, finding) for earlier in findings)
            ]
            if statement is failed[0]:
                over[0].text = f"{self._where(statement)}, `{statement.shown}`: {over[0].text}"
            else:
                said = {
                    c.measure: wording.before_and_after(c.measure, c.before, c.after)
                    for c in changes
                }
                for finding in over:
                    finding.text = f"{said[finding.measure]} at line {statement.line}"
            findings += over
        return findings

    def _summed(self, judged: Mapping[Statement, Pairs]) -> Counted:
        """For the table of gates. Nothing is said of it, since it has not repeated."""
        name, pairs = str(Metric.INSTRUCTIONS), judged.values()
        before = sum(each.old[0].totals[name] for each in pairs)
        after = sum(each.new[0].totals[name] for each in pairs)
        return Counted(
            subject=Counts(totals={name: after}),
            other=Counts(totals={name: before}),
            against=REFERENCE,
            bound=self.rows[name].bound,
            changes=[Change(measure=name, before=before, after=after, outcome="pass")],
        )

    def _passed(self, judged: Mapping[Statement, Pairs]) -> str:
        if not judged:
            return "none of its statements that run changed code could be judged"
        most = max(judged, key=lambda statement: judged[statement].loss(Metric.INSTRUCTIONS))
        change = judged[most].changes()[0]
        moved = wording.before_and_after(change.measure, change.before, change.after)
        return f"{_statements(len(judged))}, the worst with {moved} in {self._where(most)}"

    def _more_over_the_bound(self, others: list[Statement]) -> Iterator[str]:
        if others:
            named = [f"line {s.line} ({self._change(s)})" for s in others[:MOST_NAMED]]
            rest = [f"{len(others) - MOST_NAMED:,} more"] if others[MOST_NAMED:] else []
            yield f"also over the bound: {', '.join([*named, *rest])}"

    def _within_the_wider_bound(self, suspects: list[Statement]) -> Iterator[str]:
        if texts := [text for statement, text in self.meant.items() if statement not in suspects]:
            others = f"; and {len(texts) - 1:,} more" if texts[1:] else ""
            yield f"within a wider bound: {texts[0]}{others}"

    def _best_gain(self) -> Iterator[str]:
        if gains := [s for s in self.gains() if len(self.tallies[s].totals) > 1]:
            others = f", the most of {_statements(len(gains))} that fell" if gains[1:] else ""
            instructions, *_ = self.tallies[gains[0]].totals.changes()
            yield f"changed: {self._moved(gains[0], instructions)}{others}"

    def _changed_plans(self) -> Iterator[str]:
        """Of statements whose counts moved, and then of the file's own EXPLAINs."""
        ours, theirs = self.plans or ({}, {})
        plans = {s: (theirs.get(s, ""), ours.get(s, "")) for s in (*self.suspects(), *ours)}
        for statement in self.statements:
            if statement.new and statement.hits and statement.other_reply:
                plans[statement] = statement.other_reply.plan, statement.reply.plan
        for statement in [s for s in plans if _differ(*plans[s])][:MOST_NAMED]:
            old, new = (" ".join(plan.split()) for plan in plans[statement])
            yield f"the plan of {self._where(statement)} changed from `{old}` to `{new}`"

    def _grown_functions(self, changes: Changes, suspects: list[Statement]) -> Iterator[str]:
        functions = set(changes.functions)
        for statement, tally in self.tallies.items():
            if (graphs := tally.graphs) and statement not in suspects:
                for name, before, after in grown_functions(graphs.old[0], graphs.new[0], functions):
                    functions = functions - {name}
                    where = f"in {self._where(statement)}, which passes"
                    yield f"{_costs_more(name, before, after)} {where}; try it on more data"

    def _not_judged(self, judged: Mapping[Statement, Pairs]) -> Iterator[str]:
        reaching = [statement for statement in self.statements if statement.hits]
        new = [statement for statement in reaching if statement.new]
        causes = {
            "new behaviour": new,
            "depending on new behaviour or on chance": [s for s in self.chosen if s not in judged],
            "left out for time": [s for s in reaching if not s.new and s not in self.chosen],
        }
        parts = [
            f"{len(own):,} {cause} (as line {own[0].line})" for cause, own in causes.items() if own
        ]
        if parts:
            among = f"{_statements(len(reaching))} with changed code"
            yield f"not judged, of {among}: {', '.join(parts)}"

    def _recorded(
        self, failed: list[Statement], judged: Mapping[Statement, Pairs]
    ) -> Iterator[CountedStatement]:
        for statement in dict.fromkeys([*failed, *self.tallies]):
            tally = self.tallies[statement]
            change = tally.totals.changes()[0]
            passed = statement in judged and not tally.suspect
            yield CountedStatement(
                line=statement.line,
                text=statement.shown,
                before=change.before,
                after=change.after,
                outcome="fail" if statement in failed else "pass" if passed else None,
            )


def _covers(earlier: Finding, later: Finding) -> bool:
    return earlier.measure == later.measure and (earlier.times_worse or 0) >= (
        later.times_worse or 0
    )


def _costs_more(function: str, before: int, after: int) -> str:
    figures = f"{before:,} -> {after:,} instructions"
    return f"{function} costs {after / before:.1f} times what it did ({figures})"


def _statements(number: int) -> str:
    return "1 statement" if number == 1 else f"{number:,} statements"


def _differ(*plans: str) -> bool:
    """The figures of EXPLAIN ANALYZE differ from run to run."""
    return all(plans) and len({re.sub(r"[\d.]+", "", plan) for plan in plans}) > 1
