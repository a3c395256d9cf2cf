"""What a probe is, and what the probes of one run give together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from ..record.counts import Counts
from ..record.measures import measure_of
from ..record.sample import Sample
from ..servers.base import Server
from ..system.cache import Cache
from ..system.errors import Unavailable
from ..workloads.base import Workload

Figures = Mapping[str, float | Mapping[str, int]]
"""By measure: a total, or the parts that make it up, of which a failure names the largest."""


class Mode(StrEnum):
    """The kind of server that a count is taken on."""

    ORDINARY = "ordinary"
    """A new one for each count."""
    SHARED = "shared"
    """An ordinary one that earlier counts may have used, if the workload only reads."""
    CALLGRIND = "callgrind"
    """A warm one that counts share, with settings that make them repeat."""
    AS_TIMED = "callgrind as timed"
    """With a timed sample's settings. Such counts explain, and need not repeat."""


class Probe:
    """Takes some measures by asking the server. `table.PROBES` lists them all."""

    name: ClassVar[str]
    measures: ClassVar[tuple[str, ...]]
    warm: ClassVar[bool] = True
    """Whether it is also taken under callgrind, where other workloads have run before."""

    def suits(self, workload: Workload) -> bool:
        return True

    def serving(self, cache: Cache) -> AbstractContextManager[Mapping[str, str]]:
        """Surrounds the server's whole life, and gives variables for its environment."""
        return nullcontext({})

    def before(self, workload: Workload, server: Server) -> Figures:
        """Running totals ahead of the run, which are subtracted from what `take` finds."""
        return {}

    def take(self, workload: Workload, server: Server) -> Figures:
        """Called after the run. Raises Unavailable, with the remedy, where it cannot be done."""
        raise NotImplementedError(f"{type(self).__name__} must define take(workload, server)")


class Probing:
    """The probes that suit a workload, around one run of it."""

    def __init__(self, probes: Sequence[Probe], workload: Workload) -> None:
        self.probes = [probe for probe in probes if probe.suits(workload)]
        self.figures: dict[str, float | Mapping[str, int]] = {}
        self.gaps: list[str] = []
        self._workload = workload
        self._before: dict[Probe, Figures] = {}

    def begin(self, server: Server) -> None:
        self._await_statistics(server)
        for probe in self.probes:
            with noting_gap(probe.measures, self.gaps):
                self._before[probe] = probe.before(self._workload, server)

    def end(self, server: Server) -> None:
        self._await_statistics(server)
        for probe, before in self._before.items():
            with noting_gap(probe.measures, self.gaps):
                after = probe.take(self._workload, server)
                self.figures |= {name: _since(before.get(name), after[name]) for name in after}

    def _await_statistics(self, server: Server) -> None:
        if self.probes:
            server.await_clients()
            server.sql("SELECT pg_stat_force_next_flush()")


@contextmanager
def noting_gap(measures: Sequence[str], gaps: list[str]) -> Iterator[None]:
    try:
        yield
    except Unavailable as cause:
        if any(measure_of(name).judged for name in measures):
            gaps.append(f"not counted: {', '.join(measures)}; {cause}")


def _since(before: Any, after: float | Mapping[str, int]) -> float | Mapping[str, int]:
    if isinstance(after, Mapping):
        return Counter(after) - Counter(before)
    return max(0.0, after - (before or 0))


@dataclass
class Steps:
    """The statements that the standing session was sent."""

    preparing: list[str] = field(default_factory=list)
    work: list[str] = field(default_factory=list)


@dataclass
class CountResult:
    """What the probes took from one run of a variant."""

    counts: Counts
    answer: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """callgrind's own files, by name."""
    sample: Sample | None = None
    gaps: list[str] = field(default_factory=list)
    """A sentence for each probe that suited the workload and could not be taken."""
    plan: str = ""
    left: str = ""
    """What the workload left in its tables, if it can tell."""
    steps: Steps = field(default_factory=Steps)
    seconds: float = 0
    shared: bool = False
    """It was taken on an ordinary server that counts share."""


def add_figures(counts: Counts, figures: Figures) -> None:
    for name, figure in figures.items():
        if isinstance(figure, Mapping):
            counts.totals[str(name)] = sum(figure.values())
            counts.parts[str(name)] = {part: size for part, size in figure.items() if size}
        else:
            counts.totals[str(name)] = int(figure) if figure == int(figure) else round(figure, 2)
