"""The HTML report's charts, as inline SVG that takes its colours from the page."""

import io
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

from ..record.gate import CONTROL, REFERENCE, Estimate, GateRecord, Side
from ..record.measures import Metric
from ..record.run_record import RunRecord
from ..studies import threshold
from .document import Document, Figure, Figures, Heading, Row, Table
from .gate_table import ratio_text, short_name
from .text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "#010203"
"""Stands for the page's text colour."""
# Okabe and Ito's palette, which colour-blind readers can tell apart; markers differ as well.
LOOKS = (("#E69F00", "o"), ("#3A9AD9", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#D55E00", "v"))
USUAL = ("sync", "worker-3", "io_uring", "reference", "inline")
"""These keep their looks from chart to chart."""
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "svg.fonttype": "none",
    "svg.hashsalt": "pgaio",
    "font.size": 10,
    "legend.frameon": False,
}

Lines = Mapping[str, Mapping[float, float]]


def samples(gate: GateRecord) -> list[Figure]:
    lines = {
        short_name(gate, name): {float(s.round): _result(s.cost, gate) for s in side.samples}
        for name, side in gate.sides.items()
        if side.samples
    }
    if not gate.checks or not lines:
        return []
    return [Figure("Every sample", partial(_plot, lines, "round", _axis(gate), joined=False))]


def sections(run: RunRecord) -> Document:
    gates = [gate for gate in run.gates if not gate.exact and gate.sides]
    made = {
        "Methods by client count": _across(gates, "clients", "clients"),
        "Throughput over time": _over_time(gates),
        "Selectivity": _across(gates, "selectivity", "rows that match (%)"),
        "When io_uring should go asynchronous": _heat_maps(run),
    }
    return [*(Figures(list(each), title) for title, each in made.items()), *_worker_sweep(gates)]


def _measured(gate: GateRecord) -> Iterator[tuple[Side, float]]:
    for role, side in gate.sides.items():
        if role != REFERENCE and side.cost:
            yield side, _result(side.cost, gate)


def _across(gates: list[GateRecord], parameter: str, label: str) -> Iterator[Figure]:
    """A chart for each family of gates that differ only in `parameter` and the method."""
    groups: dict[str, list[GateRecord]] = defaultdict(list)
    for gate in gates:
        if gate.checks and isinstance(gate.parameters.get(parameter), int | float):
            forms = {
                "kind": "{}",
                "distribution": "{}",
                "cache": "{}",
                "range_size": "ranges of {}",
            }
            traits = [
                f.format(gate.parameters[k]) for k, f in forms.items() if k in gate.parameters
            ]
            groups[", ".join([gate.gate_id.family, *traits])].append(gate)
    for title, group in groups.items():
        lines: dict[str, dict[float, float]] = defaultdict(dict)
        for gate in group:
            for side, result in _measured(gate):
                lines[side.label].setdefault(gate.parameters[parameter], result)
        if len({gate.parameters[parameter] for gate in group}) > 1:
            in_order = dict(sorted(lines.items()))
            yield Figure(title, partial(_plot, in_order, label, _axis(group[0]), log=True))


def _worker_sweep(gates: list[GateRecord]) -> Document:
    """Times from different gates were not taken together, so only the ratios can be compared."""
    found: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for gate in sorted(gates, key=lambda gate: (len(gate.name), gate.name)):
        for check in gate.checks:
            if check.against == CONTROL and check.measure == Metric.TIME:
                ours, theirs = gate.sides[check.variant].setup, gate.sides[CONTROL].setup
                if ours.startswith("worker-") and ours != theirs:
                    found[gate.gate_id.workload][f"{ours} against {theirs}"] = check.ratio
    rows = [
        Row([title, pair, ratio_text(ratio)], ratio=ratio)
        for title, ratios in found.items()
        if len(ratios) > 1 or "against worker-" in next(iter(ratios))
        for pair, ratio in ratios.items()
    ]
    return [Heading("Worker counts"), Table(["workload", "workers", "ratio"], rows)] if rows else []


def _over_time(gates: list[GateRecord]) -> Iterator[Figure]:
    for gate in gates:
        firsts = {side.label: side.samples[0] for side in gate.sides.values() if side.samples}
        lines = {
            label: {(n + 1) * sample.interval: value for n, value in enumerate(sample.series)}
            for label, sample in firsts.items()
            if len(sample.series) > 1 and sample.interval >= 1
        }
        if lines:
            yield Figure(gate.name, partial(_plot, lines, "time (s)", _axis(gate)))


def _heat_maps(run: RunRecord) -> Iterator[Figure]:
    for one_core, where in ((False, "all cores"), (True, "one core")):
        if len(cost := threshold.costs(threshold.grid_of(run, one_core=one_core))) > 1:
            title = (
                f"Cost of async over inline on {where}; below 1 it wins. PostgreSQL 18 goes async "
                "right of the solid line, and 19 also above the dashed one."
            )
            yield Figure(title, partial(_heat_map, cost))


def _heat_map(cost: threshold.Costs) -> str:
    sizes, depths = (sorted({cell[axis] for cell in cost}) for axis in (0, 1))

    def draw(axes: "Axes") -> None:
        shades = [[math.log2(cost.get((b, d), math.nan)) for d in depths] for b in sizes]
        axes.pcolormesh(shades, cmap="RdBu_r", vmin=-2.5, vmax=2.5)
        for (blocks, depth), ratio in cost.items():
            x, y = depths.index(depth) + 0.5, sizes.index(blocks) + 0.5
            ink = "white" if abs(math.log2(ratio)) > 1.5 else "black"
            axes.text(x, y, f"{ratio:.2f}", ha="center", va="center", color=ink, fontsize=9)
        edge = sum(not threshold.RULES["18"](1, depth) for depth in depths)
        floor = sum(not threshold.RULES["19"](blocks, 1) for blocks in sizes)
        axes.axvline(edge, color="black", linewidth=2)
        axes.plot([0, edge], [floor, floor], color="black", linewidth=2, linestyle="--")
        axes.set_xticks([n + 0.5 for n in range(len(depths))], map(str, depths))
        axes.set_yticks([n + 0.5 for n in range(len(sizes))], map(str, sizes))
        axes.set(xlabel="depth (reads in flight)", ylabel="read size (blocks of 8 kB)")

    return svg(draw)


def _plot(lines: Lines, x: str, y: str, *, joined: bool = True, log: bool = False) -> str:
    def draw(axes: "Axes") -> None:
        drawn = []
        spare = cycle([look for n, look in enumerate(LOOKS) if USUAL[n] not in lines] or LOOKS)
        for label, points in lines.items():
            colour, marker = LOOKS[USUAL.index(label)] if label in USUAL else next(spare)
            xs, style = sorted(points), "-" if joined else ""
            ys = [points[key] for key in xs]
            drawn += axes.plot(xs, ys, linestyle=style, color=colour, marker=marker, markersize=4)
        if log:
            ticks = sorted({key for points in lines.values() for key in points})
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()
        else:
            axes.locator_params(axis="x", integer=True)
        top = max(value for points in lines.values() for value in points.values())
        axes.set(xlabel=x, ylabel=y, ylim=(0, 1.08 * top or 1))
        axes.grid(axis="y", color="#888888", alpha=0.25)
        labels = [printable(label)[:24] for label in lines]
        place: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (-0.15, 1),
            "borderaxespad": 0.2,
        }
        axes.legend(drawn, labels, ncols=3, handletextpad=0.4, columnspacing=1, **place)

    return svg(draw)


def svg(draw: Callable[["Axes"], None], height: float = 3) -> str:
    # Imported here, because it takes half a second and only HTML needs it.
    import matplotlib.figure

    output = io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text.
        figure = matplotlib.figure.Figure(figsize=(4.4, height))
        draw(figure.add_axes((0.17, 0.16, 0.8, 0.7)))
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(output, format="svg", transparent=True, metadata=metadata)
    text = output.getvalue()
    return text[text.index("<svg") :].replace(f": {INK}", ": currentColor")


def _result(cost: float, gate: GateRecord) -> float:
    return cost * 1e3 if gate.unit == "s" else 1 / cost


def _axis(gate: GateRecord) -> str:
    return "time (ms)" if gate.unit == "s" else f"throughput ({printable(gate.unit)})"
