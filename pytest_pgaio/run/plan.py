"""What a gate asks for, and how gates are shared among shards."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..servers.settings import Setup
from ..workloads.base import Workload


@dataclass(frozen=True)
class Plan:
    kind: str
    """A name in `kinds.KINDS`."""
    workload: Workload
    setup: Setup
    against: Setup | Workload | None = None
    """The control: the same workload under another setup, or another workload under this one."""
    at_most: float | None = None
    enforce: bool = True

    @property
    def has_control(self) -> bool:
        return self.against is not None and str(self.against) != str(self.setup)


def assign_shards(seconds: Mapping[str, float], count: int) -> dict[str, int]:
    """Longest first, each to the emptiest shard. Every runner works out the same answer."""
    loads = [0.0] * min(count, len(seconds))
    shards = {}
    for name in sorted(seconds, key=lambda name: (-seconds[name], name)):
        emptiest = loads.index(min(loads))
        loads[emptiest] += seconds[name]
        shards[name] = emptiest + 1
    return shards
