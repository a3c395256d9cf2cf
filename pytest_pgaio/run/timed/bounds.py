"""Which bounds a timed gate is held to."""

from collections.abc import Iterator

from ...record.entry import Timing
from ...record.gate import CONTROL, REFERENCE, Estimate
from ...record.measures import MEASURES, STORED_BOUND, Metric
from ..case import GateCase
from .trial import Limit

ELSEWHERE_BOUND = 2
UNCHANGED_BOUND = 1.25
"""It is enough to clear this against the reference where the exact counts are the same."""


def timing_of(case: GateCase) -> Timing | None:
    return case.stored.testbeds.get(case.testbed) if case.stored else None


def ratios_of(case: GateCase) -> dict[str, Estimate]:
    """By testbed."""
    testbeds = case.stored.testbeds if case.stored else {}
    return {name: timing.ratio for name, timing in testbeds.items() if timing.ratio}


def uses_stored_ratio(case: GateCase) -> bool:
    """Not beside a reference build: a faster `sync` must not turn `worker` red."""
    return case.plan.has_control and not case.terms.recording and not case.reference


def limits(case: GateCase) -> Iterator[Limit]:
    terms, timing = case.terms, timing_of(case)
    margin = terms.stored_bound or STORED_BOUND
    if case.plan.has_control:
        fixed = terms.bound or case.plan.at_most
        if fixed:
            yield Limit("fixed", CONTROL, fixed, bool(terms.bound) or case.plan.enforce)
        # The top of the stored interval allows for the stored value's own uncertainty.
        top = timing.ratio.high if timing and timing.ratio else None
        if top:
            yield Limit("stored", CONTROL, margin * top, uses_stored_ratio(case))
        elif not fixed:
            yield Limit("stored", CONTROL, None)
        if uses_stored_ratio(case) and not top and (ratios := ratios_of(case)):
            worst = max(ratio.value for ratio in ratios.values())
            yield Limit("elsewhere", CONTROL, max(ELSEWHERE_BOUND, margin) * worst)
    if case.reference:
        yield from _against_reference(case)
    if terms.absolute and not terms.recording and timing and timing.cost.high:
        cost = timing.cost.value
        yield Limit("time", None, margin * timing.cost.high / cost, stored_cost=cost)


def _against_reference(case: GateCase) -> Iterator[Limit]:
    moved = case.terms.build_bound
    # A bound that the user has set is meant as it stands.
    enough = UNCHANGED_BOUND if case.terms.counts_unchanged and not moved else None
    yield Limit("build", REFERENCE, moved or MEASURES[Metric.TIME].bound, enough=enough)
    for row in MEASURES.values():
        if row.judged and not row.exact and row.name != Metric.TIME and _has_many_clients(case):
            yield Limit("build", REFERENCE, max(row.bound, moved or 0), measure=str(row.name))


def _has_many_clients(case: GateCase) -> bool:
    return bool(case.plan.workload.parameters().get("clients", 1) > 1)
