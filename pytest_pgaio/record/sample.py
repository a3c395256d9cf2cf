"""One run of a workload, and the figures in it that the product itself reads."""

from enum import StrEnum
from typing import Annotated

from pydantic import FailFast, Field, PositiveFloat

from ..system.files import Model


class Metric(StrEnum):
    """Keys of `Sample.metrics` and of stored counters. Stored files hold the values."""

    READS = "reads"
    BYTES_READ = "bytes read"
    READ_SIZE = "bytes a read"
    WORKER_SHARE = "worker share"
    BUFFERS_TAKEN = "buffers taken"
    AHEAD_AT_FIRST_ROW = "look-ahead at the first row"
    AHEAD_HALF_WAY = "look-ahead half-way"
    AHEAD_MIXED = "look-ahead through hits and misses"
    WRITES = "writes"
    EXTENDS = "extends"
    WAL_BYTES = "WAL bytes"
    WORKERS_ADDED = "I/O workers added"
    ASYNC_THREADS = "async threads"
    LATENCY_MEAN = "latency mean, ms"
    LATENCY_DEVIATION = "latency deviation, ms"
    LATENCY_P99 = "latency p99, ms"


class Sample(Model):
    """One run of a workload."""

    cost: PositiveFloat
    """Seconds, or for a throughput the seconds per unit of work. Lower is better."""
    metrics: dict[str, float] = {}
    phases: dict[str, float] = {}
    """Parts of one run or one transaction, in seconds."""
    series: Annotated[list[float], FailFast()] = []
    """Throughput in each interval of `interval` seconds."""
    interval: float = 0
    answer: str | None = Field(default=None, exclude=True)
    """Must be the same under every method and build."""
    round: int = 0
    """Set by the experiment, from 1. Samples of one round are a pair."""
