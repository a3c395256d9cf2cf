"""One HTML file that works offline."""

import math

import jinja2

from ..kinds.timed.explain import deciding_check
from ..record.run import RunRecord
from ..verdict import wording
from ..verdict.policy import conclude
from . import advice, charts, explain, flame, table, threshold, verdict

SCALE = (0.5, 3.0)


def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(run: RunRecord) -> str:
    modules = {"table": table, "wording": wording, "explain": explain, "charts": charts}
    return (
        environment()
        .get_template("report.html.j2")
        .render(
            run=run,
            gates=table.worst_first(run),
            advice=advice.section(run),
            fio=threshold.of_run(run),
            place=_place,
            flame_graph=flame.flame_graph,
            conclude=conclude,
            verdict=verdict,
            deciding_check=deciding_check,
            **modules,
        )
    )


def _place(ratio: float | None) -> float:
    """Where a ratio stands on the logarithmic scale of the overview, in percent."""
    low, high = SCALE
    clamped = high if ratio is None else min(max(ratio, low), high)
    return round(100 * math.log(clamped / low) / math.log(high / low), 1)
