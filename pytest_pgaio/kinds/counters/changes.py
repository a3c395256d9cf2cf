"""What a change in the I/O counters means."""

from collections.abc import Mapping

from ...record.sample import Metric
from ...verdict import wording
from .rules import RULES


def meaning(name: str, before: float, after: float) -> str:
    """A counter's change for the worse, as a sentence."""
    return f"{RULES[name].meaning}: {wording.counter_change(name, before, after)}."


def io_change(ours: Mapping[str, float], theirs: Mapping[str, float], factor: float) -> str | None:
    """The first thing that is worse by `factor` or more, as a sentence."""

    both = ours.keys() & theirs.keys()
    size, share, threads = Metric.READ_SIZE, Metric.WORKER_SHARE, Metric.ASYNC_THREADS
    if size in both and ours[size] * factor < theirs[size]:
        return meaning(size, theirs[size], ours[size])
    if share in both and ours[share] < theirs[share] - 0.1:
        return meaning(share, theirs[share], ours[share])
    if Metric.READS in both and ours[Metric.READS] > theirs[Metric.READS] * factor:
        return meaning(Metric.READS, theirs[Metric.READS], ours[Metric.READS])
    if threads in both and (ours[threads] > 0) != (theirs[threads] > 0):
        who = "io_uring's kernel threads" if ours[threads] else "the backend, inline"
        change = wording.counter_change(threads, theirs[threads], ours[threads])
        return f"The reads are made by {who}: {change}."
    return None
