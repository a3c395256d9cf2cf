"""The probes that read callgrind's own events: instructions, system calls, atomic operations."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from ...record.counts import Counts
from ...record.measures import ALLOCATOR, Metric, discounts
from ...system.errors import PgaioError
from ..base import add_figures
from .reader import ATOMICS, INSTRUCTIONS, SYSTEM_CALLS, CallGraph, Costs, Ends

# System calls that wait, and reads of the clock, which are system calls only under valgrind.
_NO_WORK = re.compile(
    r"epoll_|futex|sched_yield|sem_wait|clock_gettime|gettimeofday|^GetCurrentTimestamp$|^time(_syscall)?$"
)
ALLOCATOR_CALL = 60
"""The instructions that a call of malloc or free is charged, in place of those that it took."""


@dataclass
class Recording:
    """What one run under callgrind left behind."""

    files: Mapping[str, str] = field(default_factory=dict)
    graph: CallGraph = field(default_factory=CallGraph)
    unbound: Collection[str] = ()
    """The functions that we hook and this build does not have."""


class CallgrindProbe:
    """Takes some measures from a recording. `table.CALLGRIND_PROBES` lists them all."""

    measures: ClassVar[tuple[str, ...]]

    def add(self, recording: Recording, counts: Counts) -> None:
        raise NotImplementedError


class Instructions(CallgrindProbe):
    measures = (Metric.INSTRUCTIONS,)

    def add(self, recording: Recording, counts: Counts) -> None:
        costs = recording.graph.events[INSTRUCTIONS]
        if not costs.own.total():
            raise PgaioError(
                "callgrind counted no instructions; the workload did not use the server"
            )
        charged = costs.own - Counter(discounts(costs.own))
        _charge_allocator_by_call(charged, recording.graph.times)
        add_costs(counts, Metric.INSTRUCTIONS, Costs(charged, costs.calls))
        counts.calls = _by_call({ends: recording.graph.times[ends] for ends in +costs.calls})


class SystemCalls(CallgrindProbe):
    """callgrind goes on counting system calls where it is told to count nothing.

    It even carries them over into a later file. The figures of the calls are free of both faults.
    """

    measures = (Metric.SYSTEM_CALLS,)

    def add(self, recording: Recording, counts: Counts) -> None:
        made, executed = (recording.graph.events[event] for event in (SYSTEM_CALLS, INSTRUCTIONS))
        working = Costs()
        asked_for = Counter[str]()
        for (caller, callee), number in made.calls.items():
            working.calls[caller, callee] = number if executed.calls[caller, callee] else 0
            asked_for[callee] += working.calls[caller, callee]
        for (caller, _), number in made.calls.items():
            if caller in asked_for:
                asked_for[caller] -= number
        for name in asked_for:
            asked_for[name] -= recording.graph.hooks_system_calls[name]
        for name, number in made.own.items():
            if executed.own[name] and not _NO_WORK.search(name):
                working.own[name] = min(number, asked_for.get(name, number))
        add_costs(counts, Metric.SYSTEM_CALLS, working)


class Atomics(CallgrindProbe):
    measures = (Metric.ATOMICS,)

    def add(self, recording: Recording, counts: Counts) -> None:
        add_costs(counts, Metric.ATOMICS, recording.graph.events[ATOMICS])


def _charge_allocator_by_call(own: Counter[str], times: Mapping[Ends, int]) -> None:
    for name in list(filter(ALLOCATOR.fullmatch, own)):
        del own[name]
    for (caller, callee), number in times.items():
        if ALLOCATOR.fullmatch(callee) and not ALLOCATOR.fullmatch(caller):
            own[callee] += ALLOCATOR_CALL * number


def add_costs(counts: Counts, measure: str, costs: Costs) -> None:
    add_figures(counts, {measure: +costs.own})
    counts.within[str(measure)] = _by_call(+costs.calls)


def _by_call(table: Mapping[Ends, int]) -> dict[str, int]:
    return {" ".join(ends): figure for ends, figure in table.items()}
