"""A grid as a picture: lines with intervals for one axis, and a heat map for more."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

from ...record.comparison import Comparison
from ...record.gate import GateRecord
from ..charts import INK, LOOKS, svg
from ..document import Figure, Figures
from ..text import printable
from .results import Result, cell_of, results, size_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Line = Mapping[tuple[str, ...], Result]
"""One pair's results, by each cell's values."""
PALEST_RATIO = 1.3
"""The strongest colour stands for at least this ratio, so that small changes look small."""


def figures(gates: Sequence[GateRecord], comparison: Comparison) -> Figures:
    names = list(cell_of(gates[0], comparison).values)
    lines: dict[str, dict[tuple[str, ...], Result]] = defaultdict(dict)
    for gate in gates:
        for result in results(gate, comparison):
            lines[result.pair][tuple(cell_of(gate, comparison).values.values())] = result
    if len(names) == 1:
        caption = "Change in time, with its interval; below 0 is faster"
        return Figures([Figure(caption, partial(_lines, names[0], lines))])
    caption = "{}: change in time. Blue is faster and red slower; ? is not settled."
    return Figures(
        [Figure(caption.format(pair), partial(_heat_map, names, lines[pair])) for pair in lines]
    )


def _lines(name: str, lines: Mapping[str, Line]) -> str:
    places = list(dict.fromkeys(place for line in lines.values() for place in line))

    def draw(axes: "Axes") -> None:
        axes.axhline(0, color=INK, linestyle=":", linewidth=1)
        drawn = []
        for number, (line, (colour, marker)) in enumerate(zip(lines.values(), cycle(LOOKS))):
            shift = 0.2 * (number - (len(lines) - 1) / 2) / len(lines)
            ratios = {places.index(at) + shift: result.check.ratio for at, result in line.items()}
            changes = [_percent(ratio.value) for ratio in ratios.values()]
            drawn += axes.plot(list(ratios), changes, color=colour, marker=marker, markersize=4)
            for x, ratio in ratios.items():
                if ratio.high:
                    axes.vlines(x, _percent(ratio.low), _percent(ratio.high), color=colour, lw=2)
        axes.set_xticks(range(len(places)), [_short(place, 44 // len(places)) for place in places])
        axes.set(xlabel=printable(name), ylabel="change in time (%)")
        axes.grid(axis="y", color="#888888", alpha=0.25)
        labels = [printable(pair)[:44] for pair in lines]
        axes.legend(drawn, labels, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2)
        axes.set_position((0.17, 0.5 / height, 0.8, 2 / height))

    height = 2.6 + 0.22 * len(lines)
    return svg(draw, height)


def _heat_map(names: Sequence[str], line: Line) -> str:
    """The last axis runs across, and all others down."""
    rows = list(dict.fromkeys(place[:-1] for place in line))
    columns = list(dict.fromkeys(place[-1:] for place in line))
    shades = {place: _shade(result) for place, result in line.items()}
    reach = 1.2 * max(math.log(PALEST_RATIO), *map(abs, shades.values()))

    def draw(axes: "Axes") -> None:
        table = [[shades.get(row + column, math.nan) for column in columns] for row in rows]
        axes.pcolormesh(table, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors="#888888", lw=0.3)
        for place, result in line.items():
            x, y = columns.index(place[-1:]) + 0.5, rows.index(place[:-1]) + 0.5
            text = size_of(result.check.ratio.value)
            text += "?" if result.finding == "unsettled" else ""
            ink = "white" if abs(shades[place]) > 0.6 * reach else "black"
            axes.text(x, y, text, ha="center", va="center", color=ink, fontsize=9)
        across = [_short(column, 36 // len(columns)) for column in columns]
        axes.set_xticks([n + 0.5 for n in range(len(columns))], across)
        axes.set_yticks([n + 0.5 for n in range(len(rows))], [_short(row, 20) for row in rows])
        axes.set(xlabel=printable(names[-1]), ylabel=_short(names[:-1], 30), ylim=(len(rows), 0))
        left = 0.11 + 0.018 * max(len(_short(row, 20)) for row in rows)
        axes.set_position((left, 0.5 / height, 0.98 - left, 1 - 0.55 / height))

    height = max(2, 0.55 + 0.35 * len(rows))
    return svg(draw, height)


def _shade(result: Result) -> float:
    """Only a proven difference gets a colour."""
    return math.log(result.check.ratio.value) if result.style else 0


def _percent(ratio: float) -> float:
    return 100 * (ratio - 1)


def _short(values: Sequence[str], most: int) -> str:
    text = printable(", ".join(values))
    return text if len(text) <= max(most, 5) else f"..{text[2 - max(most, 5) :]}"
