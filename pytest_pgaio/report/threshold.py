"""The analysis of a fio grid, in words."""

import math

from ..record.run_record import RunRecord
from ..studies import threshold
from ..studies.grid_file import Grid
from .document import Document, Heading, Items, Paragraph, Row, Table


def of_run(run: RunRecord) -> Document:
    blocks: Document = []
    for one_core, title in ((False, "all cores"), (True, "one core")):
        if len(grid := threshold.grid_of(run, one_core=one_core)) > 2:
            blocks += [Heading(f"fio on {title}"), *analysis(grid)]
    return blocks


def analysis(grid: Grid) -> Document:
    cost = threshold.costs(grid)
    depths = sorted({depth for _, depth in cost})
    heading = ["blocks", *(f"depth {depth}" for depth in depths), "crossover"]
    rows = []
    for blocks, crossover in threshold.crossovers(cost).items():
        cells = (f"{cost[blocks, d]:.2f}x" if (blocks, d) in cost else "-" for d in depths)
        rows.append(Row([str(blocks), *cells, f"depth {crossover}" if crossover else "none"]))
    lines = []
    for name, rule in threshold.RULES.items():
        if worst := threshold.worst(cost, rule):
            ratio, blocks, depth = worst
            lines.append(
                f"worst under {name}'s rule: {ratio:.2f}x at {blocks} blocks, depth {depth}"
            )
    from_depth, from_blocks = threshold.suggestion(cost)
    parts = []
    if from_depth < math.inf:
        parts.append(f"from depth {from_depth}")
    if from_blocks < math.inf:
        parts.append(f"from {from_blocks} blocks")
    rule_text = f"go async {' or '.join(parts)}" if parts else "stay inline"
    lines.append(f"suggested, to stay within {threshold.BOUND:.2f}x: {rule_text}")
    title = Paragraph("cost of async: inline bandwidth / async bandwidth")
    return [title, Table(heading, rows), Items(lines)]
