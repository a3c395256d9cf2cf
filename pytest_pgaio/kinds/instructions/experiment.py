"""Counting a workload once on each build, and holding it to the reference or the stored counts."""

from ...record.counts import Change, Counted, Counts
from ...record.gate import REFERENCE, SUBJECT, Basis, Evidence, Finding
from ...run.experiment import Experiment
from ...run.scheduler import Standing
from ...servers.local_host import LocalHost
from ...system.errors import NothingToCompare
from ...verdict import counts as judge
from ..base import Case
from .counting import counter_of

STORED = "stored"


class InstructionExperiment(Experiment):
    def __init__(self, case: Case) -> None:
        if not isinstance(case.host, LocalHost):
            raise NothingToCompare("instructions can be counted only on a server that we start")
        super().__init__(case.host, case.variants(timed=False), case.answers)
        self._case = case
        self._counter = counter_of(case.host)
        self._counts: dict[str, Counts] = {}

    def standing(self) -> Standing | None:
        return None if self.rounds else Standing(owed=True)

    def step(self) -> None:
        for name, variant in self.variants.items():
            tally = self._counter.count(variant)
            self._answers.check(self.host, variant, tally.answer)
            self._counts[name] = tally.counts
            side = self.sides[name]
            side.settings, side.build = tally.settings, variant.build.info.digest
            self.host.resources.logs.keep_callgrind_files(variant.gate, name, tally.files)
        self.first.append(SUBJECT)

    def evidence(self) -> Evidence:
        case, ours = self._case, self._counts[SUBJECT]
        bound = case.terms.build_bound or judge.BOUND
        against, theirs = self._other_side()
        counted = judge.counted(ours, theirs, against, bound)
        counted.accepted = case.terms.accepted
        basis: Basis = "build" if against == REFERENCE else "exact"
        evidence = Evidence(sides=self.sides, first=self.first, counted=counted)
        if theirs and theirs.toolchain == ours.toolchain:
            evidence.findings = _findings(basis, counted)
            evidence.notes = [_note(c) for c in counted.changes if c.movers and c.outcome == "pass"]
            return evidence
        text = f"{ours.instructions:,} instructions, {ours.system_calls:,} system calls"
        evidence.findings = [Finding(basis=basis, outcome=None, text=text)]
        if theirs:
            evidence.gaps = [judge.toolchain_gap(theirs, ours, against)]
        elif not case.terms.recording:
            evidence.gaps = [case.no_baseline]
        return evidence

    def _other_side(self) -> tuple[str, Counts | None]:
        """The reference before what is stored, and the same toolchain before either."""
        sides = [(REFERENCE, self._counts[REFERENCE])] if REFERENCE in self._counts else []
        if self._case.stored and not self._case.terms.recording:
            sides += [(STORED, counts) for counts in self._case.stored.counts]
        toolchain = self._counts[SUBJECT].toolchain
        return min(sides, key=lambda side: side[1].toolchain != toolchain, default=("", None))


def _findings(basis: Basis, counted: Counted) -> list[Finding]:
    findings = []
    for change in counted.changes:
        text = judge.describe(change)
        if change.outcome == "inconclusive":
            text = f"the counts vary from run to run, and reach over the bound; at best {text}"
        # What passes is spoken of once, by the instructions.
        if change.outcome != "pass" or change.measure == "instructions":
            over = change.outcome != "pass"
            findings.append(
                Finding(
                    basis=basis, outcome=change.outcome, text=text, over_bound=over, acceptable=True
                )
            )
    return findings


def _note(change: Change) -> str:
    word = "improved" if change.after < change.before else "within its bound"
    return f"{word}: {judge.describe(change)}"
