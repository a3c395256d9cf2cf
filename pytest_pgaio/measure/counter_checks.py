"""Judging I/O counters, which repeat exactly where times do not."""

from collections.abc import Mapping, Sequence
from typing import Literal

from ..workloads.base import Sample
from .record import CounterCheck

RUNS = 3
READS_TOLERANCE = 0.05
SHARE_TOLERANCE = 0.1
READS, READ_SIZE, WORKER_SHARE = "reads", "bytes a read", "worker share"


def counters_of(metrics: Mapping[str, float]) -> dict[str, float]:
    found = {name: metrics[name] for name in (READS, WORKER_SHARE) if name in metrics}
    if metrics.get(READS):
        found[READ_SIZE] = metrics["bytes read"] / metrics[READS]
    return found


def steady(samples: Sequence[Sample]) -> dict[str, float]:
    """The counters that repeated: within 1%, or for the workers' share within 0.05."""
    runs = [counters_of(sample.metrics) for sample in samples]
    kept = {}
    for name in runs[0]:
        values = sorted(run.get(name, 0) for run in runs)
        if values[-1] - values[0] <= (0.05 if name == WORKER_SHARE else 0.01 * values[0]):
            kept[name] = round(values[len(values) // 2], 2 if name == WORKER_SHARE else 0)
    return kept


def compare(expected: Mapping[str, float], samples: Sequence[Sample]) -> list[CounterCheck]:
    seen, last = steady(samples), counters_of(samples[-1].metrics)
    checks = []
    for name in (name for name in (READS, READ_SIZE, WORKER_SHARE) if name in expected):
        if name in seen:
            outcome = _outcome(name, expected[name], seen[name])
            checks.append(
                CounterCheck(name=name, expected=expected[name], seen=seen[name], outcome=outcome)
            )
        elif name in last:
            checks.append(
                CounterCheck(
                    name=name, expected=expected[name], seen=last[name], outcome="unsteady"
                )
            )
    return checks


def _outcome(name: str, expected: float, seen: float) -> Literal["same", "better", "worse"]:
    if name == WORKER_SHARE:
        loss, tolerance = round(expected - seen, 6), SHARE_TOLERANCE
    else:
        growth = round(seen / max(expected, 1) - 1, 6)
        loss, tolerance = growth if name == READS else -growth, READS_TOLERANCE
    return "worse" if loss > tolerance else "better" if loss < -tolerance else "same"
