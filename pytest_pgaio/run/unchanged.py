"""What a run's exact gates say of the code that a timed gate runs."""

from collections.abc import Sequence

from ..record.gate import COUNTER, REFERENCE, GateRecord
from ..workloads.paths import CODE_PATHS
from .case import GateCase


def counts_unchanged(timed: GateCase, exact: Sequence[tuple[GateCase, GateRecord]]) -> bool:
    """Whether each of its code paths was counted on both builds, and no related count moved.

    Most paths are counted under one method, so it is enough that some path was under this one.
    """
    names = set(timed.plan.workload.code_paths())
    paths = [CODE_PATHS[name] for name in names]
    same_builds = [(case, gate) for case, gate in exact if _same_reference(case, timed)]
    counted = [case.plan for case, gate in same_builds if _is_same(gate) and gate.kind != COUNTER]
    related = [
        gate
        for case, gate in same_builds
        if case.plan.workload in paths or names & set(case.plan.workload.code_paths())
    ]
    return (
        bool(paths)
        and all(any(plan.workload == path for plan in counted) for path in paths)
        and any(plan.setup.method == timed.plan.setup.method for plan in counted)
        and all(_is_same(gate) for gate in related if gate.verdict != "skipped")
    )


def may_be_spared(timed: GateCase, exact: Sequence[tuple[GateCase, GateRecord]]) -> bool:
    """Whether its counts are the same. For a workload without code paths, all gates' must be."""
    terms = timed.terms
    if terms.bound or terms.build_bound or terms.recording or terms.absolute:
        return False
    if timed.plan.workload.code_paths():
        return counts_unchanged(timed, exact)
    compared = [gate for _, gate in exact if gate.counted and gate.counted.against == REFERENCE]
    return bool(compared) and all(map(_is_same, compared))


def _same_reference(one: GateCase, other: GateCase) -> bool:
    digests = {case.reference.info.digest if case.reference else None for case in (one, other)}
    return len(digests) == 1 and None not in digests


def _is_same(gate: GateRecord) -> bool:
    counted = gate.counted
    if gate.verdict != "pass" or not counted or counted.against != REFERENCE:
        return False
    moved = (change.reported or change.outcome == "inconclusive" for change in counted.changes)
    return not gate.blocking_gaps and not any(moved)
