"""The probes that read the events of our hooks: locks, writes, flushes and advice."""

import re
from itertools import dropwhile, pairwise
from typing import ClassVar

from ...record.counts import Counts
from ...record.measures import Metric
from ...system.errors import Unavailable
from .bindings import LOCKING, LOCKING_BUFFERS
from .events import CallgrindProbe, Recording, add_costs
from .reader import Costs

FEWEST_WRITES = 32
"""The mean size of fewer writes says nothing."""
UNSEEN_LOCKS = 64
"""So many may be released in a count that were taken before it."""
# These only pass a request on. A failure names the function that made it.
_PASSING_ON = re.compile(
    r"pgaio_hook|count_write|LWLock\w*Acquire|(Conditional)?LockBuffer|BufferLock|pwrite"
    r"|f(data)?sync|sync_file_range|posix_fadvise|pg_(pwrite|f(data)?sync|flush_data)"
    r"|File[A-Z]|md[a-z]|smgr"
)


class _Hooked(CallgrindProbe):
    events: ClassVar[dict[str, str]]
    """By measure, the event's name in pgaio_hooks.c."""

    def add(self, recording: Recording, counts: Counts) -> None:
        for measure, event in self.events.items():
            costs = Costs()
            for chain, times in recording.graph.hooked[event].items():
                callers = list(dropwhile(_PASSING_ON.match, chain)) or chain[-1:]
                costs.own[callers[0]] += times
                for callee, caller in pairwise(callers):
                    costs.calls[caller, callee] += times
            add_costs(counts, measure, costs)


class Locks(_Hooked):
    events: ClassVar = {
        Metric.LOCKS: "lock",
        Metric.EXCLUSIVE_LOCKS: "exclusive_lock",
        Metric.BUSIEST_LOCK: "busiest_lock",
    }
    measures = tuple(events)

    def add(self, recording: Recording, counts: Counts) -> None:
        """A hook that did not bind would count nothing, and pass for a gain."""
        if missing := sorted({*LOCKING, *LOCKING_BUFFERS}.intersection(recording.unbound)):
            raise Unavailable(f"this build has no function {' or '.join(missing)}")
        graph = recording.graph
        released = sum(n for (_, callee), n in graph.times.items() if callee == "LWLockRelease")
        if released > 2 * graph.hooked["lock"].total() + UNSEEN_LOCKS:
            raise Unavailable("this build takes locks without a call of LWLockAcquire")
        super().add(recording, counts)


class FileWrites(_Hooked):
    events: ClassVar = {
        Metric.DATA_WRITES: "data_write",
        Metric.BLOCKS_WRITTEN: "data_block",
        Metric.UNORDERED_WRITES: "unordered_write",
        Metric.WAL_WRITES: "wal_write",
        Metric.FLUSHES: "flush",
        Metric.WRITEBACKS: "writeback",
    }
    measures = (*events, Metric.WRITE_SIZE)

    def add(self, recording: Recording, counts: Counts) -> None:
        super().add(recording, counts)
        if (writes := counts.totals[Metric.DATA_WRITES]) >= FEWEST_WRITES:
            size = 8192 * counts.totals[Metric.BLOCKS_WRITTEN] / writes
            counts.totals[str(Metric.WRITE_SIZE)] = round(size)


class Prefetches(_Hooked):
    events: ClassVar = {Metric.PREFETCHED_TWICE: "repeated_prefetch"}
    measures = tuple(events)
