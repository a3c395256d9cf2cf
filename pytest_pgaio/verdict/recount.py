"""The one rule for counting again. A count is exact only once it has repeated."""

from collections.abc import Sequence
from typing import NamedTuple

from ..record.counts import Change
from ..record.measures import measure_of
from .counts import Runs, combined


class Repeats(NamedTuple):
    """How many counts of each side are enough."""

    confirming: int
    """To report a difference that repeats."""
    most: int
    """To give up on one that does not."""


UNDER_CALLGRIND = Repeats(2, 3)
ON_ORDINARY_SERVERS = Repeats(4, 7)
"""All of seven runs of one build are worse than all of its twin's once in 3,432 times."""


def moved_measures(changes: Sequence[Change]) -> list[str]:
    return [c.measure for c in changes if c.reported or c.outcome == "inconclusive"]


def counts_needed(changes: Sequence[Change], sides: Sequence[Runs], repeats: Repeats) -> int:
    """How many counts each side needs in all, given how those taken so far differ."""
    if not (moved := moved_measures(changes)):
        return 1
    typical = [combined(runs) for runs in sides]
    for name in moved:
        if measure_of(name).raced or not all(counts.repeated(name) for counts in typical):
            return repeats.most
    return repeats.confirming
