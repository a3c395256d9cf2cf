"""The table of measures. Gates, baselines, acceptances, histories and reports all go by it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

STORED_BOUND = 1.25
"""On a ratio of times, against the same ratio from another day."""


class Metric(StrEnum):
    """The names that the code itself reads. Stored files hold the values."""

    TIME = "time"
    INSTRUCTIONS = "instructions"
    SYSTEM_CALLS = "system calls"
    ATOMICS = "atomic operations"
    LOCKS = "lock acquisitions"
    EXCLUSIVE_LOCKS = "exclusive lock acquisitions"
    BUSIEST_LOCK = "acquisitions of the busiest lock"
    DATA_WRITES = "data writes"
    BLOCKS_WRITTEN = "blocks written"
    WRITE_SIZE = "bytes a write"
    UNORDERED_WRITES = "writes out of order"
    WAL_WRITES = "WAL writes"
    FLUSHES = "flushes"
    WRITEBACKS = "writeback calls"
    PREFETCHED_TWICE = "blocks prefetched twice"
    PEAK_MEMORY = "peak memory"
    MEMORY_GROWTH = "memory growth"
    SHORT_LIVED_PEAK = "peak memory of short-lived processes"
    SHORT_LIVED_GROWTH = "memory growth of short-lived processes"
    READS = "reads"
    BYTES_READ = "bytes read"
    READ_SIZE = "bytes a read"
    WORKER_SHARE = "worker share"
    BUFFERS_TAKEN = "buffers taken"
    DIRTY_BUFFERS = "buffers left dirty"
    AHEAD_AT_FIRST_ROW = "look-ahead at the first row"
    AHEAD_HALF_WAY = "look-ahead half-way"
    AHEAD_MIXED = "look-ahead through hits and misses"
    WRITES = "writes"
    EXTENDS = "extends"
    WAL_BYTES = "WAL bytes"
    WAL_RECORDS = "WAL records"
    SIZE_ON_DISK = "size on disk"
    TEMPORARY_BYTES = "temporary files"
    WORKERS_ADDED = "I/O workers added"
    ASYNC_THREADS = "async threads"
    LATENCY_MEAN = "latency mean, ms"
    LATENCY_DEVIATION = "latency deviation, ms"
    LATENCY_P50 = "latency p50, ms"
    LATENCY_P99 = "latency p99, ms"


@dataclass(frozen=True)
class Measure:
    name: str
    meaning: str = ""
    """What a change for the worse says about the server."""
    relative: float = 0.05
    absolute: float = 0.05
    """The tolerance is the larger of these two."""
    more_is_worse: bool = True
    unit: Literal["count", "bytes", "share", "milliseconds"] = "count"
    judged: bool = True
    exact: bool = True
    """False for a time, which is judged only as a ratio of interleaved samples."""
    noise: float = 0.25
    """The share of the tolerance within which two runs count as the same."""
    reported: float = 1
    """The share of the tolerance from which a change is reported, and a gain called one."""
    raced: bool = False
    """Whether timing can move it, on a server that adapts to waits or to a busy lock."""
    shows_work: bool = True
    """False if it is above 0 even where a workload does nothing."""
    put_off_as: str = ""
    """A fall is no gain if this other measure rose."""

    @property
    def label(self) -> str:
        return self.name.removesuffix(", ms")

    @property
    def bound(self) -> float:
        return 1 + self.relative

    def with_bound(self, bound: float) -> "Measure":
        return replace(self, relative=round(bound - 1, 9))

    def tolerance(self, before: float) -> float:
        return max(self.relative * before, self.absolute)

    def loss(self, before: float, after: float) -> float:
        """How much worse `after` is, in tolerances."""
        growth = (after - before) / self.tolerance(before)
        return round(growth if self.more_is_worse else -growth, 9)

    def is_worse(self, before: float, after: float) -> bool:
        return self.judged and self.loss(before, after) > 1

    def repeats(self, low: float, high: float) -> bool:
        return high - low <= self.noise * self.tolerance(low)

    def times_worse(self, before: float, after: float) -> float:
        """What an acceptance is held against. It stays finite where a count was or became 0."""
        larger, smaller = (after, before) if self.more_is_worse else (before, after)
        return larger / (smaller or self.absolute)


def _look_ahead(name: str, meaning: str) -> Measure:
    return Measure(name, meaning, 0.1, 2, more_is_worse=False, raced=True)


def _memory(name: str, meaning: str, absolute: int) -> Measure:
    """Timing decides which I/O workers get work, and so memory."""
    return Measure(
        name, meaning, 0.1, absolute, unit="bytes", noise=1, raced=True, shows_work=False
    )


def _size(name: str, meaning: str) -> Measure:
    return Measure(name, meaning, 0.05, 2**16, unit="bytes", noise=0.5, shows_work=False)


def _writing(name: str, meaning: str, relative: float = 0.05, absolute: float = 8) -> Measure:
    return Measure(name, meaning, relative, absolute, noise=0.5, put_off_as=Metric.DIRTY_BUFFERS)


# Each tolerance lies above what moves its count without a fault, as the comments say.
_ROWS = (
    Measure(Metric.TIME, "It takes longer", 0.10, 1e-9, exact=False),
    Measure(Metric.LATENCY_MEAN, "", 0.10, 1e-9, unit="milliseconds", exact=False, judged=False),
    Measure(Metric.LATENCY_P50, "", 0.10, 1e-9, unit="milliseconds", exact=False, judged=False),
    Measure(Metric.LATENCY_P99, "Some clients stall", 1.0, 1e-9, unit="milliseconds", exact=False),
    # The server's statistics and its buffers.
    Measure(Metric.READS, "More is being read"),  # Catalogs add a few.
    Measure(
        Metric.READ_SIZE,
        "Reads are smaller, so fewer blocks are being combined",
        more_is_worse=False,
        unit="bytes",
    ),
    # A fall to synchronous reads takes it to 0.
    Measure(
        Metric.WORKER_SHARE,
        "Backends now read for themselves, not I/O workers",
        relative=0,
        absolute=0.1,
        more_is_worse=False,
        unit="share",
        noise=5,
        raced=True,
    ),
    Measure(
        Metric.BUFFERS_TAKEN, "It takes more of shared buffers, as when it leaves its ring", 0.1, 16
    ),
    # Look-ahead moves by one read, and a stream that waits doubles its distance.
    _look_ahead(Metric.AHEAD_HALF_WAY, "The stream looks less far ahead"),
    _look_ahead(Metric.AHEAD_MIXED, "The stream looks less far ahead through hits and misses"),
    Measure(
        Metric.AHEAD_AT_FIRST_ROW, "The stream reads further ahead for one row", 0.1, 4, raced=True
    ),
    # Catalog pages add a few writes and extends.
    Measure(Metric.WRITES, "More writes are made", absolute=8, put_off_as=Metric.DIRTY_BUFFERS),
    Measure(Metric.DIRTY_BUFFERS, absolute=8, judged=False, shows_work=False),
    Measure(Metric.EXTENDS, "Tables are extended more often", absolute=4),
    # Two full pages may differ, and catalogs are pruned now and then.
    Measure(
        Metric.WAL_BYTES, "More WAL is written", 0.02, 2 * 8192, unit="bytes", shows_work=False
    ),
    Measure(Metric.WAL_RECORDS, "More is logged", 0.02, 32, noise=0.5, shows_work=False),
    # Maps add a few pages, and tapes grow by blocks.
    _size(Metric.SIZE_ON_DISK, "Tables and indexes take more space, as when it is not reused"),
    _size(Metric.TEMPORARY_BYTES, "More is spilled to disk"),
    # It depends on where records fall.
    Measure(
        "blocks prefetched in recovery", "Replay waits for its reads", 0.1, 8, more_is_worse=False
    ),
    # New features take a little.
    Measure("shared memory", "More shared memory is allocated", 0.05, 2**16, unit="bytes"),
    # Memory contexts grow in doubling blocks. Stacks and first uses move a few pages.
    _memory(Metric.PEAK_MEMORY, "A process needs more memory", 2**19),
    _memory(Metric.MEMORY_GROWTH, "Memory grows with the work, as from a leak", 96 * 2**10),
    _memory(Metric.SHORT_LIVED_PEAK, "A parallel worker or recovery needs more memory", 2**19),
    _memory(Metric.SHORT_LIVED_GROWTH, "Their memory grows with the work, as from a leak", 2**17),
    # Under callgrind. Unrelated patches move instructions by under 0.5%, and signals add a few
    # system calls.
    Measure(Metric.INSTRUCTIONS, "", 0.02, 1, noise=0.1, reported=0.25),
    Measure(Metric.SYSTEM_CALLS, "", 0.05, 8, noise=0.5, put_off_as=Metric.DIRTY_BUFFERS),
    # One more atomic operation for each buffer hit is 17%. One more lock a page is also far over.
    Measure(Metric.ATOMICS, "More cache lines will bounce between cores", 0.05, 64, noise=0.5),
    Measure(Metric.LOCKS, "More locks are taken", 0.05, 32, noise=0.5),
    Measure(Metric.EXCLUSIVE_LOCKS, "More locks shut out other processes", 0.05, 32, noise=0.5),
    # Hashing decides which partition lock is busiest. Each process's busiest is added up.
    Measure(Metric.BUSIEST_LOCK, "One lock is taken more often", 0.1, 32, noise=0.5),
    # A page boundary can add a write.
    _writing(Metric.DATA_WRITES, "More writes are made to data files"),
    _writing(Metric.BLOCKS_WRITTEN, "More blocks are written"),
    Measure(
        Metric.WRITE_SIZE,
        "Writes are smaller, so fewer blocks are being combined",
        relative=0.1,
        more_is_worse=False,
        unit="bytes",
        put_off_as=Metric.DIRTY_BUFFERS,
    ),
    # Each change of file counts as one.
    _writing(Metric.UNORDERED_WRITES, "Fewer writes follow in file order", 0.1, 16),
    _writing(Metric.WAL_WRITES, "The WAL is written in more pieces"),
    # A new WAL segment adds a few.
    _writing(Metric.FLUSHES, "Files are flushed more often", absolute=4),
    # Their merging depends on which pages lie together.
    _writing(Metric.WRITEBACKS, "Writeback is asked for in more pieces", 0.1),
    # A block may be evicted between two uses.
    Measure(Metric.PREFETCHED_TWICE, "The kernel is given the same advice again", 0.1, 16),
)
MEASURES: dict[str, Measure] = {str(row.name): row for row in _ROWS}


ALLOCATOR = re.compile(
    r"(m|c|re)alloc|free|(_int_|tcache_|sysmalloc)\w*|unlink_chunk|malloc_consolidate|systrim"
)
"""glibc's. How long it searches for memory depends on all that the process has done before."""


def discounts(own: Mapping[str, int]) -> dict[str, int]:
    """The instructions that are left out of a count, given each function's own.

    A resource owner's hash mixes in addresses, so any patch changes how far its table is searched.
    That matters only where the searches are very long, as in COPY. Those count a fifth.
    """
    names = ("ResourceOwnerForget", "ResourceOwnerAddToHash", "ResourceOwnerEnlarge")
    return {name: (own[name] - 10**6) * 4 // 5 for name in names if own.get(name, 0) > 10**6}


def measure_of(name: str) -> Measure:
    """A record may hold a measure that this installation lacks. It is shown and not judged."""
    return MEASURES.get(name) or Measure(name, judged=False)
