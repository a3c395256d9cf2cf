"""Charts of the gates of a history."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from ..history.parallel import map_on_all_cores
from ..history.series import Series
from ..history.shifts import Shift
from ..history.study import History
from . import charts
from . import history as words
from .document import Document, Figure, Figures, Heading, Paragraph, Row, Table
from .text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHADES = {"standing": "#D55E00", "accepted": "#888888", "recovered": "#888888"}
LEAST_RANGE = 3
"""In percent, either way. A smaller scale would make noise look like news."""
MOST_MARKERS = 60
MOST_CHARTS = 60


class Chart(NamedTuple):
    lines: list[tuple[str, Sequence[int], Sequence[float]]]
    """A series' name, its runs, and its change in each."""
    shades: list[tuple[int, int, str]]
    ticks: dict[int, str]


def section(history: History) -> Document:
    """Gates with a change that stands come first, then those that moved most."""
    gates = [_worth_drawing(list(each)) for _, each in groupby(history.series, lambda s: s.gate)]
    shifted = {shift.series.gate for shift in history.shifts}
    standing = {shift.series.gate for shift in history.standing}

    def interest(series: list[Series]) -> tuple[bool, bool, float]:
        return series[0].gate in standing, series[0].gate in shifted, max(map(_loss, series))

    gates.sort(key=interest, reverse=True)
    captions, plans = [], []
    for series in gates[:MOST_CHARTS]:
        shifts = [shift for shift in history.shifts if shift.series.gate == series[0].gate]
        said = [f"{words.title(history, shift)}: {words.sentence(shift)}" for shift in shifts]
        captions.append("\n".join([series[0].gate, *(said or _extents(series))]))
        plans.append(_chart(history, series, shifts))
    pictures = [partial(str, svg) for svg in map_on_all_cores(_svg, plans)]
    legend = (
        "A line is one series, measured from its first record. Orange shading is a change that "
        "stands, and grey one that was accepted or recovered."
    )
    rest = [Row([series[0].gate, "; ".join(_extents(series))]) for series in gates[MOST_CHARTS:]]
    return [
        Heading("Each gate, commit by commit"),
        Paragraph(legend, "faint"),
        Figures(list(map(Figure, captions, pictures))),
        Table(["gates that moved less", "first -> last"], rest),
    ]


def _loss(series: Series) -> float:
    measure, points = series.quantity.measure, series.points
    return abs(measure.loss(points[0].value, points[-1].value)) if measure.judged else 0


def _extents(series: list[Series]) -> list[str]:
    latest = {one.quantity.name: one for one in sorted(series, key=lambda s: s.points[-1].run)}
    return list(map(_extent, latest.values()))


def _extent(series: Series) -> str:
    quantity = series.quantity
    ends = dict.fromkeys(quantity.figure(series.points[end].value) for end in (0, -1))
    text = f"{quantity.name}: {' -> '.join(ends)}"
    return text if quantity.measure.judged else f"{text} (not judged)"


def _worth_drawing(series: list[Series]) -> list[Series]:
    """The gate's first judged quantity, and any other that moved. Flat lines would hide it."""
    series = [one for one in series if len(one.points) > 1] or series
    series = [one for one in series if one.quantity.measure.judged] or series
    moved = {one.quantity.name for one in series if len({p.value for p in one.points}) > 1}
    return [one for one in series if one.quantity.name in moved | {series[0].quantity.name}]


def _chart(history: History, series: list[Series], shifts: list[Shift]) -> Chart:
    lines: list[tuple[str, Sequence[int], Sequence[float]]] = []
    for one in series:
        places, values, _ = zip(*one.points, strict=True)
        scale = values[0] or max(values) or 1
        lines.append((one.quantity.name, places, [100 * (v - values[0]) / scale for v in values]))
    last = len(history.runs) - 1
    return Chart(
        lines,
        [(shift.good, shift.bad, SHADES[shift.status]) for shift in shifts],
        {place: history.runs[place].name[:7] for place in (0, last // 2, last)},
    )


def _svg(chart: Chart) -> str:
    names = list(dict.fromkeys(name for name, _, _ in chart.lines))

    def draw(axes: "Axes") -> None:
        drawn = {}
        for name, places, percents in chart.lines:
            colour, marker = charts.LOOKS[(names.index(name) + 1) % len(charts.LOOKS)]
            marker = marker if len(places) <= MOST_MARKERS else ""
            (drawn[name],) = axes.plot(
                places, percents, color=colour, linewidth=1.2, marker=marker, markersize=3
            )
        for good, bad, colour in chart.shades:
            axes.axvspan(good, bad, color=colour, alpha=0.2)
        (low, high), last = axes.get_ylim(), max(chart.ticks)
        axes.set_xticks(list(chart.ticks), chart.ticks.values())
        axes.set_xlim(-0.07 * last - 0.1, 1.07 * last + 0.1)
        axes.set(ylim=(min(low, -LEAST_RANGE), max(high, LEAST_RANGE)), ylabel="change (%)")
        axes.locator_params(axis="y", nbins=4)
        axes.grid(axis="y", color="#888888", alpha=0.25)
        labels = [printable(name)[:30] for name in drawn]
        axes.legend(drawn.values(), labels, ncols=2, loc="lower left", bbox_to_anchor=(-0.15, 1))

    return charts.svg(draw)
