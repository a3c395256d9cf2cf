"""What a gate asks for, what it will roughly cost, and how gates are shared among shards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..server.settings import Setup
from ..workloads.base import Workload
from .counter_checks import RUNS

RESTART_SECONDS = 0.1
USUAL_PAIRS = 12


@dataclass(frozen=True)
class Plan:
    kind: Literal["timed", "counter", "sustained"]
    workload: Workload
    setup: Setup
    against: Setup | Workload | None = None
    """The control: the same workload under another setup, or another workload under this one."""
    at_most: float | None = None
    enforce: bool = True

    @property
    def has_control(self) -> bool:
        return self.against not in (None, self.setup)

    def seconds(self, *, reference: bool) -> float:
        run = self.workload.seconds()
        if self.kind == "sustained":
            return 2 * run * self.has_control
        if self.kind == "counter":
            return RUNS * (1 + reference) * (RESTART_SECONDS + run)
        others = self.has_control + reference
        sample = RESTART_SECONDS + run
        return USUAL_PAIRS * (1 + others) * sample if others else 0


def assign_shards(seconds: Mapping[str, float], count: int) -> dict[str, int]:
    """Longest first, each to the emptiest shard. Every runner works out the same answer."""
    loads = [0.0] * min(count, len(seconds))
    shards = {}
    for name in sorted(seconds, key=lambda name: (-seconds[name], name)):
        emptiest = loads.index(min(loads))
        loads[emptiest] += seconds[name]
        shards[name] = emptiest + 1
    return shards
