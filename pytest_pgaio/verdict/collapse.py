"""Telling a collapse of throughput from noise, and the setting's fault from the storage's."""

import statistics
from collections.abc import Sequence
from typing import Literal

DEPTH = 0.25
"""A collapse is a fall to under this share of the earlier throughput."""


def collapse(series: Sequence[float]) -> tuple[float, float] | None:
    """The level before and during a fall that lasts a fifth of the series, and two intervals."""
    span = max(2, len(series) // 5)
    for start in range(1, len(series) - span + 1):
        before, during = statistics.median(series[:start]), series[start : start + span]
        if max(during) < DEPTH * before:
            return before, statistics.median(during)
    return None


def blame(
    subject: Sequence[float], control: Sequence[float]
) -> Literal["setting", "storage"] | None:
    """None if the subject held."""
    if not (fall := collapse(subject)):
        return None
    # If the subject spent the volume's credit, the control that follows is low from its start.
    low_throughout = statistics.median(control) < DEPTH * fall[0]
    return "storage" if collapse(control) or low_throughout else "setting"
