"""One run of a workload."""

from typing import Annotated

from pydantic import FailFast, Field, PositiveFloat

from ..system.files import Model
from .measures import Metric


class Sample(Model):
    """One run of a workload."""

    cost: PositiveFloat
    """Seconds, or for a throughput the seconds per unit of work. Lower is better."""
    metrics: dict[str, float] = {}
    parts: dict[str, dict[str, int]] = Field(default={}, exclude=True)
    """For a counter gate, what a metric is made of. A failure names the part that grew most."""
    phases: dict[str, float] = {}
    """Parts of one run or one transaction, in seconds."""
    series: Annotated[list[float], FailFast()] = []
    """Throughput in each interval of `interval` seconds."""
    interval: float = 0
    answer: str | None = Field(default=None, exclude=True)
    """Must be the same under every method and build."""
    round: int = 0
    """Set by the experiment, from 1. Samples of one round are a pair."""

    def value(self, measure: str) -> float | None:
        return self.cost if measure == Metric.TIME else self.metrics.get(measure)
