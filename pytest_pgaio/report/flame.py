"""A differential flame graph of two counts."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from ..record.counts import Counted, Counts
from ..record.measures import Metric
from .document import Figure
from .text import printable

WIDTH, ROW, FONT, LETTER = 1200, 17, 11, 6.6
NARROWEST = 0.003
DEEPEST = 100
STEPS = (-0.4, -0.05, 0.05, 0.4)
"""A function's change, as a share of the largest, at which its colour moves on."""
COLOURS = ("#56b4e9", "#b4dcf5", "#dedede", "#fac8a0", "#f5823c")


class Box(NamedTuple):
    function: str
    depth: int
    left: float
    width: float
    """These two are shares of the whole."""


def flame_graph(counted: Counted | None) -> list[Figure]:
    """It has the shape of the more expensive side: the other may lack the calls that matter."""
    if not counted or not counted.other or not counted.moved:
        return []
    old, new = counted.other, counted.subject
    shape = old if old.parts.get(Metric.INSTRUCTIONS) else new
    if not shape.within.get(Metric.INSTRUCTIONS):
        return []
    caption = (
        f"Instructions of the {'subject' if shape is new else counted.against} side, with callers "
        "above. Orange functions run more of their own than before, and blue ones fewer."
    )
    return [Figure(caption, partial(_svg, shape, counted.moved))]


def _boxes(counts: Counts) -> Iterator[Box]:
    """A function's callees are shared among its callers in proportion to what each call cost."""
    callees: dict[str, dict[str, int]] = defaultdict(dict)
    into = Counter[str]()
    for call, cost in counts.within[Metric.INSTRUCTIONS].items():
        caller, callee = call.split()
        callees[caller][callee] = cost
        into[callee] += cost
    own = counts.parts.get(Metric.INSTRUCTIONS, {})
    roots = {
        name: own.get(name, 0) + sum(called.values())
        for name, called in callees.items()
        if name not in into
    }

    def below(path: list[str], costs: dict[str, int], whole: float, box: Box) -> Iterator[Box]:
        left, scale = box.left, box.width / max(1, whole, sum(costs.values()))
        for name, cost in sorted(costs.items()):
            if name not in path and cost * scale >= NARROWEST and len(path) < DEEPEST:
                yield (inner := Box(name, len(path), left, cost * scale))
                whole = into[name] or roots[name]
                yield from below([*path, name], callees.get(name, {}), whole, inner)
                left += inner.width

    return below([], roots, counts.totals.get(Metric.INSTRUCTIONS, 0), Box("", -1, 0, 1))


def _svg(counts: Counts, changes: dict[str, int]) -> str:
    boxes = list(_boxes(counts))
    largest = max(1, *map(abs, changes.values()), counts.totals.get(Metric.INSTRUCTIONS, 0) / 100)
    height = ROW * (1 + max((box.depth for box in boxes), default=0))
    picture = Element("svg", {"viewBox": f"0 0 {WIDTH} {height}", "font-size": str(FONT)})
    for box in boxes:
        name, change = printable(box.function), changes.get(box.function, 0)
        width, colour = box.width * WIDTH, COLOURS[bisect(STEPS, change / largest)]
        place = f"translate({box.left * WIDTH:.1f} {box.depth * ROW})"
        group = SubElement(picture, "g", transform=place)
        SubElement(group, "title").text = f"{name}: {box.width:.1%}; itself {change:+,}"
        SubElement(group, "rect", width=f"{width - 1:.1f}", height=str(ROW - 1), fill=colour)
        SubElement(group, "text", x="2", y=str(FONT + 1)).text = name[: int((width - 3) / LETTER)]
    return tostring(picture, encoding="unicode")
