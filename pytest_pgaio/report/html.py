"""Writing a document as one HTML file that works offline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import jinja2

from .document import Block, Details, Heading, Table

LEAST_REACH = 1.15
"""An axis of ratios reaches at least so far to either side of 1."""
_TICKS = (0.001, 0.01, 0.1, 0.2, 0.5, 0.8, 0.9, 1.1, 1.25, 1.5, 2, 3, 5, 10, 100, 1000)
_TICK_DISTANCE = 17
"""In percent of the axis."""


@dataclass(frozen=True)
class RatioAxis:
    """A logarithmic axis for the ratios, intervals and bounds of a table."""

    low: float
    high: float

    @classmethod
    def covering(cls, table: Table) -> "RatioAxis | None":
        drawn = [(row.ratio, row.bound) for row in table.rows if row.ratio]
        ends = [end for r, bound in drawn for end in (r.low, r.value, r.high, bound) if end]
        return cls(min(1 / LEAST_REACH, *ends), max(LEAST_REACH, *ends)) if ends else None

    def place(self, ratio: float | None) -> float:
        """In percent. An end that is not known yet stands at the edge."""
        if not ratio:
            return 100 if ratio is None else 0
        low, high = math.log(self.low), math.log(self.high)
        return round(4 + 92 * (math.log(ratio) - low) / (high - low), 1)

    def ticks(self) -> list[float]:
        kept: list[float] = [1]
        for tick in sorted(_TICKS, key=lambda tick: -abs(math.log(tick))):
            room = min(abs(self.place(tick) - self.place(other)) for other in kept)
            if self.low <= tick <= self.high and room >= _TICK_DISTANCE:
                kept.append(tick)
        return kept


def write(blocks: Sequence[Block]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.j2").render(
        blocks=blocks,
        title=next((block.text for block in blocks if isinstance(block, Heading)), ""),
        anchors={name: f"part-{number}" for number, name in enumerate(_names(blocks))},
        axis_of=RatioAxis.covering,
        kind=lambda block: type(block).__name__,
    )


def _names(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Details):
            yield from filter(None, [block.name, *_names(block.blocks)])
