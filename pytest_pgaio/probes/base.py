"""What a probe is, and what the probes of one run give together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from ..record.counts import Counts
from ..record.sample import Sample
from ..servers.base import Server
from ..workloads.base import Workload

Figures = Mapping[str, float | Mapping[str, int]]
"""By measure: a total, or the parts that make it up, of which a failure names the largest."""


class Probe:
    """Takes some measures from a workload on an ordinary server. `table.PROBES` lists them all."""

    name: ClassVar[str]
    measures: ClassVar[tuple[str, ...]]

    def suits(self, workload: Workload) -> bool:
        return True

    @contextmanager
    def serving(self) -> Iterator[Mapping[str, str]]:
        """Surrounds the server's whole life, and gives variables for its environment."""
        yield {}

    def before(self, workload: Workload, server: Server) -> Mapping[str, float]:
        """Running totals ahead of the run, which are subtracted from what `take` finds."""
        return {}

    def take(self, workload: Workload, server: Server) -> Figures:
        """Called after the run. Raises Unavailable, with the remedy, where it cannot be done."""
        raise NotImplementedError(f"{type(self).__name__} must define take(workload, server)")

    def lack(self, cause: object) -> str:
        return f"not counted: {', '.join(self.measures)}; {cause}"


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


def add_figures(counts: Counts, figures: Figures) -> None:
    for name, figure in figures.items():
        if isinstance(figure, Mapping):
            counts.totals[str(name)] = sum(figure.values())
            counts.parts[str(name)] = {part: size for part, size in figure.items() if size}
        else:
            counts.totals[str(name)] = int(figure) if figure == int(figure) else round(figure, 2)
