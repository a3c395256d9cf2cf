"""Which patch of a series moved a gate: the gate is counted again at each step."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..builds.build import Build
from ..builds.sides import Source
from ..builds.source import CompileError
from ..builds.trees import Tree
from ..hosts.local_host import LocalHost
from ..patch.coverage import Coverage
from ..patch.find import find_changes
from ..record.counts import Change
from ..record.gate import GateRecord
from ..record.measures import MEASURES, Metric
from ..record.patch import Step
from ..regress.assignment import make_states
from ..regress.tree import SqlTest
from .case import GateCase
from .context import Context
from .kinds import INSTRUCTIONS
from .recount import Recount, moved


def count_steps(
    context: Context, gates: Sequence[GateRecord], cases: Mapping[str, GateCase], recount: Recount
) -> list[str]:
    """Fills in each gate's `steps`, and returns notes for the run."""
    movers = {gate.id: gate for gate in gates if gate.id in cases and moved(gate)}
    source, before = context.source, context.reference
    if not (movers and source and source.series and before and before.tree):
        return []
    titles, notes, first = source.series.record.patches, list[str](), 1
    if len(titles) == 1 or before.tree.id != source.series.base.id:
        return []
    host = context.hosts.local
    with_states = {host.clusters.format_of(build) for build in (before, context.subject)}
    for number, after in _builds(source, source.series.steps, notes):
        changes = find_changes(context.cache, after, before)
        if not changes.same_code:
            context.say(f"counting what moved again, at patch {number} of {len(titles)}")
            at_step = partial(_at_step, after, before, coverage := Coverage(changes))
            step_cases = {key: at_step(cases[key], gate) for key, gate in movers.items()}
            if (disk_format := host.clusters.format_of(after)) not in with_states:
                with_states.add(disk_format)
                _make_states(host, step_cases.values())
            counted = recount(step_cases, f"patch-{number}")
            for gate, again in zip(movers.values(), counted.values(), strict=True):
                gate.steps += [
                    Step(first=first, last=number, title=titles[number - 1], change=change)
                    for change in step_changes(gate, again, coverage)
                ]
                if again.fault and again.verdict != "skipped":
                    gate.notes.append(f"it could not be counted at patch {number}")
        before, first = after, number + 1
    for gate in (gate for gate in movers.values() if not gate.steps):
        gate.notes.append("no single patch of the series moved it by much")
    return notes


def step_changes(gate: GateRecord, again: GateRecord, coverage: Coverage) -> list[Change]:
    """Which buffers a path gets can move it by 1%, so only code that it ran is blamed."""
    traced = again.kind == INSTRUCTIONS.name and coverage.changes.places
    if traced and again.name not in coverage.gates:
        return []
    measures = {change.measure for change in moved(gate)}
    return [change for change in moved(again) if change.measure in measures]


def _at_step(
    after: Build, before: Build, coverage: Coverage, case: GateCase, gate: GateRecord
) -> GateCase:
    """Of a test file, only the worst statement is counted, and with the other gates' bound."""
    case = replace(case, subject=after, reference=before, coverage=coverage)
    if not case.assignment:
        return case
    return replace(
        case,
        assignment=replace(case.assignment, only=gate.statements[0].line),
        terms=replace(case.terms, build_bound=MEASURES[Metric.INSTRUCTIONS].bound),
    )


def _make_states(host: LocalHost, cases: Collection[GateCase]) -> None:
    tests = [case.plan.workload for case in cases if isinstance(case.plan.workload, SqlTest)]
    if first := next((case for case in cases if case.assignment), None):
        assert first.assignment
        make_states(host, first.variants(timed=False)[0], first.assignment.player, tests)


def _builds(source: Source, steps: Sequence[Tree], notes: list[str]) -> Iterator[tuple[int, Build]]:
    """A patch that does not build by itself is counted with the next."""
    for number, tree in enumerate(steps, 1):
        try:
            yield number, source.build(tree).with_info(name=f"patch {number}")
        except CompileError:
            notes.append(f"the series does not build at {tree.title}")
